// An agent's Markdown as elements. `xmsg hud` parses it, and only the tags that are named here are ever made.

import { h, marked, visible } from "./dom.js";

const PLAIN = new Set("p blockquote ul li hr br em strong s code thead tbody tr th td".split(" "));
const HEADINGS = { h1: "h3", h2: "h4", h3: "h5", h4: "h6", h5: "h6", h6: "h6" }; // below the page's own
const COPIED = 1500; // milliseconds for which a button says so

/** `sought` are the words to mark. */
export function rendered(nodes, sought) {
  const fragment = document.createDocumentFragment();
  for (const node of nodes) {
    fragment.append(typeof node === "string" ? marked(visible(node), sought) : elementOf(node, sought));
  }
  return fragment;
}

function elementOf({ tag, children, href, start }, sought) {
  const content = rendered(children, sought);
  switch (tag) {
    case "pre":
      return h("div.code", {}, h("pre", { tabIndex: 0 }, content), copyButton("Copy", () => children[0]));
    case "a":
      return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, content);
    case "ol":
      return h("ol", { start: start ?? 1 }, content);
    case "table":
      return h("div.table", {}, h("table", {}, content));
    default:
      return h(PLAIN.has(tag) ? tag : (HEADINGS[tag] ?? "span"), {}, content);
  }
}

/** It copies what is shown: a control character stays spelt out, and the last line end, which would run it, is left. */
export function copyButton(label, textOf) {
  const button = h("button.quiet.copy", { type: "button" }, label);
  button.onclick = async () => {
    const writing = navigator.clipboard.writeText(visible(textOf()).replace(/\n$/, ""));
    button.textContent = await writing.then(
      () => "Copied",
      () => "Not copied",
    );
    setTimeout(() => (button.textContent = label), COPIED);
  };
  return button;
}
