// The live page. The server's responses only update the state. The page is drawn from that state and its age, four times a second.

import { $, element, setLines, setText } from "./dom.js";
import { eventWords } from "./events.js";
import { addCard, paintCard, showCards } from "./live/cards.js";
import { FRESH_SECONDS, duration, stateOf } from "./live/condition.js";
import { enlarge, enlarged, paintEnlarged, showEnlarged } from "./live/enlarged.js";
import { ageOf, followOverview, followPictures, now } from "./live/feed.js";

const MAX_NAMED = 12;
const channels = new Map();
let overview = { channels: [], events: [], silent: [], rejected_edits: [], headroom: {} };
let knownAt = now(), hasConnected = false, refusal, picturesRefusal;

// A channel keeps its object for as long as it is shown, so that an enlarged one goes on after any outage.
function takeOverview(latest, at) {
  [overview, knownAt, hasConnected, refusal] = [latest, at, true, undefined];
  for (const channel of channels.values()) channel.isGone = true;
  for (const values of overview.channels) Object.assign(channels.get(values.name) ?? addChannel(values.name), values, { knownAt, isGone: false });
  for (const channel of channels.values()) if (channel.isGone && channel !== enlarged()) channels.delete(channel.name);
  show();
}

function addChannel(name) {
  const channel = { name };
  addCard(channel, () => open(channel));
  channels.set(name, channel);
  return channel;
}

function open(channel) {
  enlarge(channel);
  show();
}

function takePicture(shot) {
  const channel = channels.get(shot.channel);
  if (!channel) return;
  channel.shot?.image.close();
  Object.assign(channel, { shot, servedAt: now() });
  paintCard(channel);
  paintEnlarged(channel);
}

function inSight() {
  const wanted = [], large = enlarged();
  for (const channel of channels.values()) {
    const isWanted = large ? channel === large : channel.isInSight;
    channel.wantedAt = isWanted ? (channel.wantedAt ?? now()) : undefined;
    if (isWanted) wanted.push(channel);
  }
  return wanted.sort((a, b) => (a.servedAt ?? 0) - (b.servedAt ?? 0)).map(({ name, shot }) => [name, shot?.id ?? ""]);
}

function show() {
  const listed = overview.channels.map(({ name }) => channels.get(name)), isCurrent = ageOf(knownAt) <= FRESH_SECONDS;
  const troubled = isCurrent ? listed.filter((channel) => ["bad", "doubtful"].includes(stateOf(channel).tone)) : [];
  showCards(listed);
  showEnlarged(overview, troubled);
  showSummary(listed, troubled, isCurrent);
  showTroubled(troubled);
  showEvents(listed, isCurrent);
  const rejections = overview.rejected_edits.map((why) => `An edit of site.yaml was rejected, and is not in force: ${why}`);
  if (overview.shapes_in_doubt) rejections.push("The zones and lines on this page are the file's, so they may not be those that count.");
  for (const banner of document.querySelectorAll(".rejected")) setLines(banner, rejections);
}

function showSummary(listed, troubled, isCurrent) {
  const online = listed.filter((channel) => stateOf(channel).tone === "good");
  const rate = online.reduce((sum, channel) => sum + channel.rate, 0);
  const lost = refusal === 401 ? "The token is no longer right: load the page again." : "No answer from framebus view. Trying again…";
  const alarms = [
    !isCurrent && `${hasConnected ? "All of this is out of date. " : ""}${lost}`,
    isCurrent && overview.silent.length > 0 && `No word from ${overview.silent.join(", ")}: a node or tracker is down, or is starting.`,
    isCurrent && picturesRefusal === 503 && "The view has too many viewers to send pictures.",
  ].filter(Boolean);
  setText($("summary"), !hasConnected ? "Connecting…" : isCurrent ? `${online.length} of ${listed.length} channels ${listed.some(({ replayed }) => replayed) ? "playing, from a replay" : "online"}` : "");
  setText($("rate"), !hasConnected ? "" : isCurrent ? `${rate.toFixed(0)} results/s` : `Last answer ${duration(ageOf(knownAt))} ago`);
  setLines($("alarms"), alarms);
  const news = document.hidden ? "" : !isCurrent ? "Out of date · " : troubled.length ? `${troubled.length} down · ` : "";
  setText(document.querySelector("title"), `${news}framebus`);
}

function showTroubled(troubled) {
  const named = troubled.slice(0, MAX_NAMED).map((channel) => [channel, `${channel.name}: ${stateOf(channel).word}`]);
  const more = troubled.length > MAX_NAMED ? `and ${troubled.length - MAX_NAMED} more` : "";
  if ($("troubled").textContent === named.map(([, text]) => text).join("") + more) return;
  const button = ([channel, textContent]) => element("button", { textContent, onclick: () => open(channel) });
  $("troubled").replaceChildren(...named.map(button), ...[more].filter(Boolean));
}

function showEvents(listed, isCurrent) {
  const { events } = overview, list = $("events");
  const isCounting = isCurrent && listed.some((channel) => channel.count && channel.count_ago <= FRESH_SECONDS);
  list.parentElement.hidden = events.length === 0 && !listed.some(({ count }) => count);
  setText($("events-doubt"), isCounting ? "" : "Out of date: no tracker is heard");
  const showing = `${events[0]?.id} ${new Date().toDateString()}`;
  if (list.dataset.showing !== showing) list.replaceChildren(...events.map(eventItem));
  list.dataset.showing = showing;
}

function eventItem(event) {
  const moment = new Date(1000 * (event.recorded ?? event.time));
  const day = moment.toDateString() === new Date().toDateString() ? "" : `${moment.toLocaleDateString()}\n`;
  return element("li", {}, element("time", {}, day + moment.toLocaleTimeString([], { hourCycle: "h23" })), eventWords(event));
}

document.addEventListener("visibilitychange", () => {
  for (const channel of channels.values()) channel.wantedAt = undefined;
  show();
});
setInterval(show, 250);
followOverview(takeOverview, (status) => (refusal = status));
followPictures(inSight, takePicture, (status) => (picturesRefusal = status));
