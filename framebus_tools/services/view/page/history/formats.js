// Numbers and times as text. Times are Unix times, and are shown in the browser's time zone.

export const TIME_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;
export const number = (count) => count.toLocaleString();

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
