// One channel, enlarged: its picture and condition as on its card, its timings, its node's headroom, and the editor.

import { $, setLines, setText } from "../dom.js";
import { showCondition } from "./cards.js";
import { stateOf } from "./condition.js";
import { edit, followSite, paintEdited } from "./editor.js";

const STEPS = ["decode", "wait", "infer", "publish"];
let channel = null;

export const enlarged = () => ($("enlarged").open ? channel : null);

export function enlarge(chosen) {
  channel = chosen;
  $("title").textContent = channel.name;
  $("its-history").href = `history?${new URLSearchParams({ channel: channel.name })}`;
  $("enlarged").showModal();
  edit(channel);
}

export function showEnlarged({ headroom, site_read_at, rejected_edits }, troubled) {
  if (!enlarged()) return;
  showCondition($("enlarged"), channel);
  followSite(site_read_at, rejected_edits.length > 0);
  const others = troubled.filter((each) => each !== channel).length;
  setText($("others"), others ? `${others} other ${others === 1 ? "channel is" : "channels are"} in trouble` : "");
  const { status } = channel, isCurrent = stateOf(channel).tone === "good";
  const timings = STEPS.filter((step) => isCurrent && step in (status?.timings ?? {})).map((step) => `${step} ${status.timings[step].toFixed(1)} ms`);
  setText($("timings"), timings.join(" · ") || "Not known now.");
  setLines($("headroom"), (isCurrent && status && headroom[status.node]?.map(capitalised)) || ["Not known now."]);
  const counters = status && `${status.analysed} analysed · ${status.dropped} dropped · ${status.errors} errors · ${status.reconnects} reconnects`;
  setLines($("counters"), status ? [counters, [status.model, status.decoder].filter(Boolean).join(" · ")] : []);
}

export function paintEnlarged(changed) {
  if (changed === enlarged()) paintEdited();
}

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

$("enlarged").onclose = () => channel.card.focus();
