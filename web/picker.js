// The picture on Segment Reference that takes clicks.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./element.js";
import { fileOf, recordOriginal } from "./loaders.js";
import { drawMarks, withBox, withPoint } from "./marks.js";
import { outputOf } from "./preview.js";

const LEAST_HEIGHT = 230;
const DRAG_PIXELS = 5;
const UNDO_STEPS = 64;
const HINT = "Click to take, right-click to leave out, drag a box.";
const SCENE_HINT = "A scene is used whole. To click, change the mode.";
const NO_MARKS = { points: "", box: "" };
const PROBLEM_STYLE = "position:absolute; inset:0 0 auto; max-height:60%; overflow:auto; padding:4px; " +
  "background:#7a1f1f; color:white; font:12px sans-serif; white-space:pre-wrap; overflow-wrap:break-word; user-select:text";

// The node's properties, which are saved with the workflow, hold `marked_file` and `marked_id`, which say what the
// marks were made on, and `earlier_marks`, for Undo.
export class Picker {
  constructor(node, onNewFile) {
    Object.assign(this, { node, onNewFile });
    this.canvas = element("canvas", "position:absolute; width:100%; height:100%; object-fit:contain");
    const frame = element("div", `position:relative; flex:1; min-height:${LEAST_HEIGHT - 64}px`);
    this.problem = element("div", PROBLEM_STYLE, { hidden: true, role: "alert" });
    frame.append(this.canvas, this.problem);
    this.status = element("span", "flex:1; line-height:1.1");
    const bar = element("div", "display:flex; gap:4px; align-items:center; font:11px sans-serif");
    const button = (textContent, onclick) => element("button", "padding:2px 6px", { textContent, onclick });
    this.buttons = [button("Undo", () => this.undo()), button("Clear", () => this.change(NO_MARKS))];
    bar.append(this.status, ...this.buttons);
    const root = element("div", "display:flex; flex-direction:column; gap:4px", { className: "saber-picker" });
    root.append(frame, bar);
    this.listen();

    node.addDOMWidget("picture", "saber_picker", root, { serialize: false, getMinHeight: () => LEAST_HEIGHT }).serialize = false;
    for (const name of Object.keys(NO_MARKS)) this.widget(name).serializeValue = () => this.textToRun(name);
  }

  // Behind another node the picture can change unseen, so the server is told which one the marks are for.
  async textToRun(name) {
    this.follow();
    if (this.file) await recordOriginal(this.source);
    const [text, id] = [this.widget(name).value, this.node.properties.marked_id];
    return text && id && !this.file ? `${text} #${id}` : text;
  }

  widget(name) {
    return this.node.widgets.find((widget) => widget.name === name);
  }

  // Over the top of the picture. An empty text takes it away.
  showProblem(text) {
    Object.assign(this.problem, { textContent: text, hidden: !text });
  }

  // On a node's result or failure. The UI's own notice of a failure hides the reason.
  report({ node, node_id = node, exception_message = "" }) {
    const id = String(node_id).split(":").at(-1); // Inside a subgraph, the ids of the nodes round it come first.
    const isOurs = [this.node, this.inputNode("segmenter")].some((one) => String(one?.id) === id);
    if (isOurs) this.showProblem(exception_message.trim());
  }

  get marks() {
    return { points: String(this.widget("points").value), box: String(this.widget("box").value) };
  }

  set marks(marks) {
    for (const [name, value] of Object.entries(marks)) this.widget(name).value = value;
    this.node.graph?.setDirtyCanvas(true);
  }

  // Through any reroutes. At the edge of a subgraph there is none.
  inputNode(name) {
    let source = this.node.graph && this.node.getInputNode(this.node.findInputSlot(name));
    while (source?.type === "Reroute") source = source.getInputNode(0);
    return source;
  }

  get source() {
    return this.inputNode("image");
  }

  get file() {
    return fileOf(this.source);
  }

  get takesMarks() {
    return Boolean(this.picture) && this.widget("mode").value !== "scene";
  }

