// Segment Reference's `points` and `box` texts. They are the only record of the marks.

export function readPoints(text) {
  if (text.trim().startsWith("[")) {
    try {
      return JSON.parse(text).map(({ x, y }) => ({ x, y, wanted: true }));
    } catch {
      return []; // The server says what is wrong with it.
    }
  }
  return text.split(/[;\n]/).map((entry) => entry.trim()).filter(Boolean).map((entry) => {
    const [x, y] = entry.replace("!", "").split(",").map(Number);
    return { x, y, wanted: !entry.startsWith("!") };
  });
}

export function withPoint(text, point) {
  return [...readPoints(text), point].map(({ x, y, wanted }) => `${wanted ? "" : "!"}${x},${y}`).join("; ");
}

export function boxBetween(a, b) {
  return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)].join(",");
}

// `unit` is the picture's pixels to one on the screen.
export function drawMarks(context, { points, box }, unit) {
  context.lineWidth = 2 * unit;
  context.strokeStyle = "#ffd23c";
  const [left, top, right, bottom] = box.split(",").map(Number);
  if (box.trim()) context.strokeRect(left, top, right - left, bottom - top);
  context.strokeStyle = "white";
  for (const { x, y, wanted } of readPoints(points)) {
    context.fillStyle = wanted ? "#14b45a" : "#e62828";
    context.beginPath();
    context.arc(x, y, 7 * unit, 0, 2 * Math.PI);
    context.fill();
    // A plus or a minus, so that colour is not the only sign.
    for (const [dx, dy] of wanted ? [[4, 0], [0, 4]] : [[4, 0]]) {
      context.moveTo(x - dx * unit, y - dy * unit);
      context.lineTo(x + dx * unit, y + dy * unit);
    }
    context.stroke();
  }
}
