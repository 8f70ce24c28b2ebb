// Typing @ in Encode References' prompt offers the cast.
import { api } from "../../scripts/api.js";
import { element } from "./element.js";

// The UI's canvas gives the box the placeholder that nodes/encoding.py sets, and its Vue nodes name the node round it.
const PROMPT_BOX = 'textarea[placeholder^="Type @ for a saved"], [node-type="SaberEncodeReferences"] textarea';
// As in saber_core/references/mentions.py, an @ inside a word is text.
const OPEN_MENTION = /(?<![\p{L}\p{N}_](?<![\u2e80-\u9fff]))[@\uff20]([\p{L}\p{M}\p{N}_-]*)$/u;
const LIST_STYLE = "position:fixed; z-index:10000; width:320px; background:#26282c; color:#eee; font:13px sans-serif; " +
  "border:1px solid #666; border-radius:6px; overflow:hidden";
const ROW_STYLE = "display:flex; gap:8px; align-items:center; padding:4px; cursor:pointer";

const list = element("div", LIST_STYLE, { role: "listbox", ariaLabel: "The cast", hidden: true });
// The box being typed in, where its caret was, the characters on offer, and which is chosen.
let offer;

function openMention(box) {
  return box.value.slice(0, box.selectionStart).match(OPEN_MENTION)?.[1];
}

async function suggest(box) {
  const search = openMention(box);
  // A number is a socket, whatever names hold it.
  if (search === undefined || /^\d+$/.test(search)) return close();
  const reply = await api.fetchApi(`/saber/cast?${new URLSearchParams({ search })}`);
  const characters = reply.ok ? await reply.json() : [];
  if (search !== openMention(box) || document.activeElement !== box) return;
  if (!characters.length) return close();
  offer = { box, caret: box.selectionStart, characters, chosen: 0 };
  list.replaceChildren(...characters.map(row));
  list.hidden = false;
  const { left, bottom } = box.getBoundingClientRect();
  list.style.left = `${Math.max(0, Math.min(left, innerWidth - list.offsetWidth))}px`;
  list.style.top = `${Math.max(0, Math.min(bottom, innerHeight - list.offsetHeight))}px`;
  choose(0);
}

function row({ name, description, picture }, index) {
  const src = api.apiURL(`/saber/picture?${new URLSearchParams({ name: picture })}`);
  const words = element("div", "overflow:hidden; white-space:nowrap; text-overflow:ellipsis");
  words.append(element("b", "display:block", { textContent: `@${name}` }), description);
  const option = element("div", ROW_STYLE, { role: "option" });
  option.append(element("img", "width:40px; height:40px; object-fit:contain; flex:none", { src, alt: "" }), words);
  option.onpointerdown = (event) => {
    event.preventDefault(); // The box keeps the focus.
    choose(index);
    accept();
  };
  return option;
}

function choose(index) {
  offer.chosen = (index + offer.characters.length) % offer.characters.length;
  [...list.children].forEach((option, place) => {
    option.ariaSelected = place === offer.chosen;
    option.style.background = place === offer.chosen ? "#3f789e" : "";
  });
}

function accept() {
  const { box, characters, chosen } = offer;
  const search = openMention(box);
  close();
  if (search === undefined) return;
  box.setRangeText(`${characters[chosen].name} `, box.selectionStart - search.length, box.selectionStart, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

function close() {
  offer = undefined;
  list.hidden = true;
}

const KEYS = {
  ArrowDown: () => choose(offer.chosen + 1),
  ArrowUp: () => choose(offer.chosen - 1),
  Enter: accept,
  Tab: accept,
  Escape: close,
};

function onKey(event) {
  if (offer && offer.caret !== offer.box.selectionStart) close();
  // Ctrl+Enter still runs the workflow, and an input method keeps its own keys.
  if (!offer || !(event.key in KEYS) || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  event.stopPropagation();
  KEYS[event.key]();
}

export function offerTheCast() {
  document.body.append(list);
  document.addEventListener("input", ({ target }) => target.matches?.(PROMPT_BOX) && suggest(target), true);
  document.addEventListener("keydown", onKey, true);
  document.addEventListener("focusout", close, true);
}
