// The grid of channels.

import { $, setLines, setText } from "../dom.js";
import { conditionOf, countsOf, paceOf, stateOf } from "./condition.js";
import { paint } from "../paint.js";

const grid = $("channels");
const RANKS = { bad: 0, doubtful: 0, good: 1, over: 2 };
const channelOf = new WeakMap();
const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) channelOf.get(target).isInSight = isIntersecting;
});

export function addCard(channel, onOpen) {
  const card = (channel.card = $("card").content.firstElementChild.cloneNode(true));
  card.querySelector(".name").textContent = channel.name;
  card.onclick = onOpen;
  channelOf.set(card, channel);
  sight.observe(card);
}

// Those in trouble come first, and those that have ended last. Otherwise they keep the server's order.
export function showCards(channels) {
  const cards = channels.toSorted((a, b) => RANKS[stateOf(a).tone] - RANKS[stateOf(b).tone]).map(({ card }) => card);
  if (cards.length !== grid.children.length || cards.some((card, index) => card !== grid.children[index])) {
    const focused = document.activeElement;
    grid.replaceChildren(...cards);
    if (cards.includes(focused)) focused.focus({ preventScroll: true });
  }
  for (const channel of channels) {
    showCondition(channel.card, channel);
    const shapes = JSON.stringify(channel.shapes);
    if (channel.isInSight && channel.paintedShapes !== shapes) paintCard(channel);
    if (channel.isInSight) channel.paintedShapes = shapes;
  }
}

export function paintCard({ card, shot, shapes }) {
  paint(card.querySelector("canvas"), shot, shapes);
}

// `root` is a card, or the enlarged view.
export function showCondition(root, channel) {
  const part = (name) => root.querySelector(`.${name}`);
  const { word, tone, reason, isStale, age } = conditionOf(channel), counts = countsOf(channel);
  if (root.dataset.tone !== tone) root.dataset.tone = tone;
  root.classList.toggle("replay", word === "replay");
  part("picture").classList.toggle("stale", isStale);
  setLines(part("notice"), tone === "good" ? [reason].filter(Boolean) : [word, reason].filter(Boolean));
  setText(part("age"), age);
  setText(part("state"), word);
  setText(part("pace"), paceOf(channel));
  setLines(part("totals"), counts.totals);
  part("totals").classList.toggle("stale", counts.isStale);
  setLines(part("doubts"), [counts.doubt, channel.status?.warning].filter(Boolean));
}
