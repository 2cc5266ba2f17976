// The editor's tools, and the YAML that the server makes of a draft. A channel keeps its draft until the page is left.

import { $, element, setText } from "../dom.js";
import { Draft, KINDS, isComplete } from "./draft.js";
import { Refusal, ask } from "./feed.js";
import { showHandles } from "./handles.js";
import { paint } from "../paint.js";

const SETTLE_MS = 150, RETRY_MS = 2000, SNIPPET_TIMEOUT_MS = 60_000;
const PASTED = "site.yaml has these shapes now.";
let channel, draft, askedFor, settling, siteReadAt;

export function edit(chosen) {
  channel = chosen;
  draft = channel.draft ??= new Draft(channel.shapes);
  askedFor = undefined;
  setText($("outcome"), "");
  update();
}

// A draft is replaced by site.yaml once it has been pasted there, or if it has no changes of its own. Any other edit of the
// file may have changed the lines that the hint names, or the rules that the YAML keeps.
export function followSite(readAt, isRejected) {
  const hasMoved = JSON.stringify(channel.shapes) !== draft.base, isPasted = hasMoved && draft.equals(channel.shapes);
  if (isPasted || (hasMoved && !draft.isChanged && !draft.isDrawing)) {
    startAgain();
    setText($("outcome"), isPasted ? PASTED : "");
  }
  if (readAt !== siteReadAt && draft.isChanged) askedFor = undefined;
  siteReadAt = readAt;
  updateSnippet();
  $("outcome").hidden = isRejected && $("outcome").textContent === PASTED;
  $("conflict").hidden = JSON.stringify(channel.shapes) === draft.base;
}

export function paintEdited() {
  if (channel.shot) $("stage").style.setProperty("--aspect", channel.shot.width / channel.shot.height);
  paint($("large"), channel.shot, draft.asSite());
}

function startAgain() {
  draft = channel.draft = new Draft(channel.shapes);
  update();
}

function update() {
  const { selected, shapes } = draft;
  let areas = 0;
  const titles = shapes.map(({ kind, name }) => (kind === "ignore" ? `${KINDS[kind].word} ${++areas}` : `${name} (${KINDS[kind].word})`));
  $("shape").replaceChildren(new Option(shapes.length ? "Choose a shape" : "No shapes yet"), ...titles.map((title) => new Option(title)));
  $("shape").selectedIndex = draft.index + 1;
  if (document.activeElement !== $("name")) $("name").value = selected?.name ?? "";
  $("name").disabled = !selected || selected.kind === "ignore";
  $("finish").disabled = !(draft.isDrawing && isComplete(selected));
  $("reverse").disabled = !(selected?.kind === "lines" && isComplete(selected));
  $("remove").disabled = !selected;
  $("undo").disabled = $("reset").disabled = !draft.canUndo;
  setText($("help"), help());
  showHandles(draft, update);
  paintEdited();
  updateSnippet();
}

function help() {
  if (!draft.selected) return "An object counts where it stands: at the middle of its box's lower edge.";
  if (draft.isDrawing) return `Click ${draft.selected.kind === "lines" ? "its two ends" : "its corners, three or more"}. Or move the cross with the arrow keys, and press Enter.`;
  return `Drag a point, or move it with the arrow keys.${draft.selected.kind === "lines" ? "" : " A small dot adds a point, and Delete or a double click removes one."}`;
}

// What is shown is always of the draft as it is now, so that old YAML cannot be copied.
function updateSnippet() {
  const wanted = draft.isChanged ? JSON.stringify(draft.asRequest()) : "";
  if (wanted === askedFor) return;
  askedFor = wanted;
  clearTimeout(settling);
  $("copy").disabled = true;
  $("snippet").classList.add("stale");
  if (!wanted) return showSnippet({ hint: "", yaml: "" });
  setText($("outcome"), "");
  const { name } = channel, readAt = siteReadAt;
  settling = setTimeout(async () => {
    const snippet = await ask(`snippet/${encodeURIComponent(name)}`, JSON.parse(wanted), SNIPPET_TIMEOUT_MS).catch(failure);
    if (wanted !== askedFor || name !== channel.name || readAt !== siteReadAt) return;
    showSnippet(snippet);
    if (snippet.shouldRetry) settling = setTimeout(() => (askedFor = undefined), RETRY_MS);
  }, SETTLE_MS);
}

function failure(error) {
  const isBadDraft = error instanceof Refusal && error.status === 400;
  return { hint: `No YAML yet: ${isBadDraft ? error.message : "framebus view does not answer"}`, yaml: "", isFault: true, shouldRetry: !isBadDraft };
}

function showSnippet({ hint, yaml, isFault = false }) {
  $("hint").replaceChildren(...hint.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part)).filter(Boolean));
  setText($("yaml"), yaml);
  $("hint").classList.toggle("fault", isFault);
  $("snippet").classList.remove("stale");
  $("copy").disabled = !yaml;
}

$("copy").onclick = async () => {
  const yaml = $("yaml").textContent;
  if (navigator.clipboard) await navigator.clipboard.writeText(yaml);
  else {  // the clipboard API needs HTTPS or localhost
    document.addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", yaml), event.preventDefault()), { once: true });
    document.execCommand("copy");
  }
  setText($("outcome"), "Copied.");
};

function on(id, event, action, thenFocus) {
  $(id).addEventListener(event, () => {
    action();
    update();
    if (thenFocus) $(thenFocus).focus({ preventScroll: true });
  });
}

for (const kind of Object.keys(KINDS)) on(`add-${kind}`, "click", () => draft.begin(kind), "large");
on("shape", "change", () => draft.select(draft.shapes[$("shape").selectedIndex - 1]));
on("name", "input", () => {
  draft.remember();
  draft.selected.name = $("name").value.trim();
});
on("finish", "click", () => draft.select(draft.selected), "name");
on("reverse", "click", () => draft.reverse());
on("remove", "click", () => draft.removeShape(), "shape");
on("undo", "click", () => draft.undo());
on("reset", "click", startAgain, "shape");
