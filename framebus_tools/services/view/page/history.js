// The history page. Its address holds the filters: every control changes the address, and the page shows what that asks for.

import { $, element, setText, showEach } from "./dom.js";
import { filteredBy, inAddress } from "./history/address.js";
import { showCharts } from "./history/charts.js";
import { TIME_ZONE, clockTime, duration } from "./history/formats.js";
import { showList } from "./history/list.js";

const REFRESH_MS = 5000, PATIENCE_MS = 60_000, OUTDATED_MS = 30_000;
const fields = $("filters").elements, field = (name) => fields.namedItem(name);
const failures = { content: "", download: "" };
let shown = null;  // the content, the address that it is for, and when it was asked for
let reading = new AbortController(), timer;

// Throws an error whose message is for the user.
async function ask(route, signal) {
  const parameters = new URLSearchParams(location.search);
  parameters.set("timezone", TIME_ZONE);
  let response, body;
  try {
    response = await fetch(`history/${route}?${parameters}`, { signal });
    body = await response.blob();
  } catch {
    throw new Error("No answer from framebus view.");
  }
  if (response.ok) return body;
  if (response.status === 401) throw new Error("The token is no longer accepted. Reload the page.");
  if (!body.type.startsWith("text/plain")) throw new Error(`No answer from framebus view (HTTP ${response.status}).`);  // a proxy's page
  throw new Error((await body.text()).replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, "."));
}

async function refresh() {
  clearTimeout(timer);
  reading.abort();
  const mine = (reading = new AbortController()), { search } = location, at = Date.now();
  timer = setTimeout(() => mine.abort(), PATIENCE_MS);
  $("results").ariaBusy = shown?.search !== search;
  try {
    const content = JSON.parse(await (await ask("content", mine.signal)).text());
    if (reading !== mine) return;
    if (shown?.search !== search) showTimes(content);
    [shown, failures.content] = [{ ...content, search, at }, ""];
    showChoices();
    showCharts(content.charts);
    showList(content.events, content.serves_snapshots);
  } catch (error) {
    if (reading !== mine) return;
    failures.content = error.message;
  }
  $("results").ariaBusy = false;
  $("results").hidden = shown?.search !== search;  // never show the results of other filters
  showAge();
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), Math.max(REFRESH_MS, Math.min(10 * (Date.now() - at), OUTDATED_MS / 2)));
}

function showAge() {
  const age = Date.now() - shown?.at, isShown = !$("results").hidden;
  const isOutdated = isShown && (Boolean(failures.content) || age > OUTDATED_MS), read = isShown && clockTime(shown.at / 1000);
  $("read").textContent = isOutdated ? `Out of date: read at ${read}, ${duration(age / 1000)} ago` : isShown ? `Read at ${read}` : failures.content ? "" : "Reading…";
  $("read").classList.toggle("trouble", isOutdated);
  $("results").classList.toggle("outdated", isOutdated);
  setText($("failure"), failures.content ? failures.content + (isShown ? ` This is the history as it was at ${read}.` : "") : failures.download);
}

// A filter also offers what the address asks for, even if the history has no such thing.
function showChoices() {
  const asked = new URLSearchParams(location.search);
  for (const name of ["channel", "name", "label"]) {
    const value = asked.get(name) ?? "", choices = [...new Set(["", ...(shown?.choices[name] ?? []), value])];
    showEach(field(name), choices, String, (choice) => new Option(choice || "All", choice));
    if (field(name).value !== value) field(name).value = value;
  }
}

function showTimes(content) {
  const local = (time) => new Date(1000 * time - 60_000 * new Date(1000 * time).getTimezoneOffset()).toISOString().slice(0, 16);
  for (const name of ["since", "until"]) field(name).value = field(name).defaultValue = content[name] === null ? "" : local(content[name]);
}

function showAddress() {
  const asked = new URLSearchParams(location.search);
  field("range").value = asked.get("since") || asked.get("until") ? "" : asked.get("range") || "24h";
  $("times").hidden = field("range").value !== "";
  $("clear").hidden = !location.search;
  failures.download = "";
  showChoices();
  return refresh();
}

function go(address) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  return showAddress();
}

$("filters").onchange = ({ target: { name, value } }) => {
  if (name === "range" && !value) $("times").hidden = false;
  else if (name === "range") go(filteredBy({ range: value, since: "", until: "" }));
  else if (name === "channel") go(filteredBy({ channel: value, name: "" }));  // zones and lines belong to a camera
  else if (name === "name" || name === "label") go(filteredBy({ [name]: value }));
};

// A time that was not edited is kept exactly: its field cannot tell the two passes of a repeated hour apart.
$("filters").onsubmit = (event) => {
  event.preventDefault();
  const [since, until] = ["since", "until"].map((name) => {
    const { value, defaultValue } = field(name);
    return value && inAddress(value === defaultValue ? shown[name] : new Date(value) / 1000);
  });
  go(filteredBy({ since, until, range: since || until ? "" : "all" }));
};

$("history").onclick = async (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const heading = link.closest("section")?.querySelector("h2");
  await go(link.href);
  if (!link.matches("#charts-pages [href]")) (heading ?? field("channel")).focus();
};

for (const button of document.querySelectorAll("[data-download]")) {
  const { textContent, dataset: { download } } = button;
  button.onclick = async () => {
    if (button.textContent !== textContent) return;
    [button.textContent, failures.download] = ["Preparing…", ""];
    try {
      const href = URL.createObjectURL(await ask(download));
      element("a", { href, download: `framebus-${download}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
    } catch (error) {
      failures.download = `Nothing was downloaded. ${error.message}`;
    }
    button.textContent = textContent;
    showAge();
  };
}

$("skip").onclick = () => {
  $("list-title").scrollIntoView();
  $("list-title").focus();
};
$("timezone").textContent = `Times are in this browser's time zone, ${TIME_ZONE}.`;
addEventListener("popstate", showAddress);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(showAge, 1000);
showAddress();
