// The history page's address, which holds its filters.

// The address with some parameters changed. An empty one is left out.
export function addressWith(changes) {
  const parameters = Object.entries({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
  const search = String(new URLSearchParams(parameters.filter(([, value]) => value))).replaceAll("%3A", ":");
  return search ? `history?${search}` : "history";
}

export const filteredBy = (changes) => addressWith({ before: "", charts: "", ...changes });

// In UTC, which has no repeated hour.
export const inAddress = (time) => new Date(Math.round(1000 * time)).toISOString().replace(".000", "");
