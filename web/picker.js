// The picture on Segment Reference that takes clicks.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./element.js";
import { boxBetween, drawMarks, withPoint } from "./marks.js";

const LOADERS = ["SaberLoadReference", "LoadImage", "LoadImageOutput"];
const HEIGHT = 230;
const DRAG_PIXELS = 5;
const HINT = "Click to take, right-click to leave out, drag a box.";
const NO_MARKS = { points: "", box: "" };
const PROBLEM_STYLE = "position:absolute; inset:0 0 auto; max-height:60%; overflow:auto; padding:4px; " +
  "background:#7a1f1f; color:white; font:12px sans-serif; white-space:pre-wrap; overflow-wrap:anywhere; user-select:text";

export class Picker {
  history = [];

  constructor(node, onNewFile) {
    Object.assign(this, { node, onNewFile });
    this.canvas = element("canvas", `height:${HEIGHT - 54}px; width:100%; object-fit:contain; cursor:crosshair`);
    this.status = element("span", "flex:1; line-height:1.1");
    const bar = element("div", "display:flex; gap:4px; align-items:center; font:11px sans-serif");
    const button = (textContent, onclick) => element("button", "padding:2px 6px", { textContent, onclick });
    bar.append(this.status, button("Undo", () => this.undo()), button("Clear", () => this.change(NO_MARKS)));
    this.problem = element("div", PROBLEM_STYLE, { hidden: true, role: "alert" });
    const root = element("div", "position:relative; display:flex; flex-direction:column; gap:4px");
    root.className = "saber-picker";
    root.append(this.canvas, this.problem, bar);
    this.listen();

    const size = () => HEIGHT;
    const options = { serialize: false, getMinHeight: size, getMaxHeight: size };
    node.addDOMWidget("picture", "saber_picker", root, options).serialize = false;
    // No event says that a node upstream has a new file, so it is looked for: often, and always before a run.
    for (const name of Object.keys(NO_MARKS)) {
      this.widget(name).serializeValue = () => (this.follow(), this.widget(name).value);
    }
    let timer;
    new IntersectionObserver(([{ isIntersecting }]) => {
      clearInterval(timer);
      if (isIntersecting) timer = setInterval(() => this.follow(), 200);
    }).observe(root);
  }

  widget(name) {
    return this.node.widgets.find((widget) => widget.name === name);
  }

  // Over the top of the picture. An empty text takes it away.
  showProblem(text) {
    Object.assign(this.problem, { textContent: text, hidden: !text });
  }

  // The UI's own notice of a failure hides the reason.
  showFailure({ node_id, exception_message }) {
    const segmenter = this.node.getInputNode(this.node.findInputSlot("segmenter"));
    if ([this.node, segmenter].some((node) => String(node?.id) === node_id)) this.showProblem(exception_message.trim());
  }

  get marks() {
    return { points: String(this.widget("points").value), box: String(this.widget("box").value) };
  }

  set marks(marks) {
    for (const [name, value] of Object.entries(marks)) this.widget(name).value = value;
    this.node.graph?.setDirtyCanvas(true);
  }

  // The file that feeds the node, through any reroutes.
  get file() {
    let source = this.node.graph && this.node.getInputNode(this.node.findInputSlot("image"));
    while (source?.type === "Reroute") source = source.getInputNode(0);
    return LOADERS.includes(source?.type) ? source.widgets.find(({ name }) => name === "image").value : undefined;
  }

  // Forgets marks that were made on another file, and shows the present picture and marks.
  follow() {
    const { file, node } = this;
    if (file && file !== node.properties.marked_file) {
      if (node.properties.marked_file) {
        [this.marks, this.history] = [NO_MARKS, []];
        this.onNewFile();
      }
      node.properties.marked_file = file;
    }
    // Another node's picture is known only after a run, which leaves a copy.
    const copy = file ? undefined : app.nodeOutputs[node.id]?.saber_source?.[0];
    const name = file ?? (copy ? `${copy.filename} [temp]` : "");
    if (name !== this.shown) this.load(name, copy?.size);
    this.draw();
  }

  async load(name, size) {
    [this.shown, this.picture] = [name, undefined];
    this.status.textContent = name ? "Loading…" : "Run once to click on the picture.";
    this.showProblem("");
    if (!name) return;
    const reply = await api.fetchApi(`/saber/picture?${new URLSearchParams({ name })}`);
    const result = reply.ok ? await createImageBitmap(await reply.blob()) : await reply.text();
    if (name !== this.shown) return;
    this.status.textContent = reply.ok ? HINT : "";
    if (!reply.ok) this.showProblem(result);
    if (reply.ok) [this.picture, this.size] = [result, size ?? reply.headers.get("Saber-Size").split("x").map(Number)];
    this.draw();
  }

  draw() {
    const { canvas, picture } = this;
    const marks = { ...this.marks, ...this.dragged };
    const state = JSON.stringify([this.shown, Boolean(picture), marks]);
    if (state === this.drawn) return;
    this.drawn = state;
    [canvas.width, canvas.height] = [picture?.width ?? 1, picture?.height ?? 1];
    if (!picture) return;
    const context = canvas.getContext("2d");
    context.drawImage(picture, 0, 0);
    context.scale(picture.width / this.size[0], picture.height / this.size[1]);
    drawMarks(context, marks, Math.max(...this.size) / HEIGHT);
  }

  // Where the mouse is in the picture's own pixels, and whether that is on the picture.
  locate({ clientX, clientY }) {
    const frame = this.canvas.getBoundingClientRect();
    const zoom = Math.min(frame.width / this.size[0], frame.height / this.size[1]);
    const x = (clientX - frame.left - frame.width / 2) / zoom + this.size[0] / 2;
    const y = (clientY - frame.top - frame.height / 2) / zoom + this.size[1] / 2;
    const [nearX, nearY] = [x, y].map((value, axis) => Math.min(Math.max(value, 0), this.size[axis]));
    return { x: Math.round(nearX), y: Math.round(nearY), inside: nearX === x && nearY === y };
  }

  listen() {
    const { canvas } = this;
    let down;
    canvas.onpointerdown = (event) => {
      if (!this.picture || event.button === 1) return;
      event.stopPropagation();
      canvas.setPointerCapture(event.pointerId);
      down = event;
    };
    canvas.onpointermove = (event) => {
      if (!down || Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < DRAG_PIXELS) return;
      const [from, to] = [this.locate(down), this.locate(event)];
      this.dragged = from.x === to.x || from.y === to.y ? {} : { box: boxBetween(from, to) };
      this.draw();
    };
    canvas.onpointerup = (event) => {
      if (!down) return;
      event.stopPropagation();
      const point = { ...this.locate(down), wanted: down.button === 0 && !down.altKey };
      const marks = this.dragged ?? (point.inside && { points: withPoint(this.marks.points, point) });
      down = this.dragged = undefined;
      if (marks) this.change(marks);
    };
    canvas.oncontextmenu = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
  }

  change(marks) {
    this.history.push(this.marks);
    this.apply(marks);
  }

  undo() {
    if (this.history.length) this.apply(this.history.pop());
  }

  // Runs this node alone, and not the video.
  apply(marks) {
    this.marks = marks;
    this.showProblem("");
    this.draw();
    app.canvas.selectItems([this.node]);
    app.extensionManager.command.execute("Comfy.QueueSelectedOutputNodes");
  }
}
