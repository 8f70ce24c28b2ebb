// What the pack adds to the web UI. Every node works without it.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { recordOriginal } from "./loaders.js";
import { offerTheCast } from "./mentions.js";
import { Picker } from "./picker.js";
import { Preview, forgetOutput } from "./preview.js";

const PREVIEWING = ["SaberSegmentReference", "SaberPadReference", "SaberEncodeReferences"];
const [pickers, previews] = [new WeakMap(), new WeakMap()];
const allNodes = () => [app.rootGraph, ...app.rootGraph.subgraphs.values()].flatMap((graph) => graph.nodes);

// The UI's own file chooser offers only PNG, JPEG and WebP.
function addUploadButton(node) {
  const chooser = Object.assign(document.createElement("input"), {
    type: "file",
    accept: "image/*,.heic,.heif,.hif,.avif",
  });
  chooser.onchange = async () => {
    const body = new FormData();
    body.append("image", chooser.files[0]);
    chooser.value = "";
    const reply = await api.fetchApi("/upload/image", { method: "POST", body });
    if (!reply.ok) {
      return app.extensionManager.toast.add({ severity: "error", summary: `Upload failed: ${reply.statusText}` });
    }
    const { name } = await reply.json();
    const widget = node.widgets.find((widget) => widget.name === "image");
    if (!widget.options.values.includes(name)) widget.options.values.push(name);
    widget.value = name;
    widget.callback?.(name);
  };
  node.addWidget("button", "upload HEIC, AVIF or TIFF", null, () => chooser.click(), { serialize: false }).serialize = false;
}

// The UI snaps a length to 1+4n, which would turn 0, the model's own length, into a single frame.
function keepZeroLength(node) {
  const widget = node.widgets.find(({ name }) => name === "length");
  const snap = widget.callback;
  widget.callback = (value, ...more) => (value > 0 ? snap.call(widget, value, ...more) : (widget.value = 0));
}

// Encode References' sheet would outlive its pictures: after an upload, a click, or a run that fails before it.
// A run that gets as far draws it again, from the server's cache if nothing has changed.
function forgetSheets() {
  allNodes().filter((node) => node.type === "SaberEncodeReferences").forEach(forgetOutput);
}

// Nor may an old cut-out stand under a new photo.
function forgetFrom(node) {
  forgetOutput(node);
  node.getOutputNodes(0)?.filter(({ type }) => type === "SaberPadReference").forEach(forgetOutput);
  forgetSheets();
}

// No event says that a node has a new file, so the UI is looked at often, and again before each run.
function followAll() {
  for (const node of allNodes()) {
    if (node.type === "SaberLoadReference") recordOriginal(node);
    pickers.get(node)?.follow();
    previews.get(node)?.follow();
  }
}

function prepareLoader(node) {
  const widget = node.widgets.find(({ name }) => name === "image");
  widget.serializeValue = async () => (await recordOriginal(node), widget.value);
  addUploadButton(node);
}

// The server lists a pack's templates in the order of the disk. Ours begin with the one to start with.
function orderTemplates() {
  const isFirst = (name) => name === "bernini_1.3b_multi_subject_start_here";
  const listed = api.getWorkflowTemplates;
  api.getWorkflowTemplates = async () => {
    const packs = await listed.call(api);
    const ours = Object.values(packs).find((names) => names.some(isFirst));
    ours?.sort((a, b) => isFirst(b) - isFirst(a) || a.localeCompare(b));
    return packs;
  };
}

app.registerExtension({
  name: "Saber",
  init: orderTemplates,
  setup() {
    offerTheCast();
    api.addEventListener("execution_start", forgetSheets);
    api.addEventListener("execution_error", ({ detail }) => allNodes().forEach((node) => pickers.get(node)?.report(detail)));
    api.addEventListener("executed", ({ detail }) => allNodes().forEach((node) => pickers.get(node)?.report(detail)));
    setInterval(followAll, 200);
  },
  nodeCreated(node) {
    if (node.comfyClass === "SaberSegmentReference") pickers.set(node, new Picker(node, forgetFrom));
    if (PREVIEWING.includes(node.comfyClass)) previews.set(node, new Preview(node));
    if (node.comfyClass === "SaberLoadReference") prepareLoader(node);
    if (node.comfyClass === "SaberEncodeReferences") keepZeroLength(node);
  },
  // The UI zooms a template out until all of it shows, and then draws no text. Ours open at their note.
  afterConfigureGraph() {
    const view = app.graph.extra.saber_opening_view;
    if (!view) return;
    delete app.graph.extra.saber_opening_view;
    requestAnimationFrame(() => {
      Object.assign(app.canvas.ds, view);
      app.canvas.setDirty(true, true);
    });
  },
});
