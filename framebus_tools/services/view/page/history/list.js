// The list of stored events, with their snapshots.

import { $, element, setLink, showEach } from "../dom.js";
import { actionWords, eventWords } from "../events.js";
import { addressWith, filteredBy } from "./address.js";
import { DATE, clockTime, number, timeFormat } from "./formats.js";

// With the zone's name, so that the hour that the clocks repeat has two headings.
const dayName = timeFormat({ weekday: "long", ...DATE, timeZoneName: "short" });
const GONE = "The snapshot has gone";

export function showList({ total, expired, older, items }, servesSnapshots) {
  const asked = new URLSearchParams(location.search);
  $("list-title").textContent = `${number(total)} ${total === 1 ? "event" : "events"}`;
  $("list-notes").textContent = [
    expired && `Retention has deleted ${number(expired)} more. They are in the counts, but not in this list or its CSV.`,
    !servesSnapshots && items.some(({ snapshot }) => snapshot) && "To see the snapshots, give the view the tracker's --snapshots.",
  ].filter(Boolean).join(" ");
  $("nothing").hidden = total > 0;
  $("all-time").hidden = asked.get("range") === "all";
  setLink($("all-time"), filteredBy({ range: "all", since: "", until: "" }));

  const days = items.map(({ at }) => dayName(at));
  const rows = items.flatMap((event, index) => (days[index] === days[index - 1] ? [event] : [days[index], event]));
  showEach($("list"), rows, (row) => [row, servesSnapshots], (row) => (row.id ? newRow(row, servesSnapshots) : element("h3", {}, row)));
  setLink($("newest"), asked.get("before") && addressWith({ before: "" }));
  setLink($("older"), older && addressWith({ before: older }));
}

function newRow(event, servesSnapshots) {
  const time = element("time", { dateTime: new Date(1000 * event.at).toISOString() }, clockTime(event.at));
  const words = element("div", {}, element("p", {}, time, " ", element("b", {}, event.channel)), element("p", {}, actionWords(event)));
  return element("article", {}, words, event.snapshot && servesSnapshots ? thumbnail(event) : "");
}

function thumbnail(event) {
  const missing = (text) => element("span", { className: "thumbnail" }, text);
  if (!event.has_snapshot) return missing(GONE);
  const src = `snapshots/${encodeURIComponent(event.snapshot)}`, picture = element("img", { loading: "lazy", alt: "", src });
  const button = element("button", { type: "button", className: "thumbnail", ariaLabel: `Enlarge the snapshot of ${eventWords(event)}` }, picture);
  picture.onerror = () => {
    button.parentElement.key = null;  // so that the next refresh tries again
    button.replaceWith(missing("The snapshot did not load"));
  };
  button.onclick = () => {
    $("snapshot-title").textContent = `${clockTime(event.at)} ${eventWords(event)}`;
    const large = element("img", { alt: "The snapshot", src, onerror: () => large.replaceWith(element("p", {}, `${GONE}, or did not load.`)) });
    $("snapshot").lastElementChild.replaceWith(large);
    $("snapshot").showModal();
  };
  return button;
}
