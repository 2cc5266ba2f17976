// Draws a picture with its boxes, zones and lines. Shapes are in fractions of the frame.

const COLOURS = ["#ffd166", "#06d6a0", "#ff7b9c", "#4cc9f0", "#c8a2ff", "#ff9f45", "#b5e853"];

export function paint(canvas, shot, ...shapeSets) {
  const aspect = shot ? shot.width / shot.height : 16 / 9;
  const width = canvas.clientWidth || 640, height = width / aspect;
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

  for (const shapes of shapeSets) {
    for (const kind of ["zones", "lines"]) {
      for (const [name, fractions] of Object.entries(shapes?.[kind] ?? {})) {
        const points = fractions.map(([x, y]) => [x * width, y * height]);
        if (points.length === 0) continue;
        outline(pen, points);
        if (kind === "lines" && points.length === 2) tag("in", ...markInSide(pen, points), "#fff");
        tag(name, points[0][0] + 6, points[0][1] - 4, "#fff");
      }
    }
  }
  for (const { box, class_id, label, score, track_id } of shot?.objects.toReversed() ?? []) {
    const [x1, y1, x2, y2] = box.map((side) => (side * width) / shot.width);
    pen.strokeStyle = COLOURS[Math.abs(class_id) % COLOURS.length];
    pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
    tag(`${label} ${track_id ? `#${track_id}` : score.toFixed(2)}`, x1 - 1, y1, pen.strokeStyle);
  }
}

function outline(pen, points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.closePath();
  pen.fillStyle = "#fff3";
  pen.fill();
  pen.strokeStyle = pen.fillStyle = "#fff";
  pen.stroke();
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
