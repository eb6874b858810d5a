// The marks of harnesses. They are plain shapes of our own, not anyone's logo.

import { h } from "./dom.js";
import { localPart } from "./parties.js";

const SVG = "http://www.w3.org/2000/svg";

const MARKS = {
  claude: { hue: 50, path: "M3.5 19 10 6l4 8 2-3.5 4.5 8.5z" },
  codex: { hue: 175, path: "m12 3 9 9-9 9-9-9zm0 5.5 3.5 3.5-3.5 3.5L8.5 12z" },
  dsh: { hue: 245, path: "M3 9c3-4 6-4 9 0s6 4 9 0M3 15.5c3-4 6-4 9 0s6 4 9 0" },
  antigravity: { hue: 310, path: "M12 3.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M8.5 16.5h7M4.5 20.5h15" },
  terminal: { hue: 135, path: "m5 6.5 6 5.5-6 5.5M13.5 17.5H19" },
};
const PERSON = { hue: 272, path: "M12 4a3.8 3.8 0 1 0 0 7.6A3.8 3.8 0 0 0 12 4M5 20c0-7 14-7 14 0" };
const MAILBOX = { hue: 90, path: "M4 13.5 6.5 5h11l2.5 8.5V19H4zh4.5l1 2.5h5l1-2.5H20" };
const OTHER = "M12 4.5 19.5 10l-3 9.5h-9l-3-9.5z";

export function svg(viewBox, ...paths) {
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("viewBox", viewBox);
  picture.setAttribute("aria-hidden", "true");
  for (const path of paths) picture.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", path);
  return picture;
}

export function markOf({ address, harness }) {
  if (!harness) return localPart(address) === "user" ? PERSON : MAILBOX;
  if (Object.hasOwn(MARKS, harness)) return MARKS[harness];
  return { path: OTHER, hue: [...harness].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0) };
}

export function markView() {
  const element = h("span.mark.tinted");
  let shown = {};
  function update(party) {
    const mark = markOf(party);
    if (mark.path !== shown.path) element.replaceChildren(svg("0 0 24 24", mark.path));
    if (mark.hue !== shown.hue) element.style.setProperty("--hue", mark.hue);
    shown = mark;
  }
  return { element, update };
}
