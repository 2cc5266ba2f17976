// A bar chart for each zone and line. Positions are percentages, so that it fits any width with text of one size.

import { $, element, setLink, showEach } from "../dom.js";
import { addressWith, filteredBy, inAddress } from "./address.js";
import { DATE, MINUTE, duration, number, timeFormat } from "./formats.js";

const HEIGHT = 110, MAX_TICKS = 6, SIDES = ["first", "second"];
const moment = timeFormat({ ...DATE, ...MINUTE }), minute = timeFormat(MINUTE), dayOfMonth = timeFormat({ month: "short", day: "numeric" });
const PERIOD_NAMES = {
  hour: timeFormat({ month: "short", day: "numeric", ...MINUTE, timeZoneName: "short" }),
  day: timeFormat({ weekday: "short", ...DATE }),
};
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function showCharts({ by, edges, warnings, items, total, first, per_page }) {
  $("counts-title").textContent = `Counts by ${by}`;
  $("counts-time").textContent = items.length ? `From ${moment(edges[0])} until ${moment(edges.at(-1))}` : "";
  showEach($("counts-warnings"), warnings, String, (warning) => element("li", {}, warning));
  showEach($("charts"), items, ({ channel, name, kind }) => [channel, name, kind], newChart).forEach((figure, index) => figure.show(items[index], by, edges));
  $("key").hidden = !items.length;
  const page = first / per_page + 1;
  $("charts-pages").querySelector("span").textContent = `${first + 1}–${first + items.length} of ${number(total)} zones and lines`;
  setLink($("previous"), first > 0 && addressWith({ charts: page > 2 && page - 1 }));
  setLink($("next"), first + items.length < total && addressWith({ charts: page + 1 }));
}

// The pointer or the arrow keys choose a period, whose figures stand below the chart with a link to its events.
function newChart({ channel, name, kind }) {
  const figure = $("chart").content.firstElementChild.cloneNode(true), cursor = shape("rect", { class: "cursor", height: HEIGHT });
  const [plot, words, link] = ["svg", ".readout span", ".readout a"].map((part) => figure.querySelector(part));
  let place, by, edges, chosen = null;  // the start of the chosen period
  plot.ariaLabel = figure.querySelector("b").textContent = `${channel}: ${kind} ${name}`;

  figure.show = (...latest) => {
    [place, by, edges] = latest;
    const wasWatched = (counts) => sum(counts) || sum(place.watched);
    const sums = Object.entries(place.counts).map(([what, counts], side) => element("span", { className: SIDES[side] }, `${what} ${wasWatched(counts) ? number(sum(counts)) : "–"}`));
    figure.querySelector(".sums").replaceChildren(...sums);
    plot.replaceChildren(cursor, ...drawing(place, by, edges));
    plot.ariaValueMax = edges.length - 2;
    choose(edges.slice(0, -1).indexOf(chosen));
  };

  function choose(index) {
    const [since, until] = [edges[index], edges[index + 1]], isChosen = index >= 0;
    chosen = since;
    set(cursor, isChosen ? across(edges, since, until) : { width: 0 });
    words.textContent = isChosen ? `${PERIOD_NAMES[by](since)}: ${figuresOf(place, index)}` : watching(sum(place.watched), sum(place.unwatched));
    plot.ariaValueNow = Math.max(index, 0);
    plot.ariaValueText = words.textContent;
    link.textContent = isChosen ? `Show this ${by}` : "";
    setLink(link, isChosen && filteredBy({ channel, name, range: "", since: inAddress(since), until: inAddress(until) }));
  }

  function chooseAt({ clientX }) {
    const { left, width } = plot.getBoundingClientRect(), time = edges[0] + ((clientX - left) / width) * (edges.at(-1) - edges[0]);
    choose(Math.max(0, edges.slice(0, -1).findLastIndex((edge) => edge <= time)));
  }

  plot.onpointermove = plot.onpointerdown = chooseAt;
  plot.onpointerup = ({ pointerType, button }) => pointerType === "mouse" && button === 0 && link.click();  // a finger only chooses
  plot.onfocus = () => chosen === undefined && choose(edges.length - 2);
  plot.onkeydown = (event) => {
    const index = edges.indexOf(chosen), last = edges.length - 2;
    const target = { ArrowLeft: Math.max(index - 1, 0), ArrowRight: Math.min(index + 1, last), Home: 0, End: last }[event.key];
    if (event.key === "Enter") link.click();
    if (target === undefined || event.altKey) return;
    event.preventDefault();
    choose(target);
  };
  return figure;
}

