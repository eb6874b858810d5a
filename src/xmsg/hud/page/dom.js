// Building and updating elements. Text only ever becomes a text node.

import { withLocalTimes } from "./times.js";

// All control characters but tab and line ends, Unicode's own line breaks, and what reorders a line.
const CONTROL = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|\r(?!\n)/g;
const CONTROL_PICTURES = 0x2400;

const texts = new WeakMap();
const marks = new WeakMap();
const lists = new WeakMap();

export const byId = (id) => document.getElementById(id);
export const fieldById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** h("button.quiet", { onclick }, child, …) */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.classList.add(...classes);
  element.append(...children);
  return element;
}

export function visible(text) {
  return text.replace(CONTROL, (character) => {
    const code = character.charCodeAt(0);
    if (code < 0x20) return String.fromCharCode(CONTROL_PICTURES + code);
    return code < 0x100 ? `\\x${code.toString(16)}` : `\\u${code.toString(16)}`;
  });
}

/** Leaves unchanged text alone, and with it the person's selection. Hides an element that has nothing to say. */
export function setText(element, text, toNodes = (whole) => [whole]) {
  if (texts.get(element) === text) return;
  texts.set(element, text);
  element.replaceChildren(...toNodes(visible(text)));
  element.hidden = !text;
}

/** Matches any of these words, in any case. */
export function patternOf(sought) {
  return new RegExp(`(${sought.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|")})`, "iu");
}

/** The text, with each of the `sought` words in a mark. */
export function marked(text, sought) {
  if (!sought.length) return text;
  const fragment = document.createDocumentFragment();
  text.split(patternOf(sought)).forEach((part, at) => fragment.append(at % 2 ? h("mark", {}, part) : part));
  return fragment;
}

export function setMarkedText(element, text, sought) {
  if (marks.get(element) !== sought.join(" ")) texts.delete(element);
  marks.set(element, sought.join(" "));
  setText(element, text, (whole) => [marked(whole, sought)]);
}

/** For xmsg's own remedies, which put commands between backticks. Never for a title or a message. */
export function setRemedy(element, text) {
  const withCode = (whole) => whole.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
  setText(element, withLocalTimes(text), withCode);
}

/** Null removes an attribute. */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    const wanted = value === null ? null : visible(String(value));
    if (element.getAttribute(name) === wanted) continue;
    if (wanted === null) element.removeAttribute(name);
    else element.setAttribute(name, wanted);
  }
}

export function show(element, isShown) {
  element.toggleAttribute("hidden", !isShown);
}

/** Gives `parent` one child for each item. `make()` returns a view, `{ element, update(item) }`, kept by its key. */
export function setList(parent, items, keyOf, make) {
  const before = lists.get(parent) ?? new Map();
  const views = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? make()]));
  lists.set(parent, views);
  for (const [key, view] of before) if (!views.has(key)) view.element.remove();
  let next = parent.firstElementChild;
  for (const item of items) {
    const { element, update } = views.get(keyOf(item));
    update(item);
    // Moving an element takes the focus from it, so the others move round that one.
    if (element === next || element.contains(document.activeElement)) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