  // Shows the present picture and marks.
  follow() {
    const { file, node } = this;
    if (file) {
      recordOriginal(this.source);
      if (this.noteChange("marked_file", file)) this.onNewFile(node);
    }
    // Another node's picture is known only after a run.
    const { name = "", ...known } = file ? { name: file } : (outputOf(node)?.saber_source?.[0] ?? {});
    if (name !== this.shown) this.load(name, known);
    this.draw();
  }

  // Forgets the marks if the property had another value, and returns whether it had.
  noteChange(property, value) {
    const { properties } = this.node;
    const isChanged = Boolean(properties[property]) && properties[property] !== value;
    if (isChanged) {
      this.marks = NO_MARKS;
      for (const name of ["marked_file", "marked_id", "earlier_marks"]) delete properties[name];
    }
    properties[property] = value;
    return isChanged;
  }

  async load(name, { size, id }) {
    [this.shown, this.picture, this.isLoading] = [name, undefined, Boolean(name)];
    if (this.file) this.showProblem("");
    if (!name) return;
    if (this.file) await recordOriginal(this.source);
    const reply = await api.fetchApi(`/saber/picture?${new URLSearchParams({ name })}`)
      .catch(() => new Response("The server does not answer. Reload the page.", { status: 503 }));
    const result = reply.ok ? await createImageBitmap(await reply.blob()) : await reply.text();
    if (name !== this.shown) return;
    this.isLoading = false;
    if (!reply.ok) return this.showProblem(result);
    [this.picture, this.size] = [result, size ?? reply.headers.get("Saber-Size").split("x").map(Number)];
    this.noteChange("marked_id", id ?? reply.headers.get("Saber-Id"));
    this.draw();
  }

  get hint() {
    if (this.picture) return this.takesMarks ? HINT : SCENE_HINT;
    if (this.isLoading) return "Loading…";
    return this.shown ? "" : "Run once to click on the picture.";
  }

  draw() {
    const { canvas, picture, takesMarks, hint } = this;
    const marks = takesMarks ? { ...this.marks, ...this.dragged } : NO_MARKS;
    const state = JSON.stringify([this.shown, hint, marks, canvas.clientWidth, canvas.clientHeight]);
    if (state === this.drawn) return;
    this.drawn = state;
    this.status.textContent = hint;
    canvas.style.cursor = takesMarks ? "crosshair" : "";
    for (const button of this.buttons) button.disabled = !takesMarks;
    [canvas.width, canvas.height] = [picture?.width ?? 1, picture?.height ?? 1];
    if (!picture) return;
    const context = canvas.getContext("2d");
    context.drawImage(picture, 0, 0);
    context.scale(picture.width / this.size[0], picture.height / this.size[1]);
    drawMarks(context, marks, Math.max(this.size[0] / canvas.clientWidth, this.size[1] / canvas.clientHeight));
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
      if (!this.takesMarks || event.button === 1) return;
      event.stopPropagation();
      canvas.setPointerCapture(event.pointerId);
      down = event;
    };
    canvas.onpointermove = (event) => {
      if (!down || Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < DRAG_PIXELS) return;
      const [from, to] = [this.locate(down), this.locate(event)];
      this.dragged = from.x === to.x || from.y === to.y ? {} : { box: withBox(this.marks.box, from, to) };
      this.draw();
    };
    canvas.onpointerup = (event) => {
      if (!down) return;
      event.stopPropagation();
      const point = this.locate(down);
      const marks = this.dragged ?? (point.inside && { points: withPoint(this.marks.points, this.signFor(down), point) });
      down = this.dragged = undefined;
      if (marks) this.change(marks);
    };
    canvas.oncontextmenu = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
  }

  // A first click adds to the cut-out that is shown. Where none is, it names the subject.
  signFor({ button, altKey }) {
    if (button !== 0 || altKey) return "!";
    return !this.marks.points && outputOf(this.node)?.images?.length ? "+" : "";
  }

  change(marks) {
    const { properties } = this.node;
    properties.earlier_marks = [...(properties.earlier_marks ?? []), this.marks].slice(-UNDO_STEPS);
    this.apply(marks);
  }

  undo() {
    const marks = this.node.properties.earlier_marks?.pop();
    if (marks) this.apply(marks);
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
