// The editor: shows one channel enlarged, to draw a zone or a line and copy it as YAML.

import { paint } from "./paint.js";

const $ = (id) => document.getElementById(id);
const KINDS = {
  zones: { button: "zone", name: "zone", fewest: 3, most: 256, hint: "Click the zone's corners, three or more." },
  lines: { button: "line", name: "line", fewest: 2, most: 2, hint: "Click the line's two ends." },
};
let channel = null, kind = null, points = [];

export function enlarge(chosen) {
  channel = chosen;
  $("title").textContent = channel.name;
  $("editor").showModal();
  begin(null);
}

export function repaint(changed = channel) {
  if (changed !== channel || !$("editor").open) return;
  if (channel.shot) $("large").style.setProperty("--aspect", channel.shot.width / channel.shot.height);
  paint($("large"), channel.shot, channel.shapes, kind && { [kind]: { [name()]: points } });
}

function name() {
  return $("name").value.trim() || KINDS[kind].name;
}

function begin(chosen) {
  kind = chosen;
  points = [];
  update();
}

function update() {
  const complete = kind !== null && points.length >= KINDS[kind].fewest;
  for (const [key, { button }] of Object.entries(KINDS)) $(button).ariaPressed = key === kind;
  $("undo").disabled = points.length === 0;
  $("copy").disabled = !complete;
  $("hint").textContent = complete
    ? `Put this under the camera ${channel.name} in site.yaml.`
    : (KINDS[kind]?.hint ?? "An object counts where it stands: at the middle of its box's lower edge.");
  $("yaml").textContent = complete ? yaml() : "";
  repaint();
}

// Includes the channel's existing shapes, because YAML allows the key `zones` or `lines` only once.
function yaml() {
  const shapes = { ...channel.shapes?.[kind], [name()]: points };
  const quoted = (text) => (/^[A-Za-z]\w*$/.test(text) ? text : JSON.stringify(text).replaceAll("${", () => "$${"));
  const lines = Object.entries(shapes).map(([key, value]) => `      ${quoted(key)}: ${JSON.stringify(value).replaceAll(",", ", ")}\n`);
  return `    ${kind}:\n${lines.join("")}`;
}

$("large").onclick = (click) => {
  if (kind === null) return;
  const area = $("large").getBoundingClientRect();
  // Snap to the frame's edge, because the position of a clipped box is exactly on that edge.
  const fraction = (value) => (value < 0.02 ? 0 : value > 0.98 ? 1 : Number(value.toFixed(3)));
  const point = [fraction((click.clientX - area.left) / area.width), fraction((click.clientY - area.top) / area.height)];
  if (points.length === KINDS[kind].most) points = [];
  if (!points.some((other) => String(other) === String(point))) points.push(point);
  update();
};

$("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText(yaml());
  } catch {  // the clipboard API needs HTTPS or localhost
    getSelection().selectAllChildren($("yaml"));
    document.execCommand("copy");
  }
  $("hint").textContent = `Copied. Put it under the camera ${channel.name} in site.yaml.`;
};

$("undo").onclick = () => {
  points.pop();
  update();
};
$("name").oninput = update;
for (const [key, { button }] of Object.entries(KINDS)) $(button).onclick = () => begin(key);
