// The nodes that read a picture file, and what the mask editor does to them.

import { api } from "../../scripts/api.js";

const PAINTED = /clipspace-painted-masked-(\d+)\./;
const seen = new WeakMap();

// Undefined for any other node, and for a loader that is switched off.
export function fileOf(node) {
  const isLoader = /^(SaberLoadReference|LoadImage(Output)?)$/.test(node?.type) && node.mode === LiteGraph.ALWAYS;
  return isLoader ? node.widgets.find(({ name }) => name === "image").value : undefined;
}

// The editor puts its own file in the loader, and says nowhere which one it began with. This tells the server.
// The promise is settled once the server knows.
export function recordOriginal(loader) {
  const [name, before] = [fileOf(loader), seen.get(loader)];
  if (!name || name === before?.name) return before?.recorded;
  // The number in the name is the time of saving, which tells a new file from an old one picked from the list.
  const isJustPainted = before && Number(PAINTED.exec(name)?.[1]) >= before.since;
  const route = `/saber/original?${new URLSearchParams({ name, original: before?.name })}`;
  const recorded = isJustPainted ? api.fetchApi(route, { method: "POST" }).catch(console.warn) : undefined;
  seen.set(loader, { name, since: Date.now(), recorded });
  return recorded;
}
