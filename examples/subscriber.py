"""Print each frame's objects, with nothing but pyzmq and msgpack: python subscriber.py [ENDPOINT]"""

import json
import sys

import msgpack
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5555")
socket.subscribe("det/")  # or "det/gate/" for one channel
while True:
    _topic, payload = socket.recv_multipart()
    message = msgpack.unpackb(payload)
    print(json.dumps({key: message[key] for key in ("channel", "frame", "objects")}), flush=True)
