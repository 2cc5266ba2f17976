// The grid of channels and the list of events, fed by the server's stream. Text is never inserted as HTML.

import { enlarge, repaint } from "./editor.js";
import { attributeWords, paint } from "./paint.js";

const $ = (id) => document.getElementById(id);
const PREVIEW_TIMEOUT_MS = 5000;
const channels = new Map();
let stream = null, lastOverviewAt = 0;

function connect() {
  stream?.close();
  if (document.hidden) return;  // with no viewer, the decoders stop making previews
  lastOverviewAt = performance.now();
  stream = new EventSource("stream");
  stream.addEventListener("overview", ({ data }) => showOverview(JSON.parse(data)));
  stream.addEventListener("picture", ({ data }) => showPicture(JSON.parse(data)));
}

function showOverview({ channels: all, events, silent }) {
  lastOverviewAt = performance.now();
  const names = all.map(({ name }) => name);
  if (String(names) !== String([...channels.keys()])) {
    const kept = names.map((name) => [name, channels.get(name) ?? newChannel(name)]);
    channels.clear();
    for (const [name, channel] of kept) channels.set(name, channel);
    $("channels").replaceChildren(...kept.map(([, { card }]) => card));
  }
  all.forEach(showChannel);
  const online = all.filter(({ state }) => state === "online").length;
  const rate = all.reduce((sum, channel) => sum + channel.rate, 0);
  showSummary(silent.length ? `No word from ${silent.join(", ")}` : `${online} of ${all.length} channels online · ${rate.toFixed(0)} results/s`, silent.length > 0);
  $("events").parentElement.hidden = events.length === 0 && !all.some(({ count }) => count);
  if ($("events").dataset.latest !== events[0]?.id) $("events").replaceChildren(...events.map(describe));
  $("events").dataset.latest = events[0]?.id;
}

function newChannel(name) {
  const card = $("card").content.firstElementChild.cloneNode(true);
  const channel = { name, card, part: (selector) => card.querySelector(selector), since: performance.now() };
  channel.part(".name").textContent = name;
  card.onclick = () => enlarge(channel);
  return channel;
}

function showChannel({ name, state, dozing, reason, rate, age, shapes, count }) {
  const channel = channels.get(name);
  channel.shapes = shapes;
  if (rate === 0 || dozing) channel.since = performance.now();
  const noPreviews = !channel.shot && performance.now() - channel.since > PREVIEW_TIMEOUT_MS;
  channel.part(".state").textContent = channel.part(".state").dataset.state = state;
  channel.part(".pace").textContent = dozing ? "dozing" : age === null ? "" : `${rate.toFixed(1)}/s · ${age < 10 ? `${(1000 * age).toFixed(0)} ms` : "over 10 s"} old`;
  const awaited = dozing && !channel.shot ? "A picture comes with the next key frame, if the node has --previews" : "";
  channel.part(".notice").textContent =
    state === "online" ? (noPreviews ? "No pictures: start the node with --previews" : awaited) : state === "ended" ? "" : reason || state;
  channel.part(".totals").textContent = [
    ...Object.entries(count?.lines ?? {}).map(([line, total]) => `${line}: ${total.in} in, ${total.out} out`),
    ...Object.entries(count?.zones ?? {}).map(([zone, total]) => `${zone}: ${total.inside} now, ${total.enter} in all`),
  ].join(" · ");
}

async function showPicture(shot) {
  const channel = channels.get(shot.channel);
  if (!channel || channel.decoding) return;
  channel.decoding = true;
  try {
    shot.image = await createImageBitmap(new Blob([Uint8Array.from(atob(shot.jpeg), (c) => c.charCodeAt(0))]));
  } finally {
    channel.decoding = false;
  }
  channel.shot?.image.close();
  channel.shot = shot;
  paint(channel.part("canvas"), shot, channel.shapes);
  repaint(channel);
}

function describe({ channel, label, track_id, type, name, direction, dwell, reason, time, attributes }) {
  const stay = `${dwell?.toFixed(1)} s`, why = reason && reason !== "left" ? ` (${reason})` : "";
  const actions = {
    enter: `entered ${name}`,
    dwell: `has been in ${name} for ${stay}`,
    exit: `left ${name} after ${stay}${why}`,
    cross: `crossed ${name} (${direction})`,
  };
  const item = document.createElement("li"), clock = document.createElement("time");
  clock.textContent = new Date(1000 * time).toLocaleTimeString([], { hour12: false });
  const words = attributeWords(attributes).join(", ");
  item.append(clock, `${channel}: ${label} #${track_id}${words && ` (${words})`} ${actions[type] ?? type}`);
  return item;
}

function showSummary(text, trouble) {
  $("summary").textContent = text;
  $("summary").classList.toggle("trouble", trouble);
}

// An overview comes twice a second, so silence means a dead connection, whether or not the browser has noticed.
setInterval(() => {
  if (document.hidden || performance.now() - lastOverviewAt < 3000) return;
  showSummary("No connection to framebus view. Trying again…", true);
  connect();
}, 500);
document.addEventListener("visibilitychange", connect);
connect();
