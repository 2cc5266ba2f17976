// What the parts of the history page share: links, times and lists. Text is never inserted as HTML.

export const $ = (id) => document.getElementById(id);
export const number = (count) => count.toLocaleString();

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Makes `parent` have a child for each item. One that is there already stays put, and so keeps the focus.
export function showEach(parent, items, keyOf, make) {
  const keys = items.map((item) => JSON.stringify(keyOf(item))), kept = new Map();
  for (const child of [...parent.children]) keys.includes(child.key) ? kept.set(child.key, child) : child.remove();
  return items.map((item, index) => {
    const child = kept.get(keys[index]) ?? Object.assign(make(item), { key: keys[index] });
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index]);
    return child;
  });
}

// This page's address with some parameters changed. An empty one is left out.
export function addressWith(changes) {
  const parameters = Object.entries({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
  const search = String(new URLSearchParams(parameters.filter(([, value]) => value))).replaceAll("%3A", ":");
  return search ? `history?${search}` : "history";
}

export const filteredBy = (changes) => addressWith({ before: "", charts: "", ...changes });

export function setLink(link, address) {
  address ? link.setAttribute("href", address) : link.removeAttribute("href");
}

// Times are Unix times, and are shown in the browser's time zone. In an address they are in UTC, which has no repeated hour.
export const TIME_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;
export const inAddress = (time) => new Date(Math.round(1000 * time)).toISOString().replace(".000", "");

export function timeFormat(options) {
  const format = new Intl.DateTimeFormat([], { hourCycle: "h23", ...options });
  return (time) => format.format(1000 * time);
}

export const MINUTE = { hour: "2-digit", minute: "2-digit" }, DATE = { year: "numeric", month: "short", day: "numeric" };
export const clockTime = timeFormat({ ...MINUTE, second: "2-digit" });

export function duration(seconds) {
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60), hours = Math.floor(minutes / 60);
  const parts = [[Math.floor(hours / 24), "d"], [hours % 24, "h"], [minutes % 60, "min"], [whole % 60, "s"]];
  const largest = parts.findIndex(([count]) => count);
  return parts.slice(largest, largest + 2).filter(([count]) => count).map((part) => part.join(" ")).join(" ") || "under 1 s";
}
