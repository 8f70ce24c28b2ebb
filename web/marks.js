// Segment Reference's `points` and `box` texts. They are the only record of the marks.

// As saber_core/references/hints.py reads them. Where JSON is wrong, the server says so.
function entries(text, fromJson) {
  if (!/^\s*[[{]/.test(text)) return text.split(/[;\n]/).map((entry) => entry.trim()).filter(Boolean);
  try {
    return fromJson(JSON.parse(text));
  } catch {
    return [];
  }
}

function points(text) {
  const written = (sign, list = []) => list.map(({ x, y, label = 1 }) => `${label ? sign : "!"}${x},${y}`);
  return entries(text, (json) => [...written("", json.positive ?? json), ...written("!", json.negative)]);
}

function boxes(text) {
  const written = ({ x, y, width, height, startX, startY, endX, endY, x1, y1, x2, y2 }) =>
    boxBetween({ x: startX ?? x1 ?? x, y: startY ?? y1 ?? y }, { x: endX ?? x2 ?? x + width, y: endY ?? y2 ?? y + height });
  return entries(text, (json) => [json].flat().filter((box) => Object.keys(box).length).map(written));
}

export const withPoint = (text, sign, { x, y }) => [...points(text), `${sign}${x},${y}`].join("; ");
export const withBox = (text, a, b) => [...boxes(text), boxBetween(a, b)].join("; ");

function boxBetween(a, b) {
  return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)].join(",");
}

// `unit` is the picture's pixels to one on the screen.
export function drawMarks(context, marks, unit) {
  context.lineWidth = 2 * unit;
  context.strokeStyle = "#ffd23c";
  for (const box of boxes(marks.box)) {
    const [left, top, right, bottom] = box.split(",").map(Number);
    context.strokeRect(left, top, right - left, bottom - top);
  }
  context.strokeStyle = "white";
  for (const point of points(marks.points)) {
    const wanted = !point.startsWith("!");
    const [x, y] = point.replace("!", "").split(",").map(Number);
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
