// A node's preview, as a plain picture. On its own kind, the UI offers a mask editor that would have no effect here.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./element.js";

const LEAST_HEIGHT = 140;

function keyOf({ graph, id }) {
  return graph === app.rootGraph ? id : `${graph?.id}:${id}`;
}

// What the node's last run left.
export const outputOf = (node) => app.nodeOutputs[keyOf(node)];

export function forgetOutput(node) {
  if (outputOf(node)) app.nodeOutputs = { ...app.nodeOutputs, [keyOf(node)]: { images: [] } };
}

export class Preview {
  constructor(node) {
    this.node = node;
    node.hideOutputImages = true;
    const neverSet = { get: () => undefined, set() {} };
    for (const name of ["imgs", "previewMediaType"]) Object.defineProperty(node, name, neverSet);
    this.image = element("img", "position:absolute; width:100%; height:100%; object-fit:contain; object-position:top");
    this.image.oncontextmenu = (event) => event.stopPropagation(); // The browser's menu opens and saves it.
    const root = element("div", `position:relative; min-height:${LEAST_HEIGHT - 20}px`, { className: "saber-preview" });
    root.append(this.image);
    const options = { serialize: false, hideOnZoom: false, getMinHeight: () => LEAST_HEIGHT };
    node.addDOMWidget("preview", "saber_preview", root, options).serialize = false;
    this.follow();
  }

  follow() {
    const file = outputOf(this.node)?.images?.[0];
    this.image.style.display = file ? "" : "none";
    if (file && file.filename !== this.shown) this.image.src = api.apiURL(`/view?${new URLSearchParams(file)}`);
    this.shown = file?.filename;
  }
}
