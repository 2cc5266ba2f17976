// A channel's state in words, from what is known of it and how old that is. Its card, its enlarged view and the top of
// the page all use this. A channel has the keys of the server's overview, which was true at `knownAt`.

import { ageOf } from "./feed.js";

export const FRESH_SECONDS = 3.5; // overviews, statuses and counts all come at least once a second
const AGE_SHOWN_SECONDS = 2, FIRST_PICTURE_SECONDS = 3;

export function duration(seconds) {
  const [unit, size] = seconds < 120 ? ["s", 1] : seconds < 7200 ? ["min", 60] : seconds < 172_800 ? ["h", 3600] : ["days", 86_400];
  return `${Math.floor(seconds / size)} ${unit}`;
}

// `tone` is good, doubtful, bad or over. Only what is wholly current is good.
export function stateOf(channel) {
  const { state, reason, status, heard_ago, result_ago } = channel, since = ageOf(channel.knownAt);
  if (channel.isGone) return { word: "removed", tone: "over", reason: "It is no longer among the channels." };
  if (since > FRESH_SECONDS) return { word: "out of date", tone: "bad", reason: `It was ${state} ${duration(since)} ago. This page has heard nothing since.` };
  const heard = `${duration(heard_ago + since)} ago`;
  if (heard_ago === null) return { word: "not heard", tone: "bad", reason: "It is in site.yaml, but no node has told of it. Its node may still be starting." };
  if (state === "silent") {
    const last = status ? ` It was ${[status.state, reason].filter(Boolean).join(": ")}` : "";
    return { word: "out of date", tone: "bad", reason: `Its node was last heard ${heard}.${last}` };
  }
  if (state === "stalled") {
    return { word: "no results", tone: "bad", reason: `Its node says that it is online, but ${result_ago === null ? "no result has come" : `its last result was ${duration(result_ago + since)} ago`}.` };
  }
  if (state === "online") return { word: channel.replayed ? "replay" : state, tone: "good", reason: "" };
  const tone = { ended: "over", starting: "doubtful" }[state] ?? "bad";
  return { word: state, tone, reason: heard_ago > FRESH_SECONDS ? `${reason} (last heard ${heard})`.trim() : reason };
}

// As `stateOf`, but the picture counts too. `wantedAt` is when the channel came into sight.
export function conditionOf(channel) {
  const state = stateOf(channel), { shot, patience, wantedAt } = channel;
  const age = shot && ageOf(shot.at), awaited = wantedAt === undefined ? 0 : ageOf(wantedAt);
  const isStale = state.tone !== "good" || age > patience;
  const condition = { ...state, isStale, age: shot && (isStale || age >= AGE_SHOWN_SECONDS) ? `picture ${duration(age)} old` : "" };
  if (state.tone !== "good") return condition;
  if (!shot) {
    const reason = awaited > patience ? "No picture has come: the node has no --previews, or the line is slow" : "A picture comes with its next result";
    return { ...condition, reason: awaited > FIRST_PICTURE_SECONDS ? reason : "" };
  }
  if (isStale && awaited > FIRST_PICTURE_SECONDS) return { ...condition, word: "old picture", tone: "doubtful", reason: "It is online, but no current picture has come." };
  return condition;
}

export function paceOf(channel) {
  const { dozing, rate, age } = channel;
  if (stateOf(channel).tone !== "good") return "";
  if (dozing) return "dozing";
  if (age === null) return "";
  const delay = channel.replayed || channel.is_file ? "" : ` · ${age < 10 ? `${(1000 * age).toFixed(0)} ms` : "over 10 s"} delay`;
  return `${rate.toFixed(1)}/s${delay}`;
}

// A tracker goes on publishing a dead camera's totals, so they are current only while the camera is.
export function countsOf(channel) {
  const { count, shapes } = channel, { word, tone } = stateOf(channel);
  if (!count) {
    const hasRules = Object.keys({ ...shapes.zones, ...shapes.lines }).length > 0;
    return { totals: [], doubt: hasRules && tone === "good" ? "Not counted: no tracker is heard" : "", isStale: false };
  }
  const age = channel.count_ago + ageOf(channel.knownAt), isOld = age > FRESH_SECONDS, isStale = isOld || tone !== "good";
  const totals = [
    ...Object.entries(count.lines).map(([line, total]) => `${line}: ${total.in} in, ${total.out} out`),
    ...Object.entries(count.zones).map(([zone, total]) => `${zone}: ${isStale ? "" : `${total.inside} now, `}${total.enter} in all`),
  ];
  const doubts = [
    isOld ? `Counts out of date: ${duration(age)} old` : word === "out of date" || word === "no results" ? "Counts out of date" : isStale ? "Not counting" : "",
    count.missed ? `The tracker missed ${count.missed} frames` : "",
  ];
  return { totals, doubt: doubts.filter(Boolean).join(". "), isStale };
}
