// Drawing on the enlarged picture, with a mouse, a finger or the keyboard. The selected shape's points are buttons.

import { $, element } from "../dom.js";
import { KINDS } from "./draft.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEP = 0.01, LONG_STEP = 0.1, EDGE = 0.02, NEAR_PIXELS = 16;
const rounded = (value) => Number(Math.min(1, Math.max(0, value)).toFixed(3));
let draft, onChange, crosshair = [0.5, 0.5];

export function showHandles(shown, changed) {
  [draft, onChange] = [shown, changed];
  const { kind, points = [] } = draft.selected ?? {};
  const canGrow = kind && !draft.isDrawing && points.length < KINDS[kind].most;
  const middles = canGrow ? points.map((point, index) => point.map((part, axis) => rounded((part + points[(index + 1) % points.length][axis]) / 2))) : [];
  place($("corners"), points, corner);
  place($("middles"), middles, middle);
  moveTo($("crosshair"), crosshair);
  $("stage").classList.toggle("drawing", draft.isDrawing);
}

// Buttons are kept, so that one being dragged keeps the pointer and the focus.
function place(parent, points, make) {
  while (parent.children.length > points.length) parent.lastChild.remove();
  points.forEach((point, index) => moveTo(parent.children[index] ?? parent.appendChild(make(index)), point));
}

function moveTo(handle, point) {
  handle.point = point;
  Object.assign(handle.style, { left: `${100 * point[0]}%`, top: `${100 * point[1]}%` });
}

function corner(index) {
  const button = element("button", { ariaLabel: `Point ${index + 1}` });
  const move = (point) => {
    draft.selected.points[index] = point;
    onChange();
  };
  const remove = () => {
    draft.removePoint(index);
    onChange();
    ($("corners").children[index] ?? $("corners").lastChild ?? $("large")).focus();
  };
  let hasMoved = false;
  button.onpointerdown = (event) => {
    button.setPointerCapture(event.pointerId);
    hasMoved = false;
  };
  button.onpointermove = (event) => {
    if (!button.hasPointerCapture(event.pointerId)) return;
    if (!hasMoved) draft.remember();
    hasMoved = true;
    move(pointOf(event));
  };
  button.ondblclick = () => draft.isDrawing || remove();
  button.onkeydown = (event) => {
    if (event.key === "Delete" || event.key === "Backspace") remove();
    if (!(event.key in ARROWS)) return;
    draft.remember();
    move(nudged(button.point, event));
  };
  return button;
}

function middle(index) {
  const button = element("button", { ariaLabel: `Add a point after point ${index + 1}` });
  button.onclick = () => {
    draft.addPoint(button.point, index + 1);
    onChange();
    $("corners").children[index + 1]?.focus();
  };
  return button;
}

// It snaps to the frame's edge, because the position of a clipped box is exactly on that edge.
function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = $("large").getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((part) => (part < EDGE ? 0 : part > 1 - EDGE ? 1 : rounded(part)));
}

function nudged(point, event) {
  event.preventDefault();
  return point.map((part, axis) => rounded(part + ARROWS[event.key][axis] * (event.shiftKey ? LONG_STEP : STEP)));
}

// An outline near the point wins over an area around it.
function shapeAt([x, y]) {
  const { width, height } = $("large").getBoundingClientRect(), pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.lineWidth = 2 * NEAR_PIXELS;
  const hit = (test) => draft.shapes.findLast(({ points }) => {
    const path = new Path2D(`M${points.map(([across, down]) => [across * width, down * height]).join(" ")}Z`);
    return pen[test](path, x * width, y * height);
  });
  return hit("isPointInStroke") ?? hit("isPointInPath");
}

function press(point) {
  if (draft.isDrawing) draft.addPoint(point);
  else draft.select(shapeAt(point));
  onChange();
}

$("large").onclick = (event) => press(pointOf(event));
$("large").onkeydown = (event) => {
  if (event.key in ARROWS) moveTo($("crosshair"), (crosshair = nudged(crosshair, event)));
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  press(crosshair);
};
