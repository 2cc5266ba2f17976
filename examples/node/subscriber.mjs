// Print each frame's objects: npm install && node subscriber.mjs [ENDPOINT]
import { decode } from "@msgpack/msgpack";
import { Subscriber } from "zeromq";

const socket = new Subscriber();
socket.connect(process.argv[2] ?? "tcp://127.0.0.1:5555");
socket.subscribe("det/"); // or "det/gate/" for one channel
for await (const [, payload] of socket) {
  const { channel, frame, objects } = decode(payload);
  console.log(JSON.stringify({ channel, frame, objects }));
}
