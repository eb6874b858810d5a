// Nothing moves under the pointer. The lists ask here whether to keep their order, and whatever else changes is made
// up for by scrolling.

import { byId } from "./dom.js";
import { respond } from "./redraw.js";

const AFTER_A_TAP = 1000; // milliseconds for which a finger counts as still there

const scroll = byId("scroll");
let pointed = null; // the element under the pointer
let leaving = null;
let made = { scrolled: 0, above: 0, below: 0 }; // pixels, to be given back when the pointer has left

export function setUpStillness() {
  document.addEventListener("pointerover", ({ target }) => point(target));
  document.addEventListener("pointerout", ({ relatedTarget, pointerType }) => {
    if (!relatedTarget) leaving = setTimeout(point, pointerType === "touch" ? AFTER_A_TAP : 0, null);
  });
  // The second click of a double click would repeat the step, or land on whatever has taken the button's place.
  byId("side").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
}

/** `selector` names a part of the page. */
export const isPointedAt = (selector) => Boolean(pointed?.areas.includes(selector));

export function drawKeepingStill(draw) {
  const anchors = isPointedAt("#scroll") ? pointed.anchors.filter(isDrawn) : [];
  const tops = anchors.map(topOf);
  draw();
  const kept = anchors.findIndex(isDrawn);
  if (kept < 0) return;
  const drift = () => Math.round(topOf(anchors[kept]) - tops[kept]);
  const [needed, before] = [drift(), scroll.scrollTop];
  if (!needed) return;
  const wanted = before + needed;
  if (wanted < 0) made.above -= wanted;
  else if (wanted > scroll.scrollHeight - scroll.clientHeight) made.below = wanted + scroll.clientHeight;
  makeRoom();
  scroll.scrollTop += drift();
  made.scrolled += scroll.scrollTop - before;
}

const isDrawn = (element) => element.isConnected && element.checkVisibility();
const topOf = (element) => element.getBoundingClientRect().top;

function point(target) {
  clearTimeout(leaving);
  const before = pointed?.areas.join();
  pointed = target && {
    areas: ["#scroll", "#needs", "#threads", ".session"].filter((selector) => target.closest(selector)),
    anchors: ["button, a", ".entry", ".card"].map((selector) => target.closest(selector)).filter(Boolean),
  };
  if (pointed?.areas.join() === before) return;
  if (!isPointedAt("#scroll")) {
    scroll.scrollTop -= made.scrolled;
    made = { scrolled: 0, above: 0, below: 0 };
    makeRoom();
  }
  respond();
}

function makeRoom() {
  scroll.style.setProperty("--above", `${made.above}px`);
  scroll.style.setProperty("--below", `${made.below}px`);
}
