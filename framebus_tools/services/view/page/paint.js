// Draws a picture with its boxes, masks, skeletons, zones, lines and ignored areas. Shapes are in fractions of the frame.

const COLOURS = ["#ffd166", "#06d6a0", "#ff7b9c", "#4cc9f0", "#c8a2ff", "#ff9f45", "#b5e853"];
// The skeleton of COCO's 17 keypoints, as in drawing.py.
const CHAINS = [[5, 3, 1, 0, 2, 4, 6], [1, 2], [9, 7, 5, 6, 8, 10], [15, 13, 11, 12, 14, 16], [5, 11], [6, 12]];
const VISIBLE = 0.5, ATTRIBUTE_COLUMNS = 24, ATTRIBUTE_LINES = 5;
const NARROW = 280; // pixels: whole labels would hide such a picture

// Of a yes or no, only a yes is shown, by its name.
export function attributeWords(attributes) {
  return Object.entries(attributes ?? {}).map(([name, { label }]) => (label === "yes" ? name : label === "no" ? "" : label)).filter(Boolean);
}

export function paint(canvas, shot, shapes) {
  const aspect = shot ? shot.width / shot.height : 16 / 9;
  const width = Math.min(canvas.clientWidth, canvas.clientHeight * aspect) || 640, height = width / aspect;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { lineWidth: 2, font: "12px system-ui, sans-serif", textBaseline: "middle" });
  if (shot) pen.drawImage(shot.image, 0, 0, width, height);

  const tag = (text, x, y, colour) => {
    const length = pen.measureText(text).width + 8;
    x = Math.max(0, Math.min(x, width - length));
    y = Math.max(0, Math.min(y - 17, height - 17));
    pen.fillStyle = colour;
    pen.fillRect(x, y, length, 17);
    pen.fillStyle = "#000";
    pen.fillText(text, x + 4, y + 9);
  };

  for (const kind of ["ignore", "zones", "lines"]) {
    for (const [name, fractions] of Object.entries(shapes[kind])) {
      const points = fractions.map(([x, y]) => [x * width, y * height]);
      if (points.length === 0) continue;
      outline(pen, points, kind === "ignore");
      if (kind === "lines" && points.length === 2) tag("in", ...markInSide(pen, points), "#fff");
      tag(kind === "ignore" ? "ignored" : name, points[0][0] + 6, points[0][1] - 4, kind === "ignore" ? "#bbb" : "#fff");
    }
  }
  const objects = shot?.objects.toReversed() ?? [], scaled = (length) => (length * width) / shot.width;
  const colourOf = ({ class_id }) => COLOURS[Math.abs(class_id) % COLOURS.length];
  for (const item of objects) {
    if (item.mask) tint(pen, item.mask, (item.detected_box ?? item.box).map(scaled), colourOf(item));  // a tracker smooths `box`
  }
  for (const item of objects) {
    const { box, label, score, track_id, keypoints, attributes } = item, [x1, y1, x2, y2] = box.map(scaled);
    pen.strokeStyle = colourOf(item);
    skeleton(pen, keypoints?.map(([x, y, sure]) => sure >= VISIBLE && [scaled(x), scaled(y)]) ?? []);
    pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
    const id = track_id ? `#${track_id}` : score.toFixed(2);
    tag(width < NARROW ? id : `${label} ${id}`, x1 - 1, y1, pen.strokeStyle);
    const lines = wrap(attributeWords(attributes)), top = Math.min(y2, height - 17 * lines.length);
    lines.forEach((line, index) => tag(line, x1 - 1, top + 17 * (index + 1), pen.strokeStyle));
  }
}

// The runs go down each column. They are drawn on a grid of the mask's own size, which is then stretched.
function tint(pen, { size: [rows, columns], counts }, [x1, y1, x2, y2], colour) {
  const grid = new OffscreenCanvas(columns, rows), gridPen = grid.getContext("2d");
  gridPen.fillStyle = `${colour}6e`;
  let cell = 0;
  counts.forEach((run, index) => {
    const end = cell + run;
    while (index % 2 && cell < end) {
      const row = cell % rows, length = Math.min(end - cell, rows - row);
      gridPen.fillRect(Math.floor(cell / rows), row, 1, length);
      cell += length;
    }
    cell = end;
  });
  pen.drawImage(grid, x1, y1, x2 - x1, y2 - y1);
}

// A point that is not in sight is false. Any other number of points than COCO's gets only dots.
function skeleton(pen, points) {
  pen.beginPath();
  for (const chain of points.length === 17 ? CHAINS : []) {
    chain.forEach((joint, index) => points[joint] && pen[points[chain[index - 1]] ? "lineTo" : "moveTo"](...points[joint]));
  }
  pen.stroke();
  pen.fillStyle = "#fff";
  for (const [x, y] of points.filter(Boolean)) pen.fillRect(x - 1.5, y - 1.5, 3, 3);
}

function wrap(words) {
  const lines = [];
  for (const word of words) {
    const fits = lines.length && lines.at(-1).length + word.length + 2 <= ATTRIBUTE_COLUMNS;
    lines.push(fits ? `${lines.pop()}, ${word}` : word);
  }
  return lines.length > ATTRIBUTE_LINES ? [...lines.slice(0, ATTRIBUTE_LINES - 1), "…"] : lines;
}

function outline(pen, points, isIgnored) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.closePath();
  pen.fillStyle = isIgnored ? "#0009" : "#fff3";
  pen.fill();
  pen.strokeStyle = pen.fillStyle = "#fff";
  pen.setLineDash(isIgnored ? [6, 4] : []);
  pen.stroke();
  pen.setLineDash([]);
  for (const [x, y] of points) pen.fillRect(x - 3, y - 3, 6, 6);
}

// Draws a tick on the line's "in" side: the right, looking from its first point. Returns the label's position.
function markInSide(pen, [[x1, y1], [x2, y2]]) {
  const scale = 24 / Math.hypot(x2 - x1, y2 - y1), middle = [(x1 + x2) / 2, (y1 + y2) / 2];
  const tip = [middle[0] - (y2 - y1) * scale, middle[1] + (x2 - x1) * scale];
  pen.beginPath();
  pen.moveTo(...middle);
  pen.lineTo(...tip);
  pen.stroke();
  return [tip[0] - 9, tip[1] + 8];
}