function figuresOf({ counts, watched, unwatched, missed }, index) {
  const figures = Object.entries(counts).map(([what, each]) => `${what} ${number(each[index])}`).join(", ");
  if (!watched[index] && !Object.values(counts).some((each) => each[index])) return "not watched";
  const lacks = [unwatched[index] >= 1 && `not watched for ${duration(unwatched[index])}`, missed[index] && `${number(missed[index])} frames missed`];
  return [figures, ...lacks].filter(Boolean).join(" · ");
}

function watching(watched, unwatched) {
  if (!watched) return "Not watched in this time";
  return unwatched < 1 ? "Watched all the time" : `Watched for ${duration(watched)}, and not for ${duration(unwatched)}`;
}

function* drawing({ counts, watched, unwatched, missed }, by, edges) {
  const series = Object.values(counts), top = roundTop(series.flat().reduce((highest, count) => Math.max(highest, count), 0));
  const gaps = watched.map((seconds, index) => (!seconds ? "unwatched" : unwatched[index] >= 1 ? "partly" : ""));
  for (const [kind, since, until] of runs(gaps, edges)) yield shape("rect", { class: kind, ...across(edges, since, until), height: HEIGHT });
  for (const [, since, until] of runs(missed.map(Boolean), edges)) yield shape("rect", { class: "missed", ...across(edges, since, until), y: HEIGHT + 2, height: 3 });
  for (const count of [0, top / 2, top]) {
    const y = HEIGHT * (1 - count / top);
    yield shape("line", { class: count ? "" : "axis", x2: "100%", y1: y, y2: y });
    yield shape("text", { x: -6, y: y + 4, "text-anchor": "end" }, count.toLocaleString([], { notation: "compact", maximumFractionDigits: 1 }));
  }
  const whole = edges.at(-1) - edges[0];
  for (const [side, each] of series.entries()) {
    for (const [index, count] of each.entries()) {
      if (!count) continue;
      const length = edges[index + 1] - edges[index], bar = Math.min(0.42 * length, whole / 12), height = Math.max(2, (HEIGHT * count) / top);
      const since = edges[index] + length / 2 + (side - 1) * bar;
      yield shape("rect", { class: SIDES[side], ...across(edges, since, since + bar), y: HEIGHT - height, height });
    }
  }
  for (const [time, text] of ticks(by, edges)) {
    const { x } = across(edges, time, time);
    if (parseFloat(x) > 96) break;  // no room for its text
    yield shape("line", { class: "axis", x1: x, x2: x, y1: HEIGHT, y2: HEIGHT + 8 });
    yield shape("text", { x, y: HEIGHT + 20, "text-anchor": "middle" }, text);
  }
}

// Joins neighbouring periods that have the same value, and leaves out those with none.
function* runs(values, edges) {
  for (let first = 0, next = 1; first < values.length; next++) {
    if (values[next] === values[first]) continue;
    if (values[first]) yield [values[first], edges[first], edges[next]];
    first = next;
  }
}

function ticks(by, edges) {
  const starts = edges.slice(0, -1), hourOf = (time) => new Date(1000 * time).getHours();
  if (by === "day") {
    const name = starts.length > 366 ? timeFormat({ year: "numeric", month: "short" }) : dayOfMonth;
    return starts.filter((_, index) => index % Math.ceil(starts.length / MAX_TICKS) === 0).map((time) => [time, name(time)]);
  }
  const step = [1, 2, 3, 4, 6, 12].find((hours) => starts.length <= hours * MAX_TICKS) ?? 24;
  const isCut = (index) => index === 0 && starts.length > 1 && edges[1] - edges[0] < 3600;  // its label would be too near the next
  const marked = starts.filter((time, index) => hourOf(time) % step === 0 && !isCut(index) && (step === 1 || hourOf(time - 3600) !== hourOf(time)));
  return marked.map((time) => [time, minute(time) === "00:00" ? dayOfMonth(time) : minute(time)]);
}

// A round, even number that is at least `highest`.
function roundTop(highest) {
  const half = Math.max(1, highest / 2), power = 10 ** Math.floor(Math.log10(half));
  return 2 * power * Math.ceil(half / power);
}

function across(edges, since, until) {
  const percent = (seconds) => (100 * seconds) / (edges.at(-1) - edges[0]);
  return { x: `${percent(since - edges[0])}%`, width: `${Math.max(percent(until - since), 0.3)}%` };
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.append(...children);
  return set(made, attributes);
}

function set(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}
