// Draws one flight. Only transforms and opacity are animated, which the browser does without layout or script.

import { board } from "./board.js";
import { byId, h, setAttributes, setText } from "./dom.js";
import { markOf, svg } from "./marks.js";
import { markAt, placeOf } from "./stage.js";

const FLIGHT = 1300; // milliseconds
const FALL = 2000;
const NOTE = 6000;
const GLIDE = "cubic-bezier(.35, .1, .45, 1)";
const STEPS = 20; // keyframes along a path
const DROP = 70; // pixels that a refused plane falls
const NOTE_WIDTH = 260;
const MOST_NOTES = 3;
const QUIET_SKY = 3; // with more planes than this, none leaves a trail

const PLANE = ["M30 16 3 5l6 11z", "M30 16 3 27l6-11z", "M30 16 8 13.5v5z"];
const CLOSED = ["M4 8h24v17H4z", "m4 8 12 10L28 8"];
const OPENED = ["M4 13 16 3l12 10v15H4z", "m4 13 12 9 12-9"];

const sky = byId("sky");
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/** Returns `{ landed, setCount }`. `crowd` is how many are in the air. */
export function launch(flight, crowd) {
  const element = h("div.flight.tinted");
  setAttributes(element, { "data-kind": flight.kind, "data-from": flight.from, "data-to": flight.to ?? null });
  element.style.setProperty("--hue", markOf(board.party(flight.from)).hue);
  const path = arc(placeOf(flight.from), placeOf(flight.to));
  const setCount = (count) => {
    for (const label of element.querySelectorAll(".count")) setText(label, count > 1 ? String(count) : "");
  };
  sky.append(element);
  const animation = (reducedMotion.matches ? envelopes : plane)(element, path, flight, crowd);
  setCount(flight.count);
  if (flight.refusal) note(flight.refusal, path(0.5));
  const landed = animation.finished.finally(() => {
    element.remove();
    if (!flight.refusal && !reducedMotion.matches && crowd <= QUIET_SKY) nudge(markAt(flight.to));
  });
  return { landed, setCount };
}

function plane(element, path, { refusal }, crowd) {
  const poses = refusal ? [...glide(path, 0.5), ...tumble(path(0.5))] : glide(path, 1);
  const timing = { duration: refusal ? FALL : FLIGHT, easing: refusal ? "linear" : GLIDE };
  const body = sprite("plane", PLANE);
  if (crowd <= QUIET_SKY && !refusal) element.append(...poses.slice(2, -2).map((pose, index) => dot(pose, index + 2)));
  element.append(body);
  body.firstChild.animate({ transform: poses.map(({ angle }) => `rotate(${angle}rad)`) }, timing);
  const isEnd = (index) => index === 0 || index === poses.length - 1;
  return body.animate(
    { transform: poses.map(translate), opacity: poses.map((_, index) => Number(!isEnd(index))) },
    timing,
  );
}

function envelopes(element, path, { refusal }) {
  const fade = (name, shape, place, delay) => {
    const envelope = element.appendChild(sprite(`envelope.${name}`, shape));
    envelope.style.transform = translate(place);
    return envelope.animate({ opacity: [0, 1, 1, 1, 0] }, { duration: FLIGHT, delay });
  };
  const closed = fade("closed", CLOSED, path(0), 0);
  return refusal ? closed : fade("open", OPENED, path(1), FLIGHT);
}

function note({ error, detail }, { x, y }) {
  const [code, words] = [h("strong"), h("span")];
  const element = h("p.note", {}, code, words);
  setText(code, `Refused: ${error}`);
  setText(words, detail);
  const left = Math.max(8, Math.min(innerWidth - NOTE_WIDTH - 8, x - NOTE_WIDTH / 2));
  element.style.transform = translate({ x: left, y: Math.min(y + DROP + 12, innerHeight - 120) });
  [...sky.querySelectorAll(".note")].at(-MOST_NOTES)?.remove();
  sky.append(element);
  const timing = { duration: NOTE, delay: reducedMotion.matches ? 0 : FALL / 2 };
  element.animate({ opacity: [0, 1, 1, 0], offset: [0, 0.05, 0.9, 1] }, timing).onfinish = () => element.remove();
}

/** A curve from `start` to `end`, as a function from 0…1 to a pose. The way back bows to the other side. */
function arc(start, end) {
  const [dx, dy] = [end.x - start.x, end.y - start.y];
  const length = Math.hypot(dx, dy) || 1;
  const bow = Math.min(150, 50 + length / 4) / length;
  const within = (value, size) => Math.max(0, Math.min(size, value));
  const bend = {
    x: within(start.x + dx / 2 + dy * bow, innerWidth),
    y: within(start.y + dy / 2 - dx * bow, innerHeight),
  };
  const at = (axis, t) => (1 - t) ** 2 * start[axis] + 2 * t * (1 - t) * bend[axis] + t ** 2 * end[axis];
  const heading = (axis, t) => (1 - t) * (bend[axis] - start[axis]) + t * (end[axis] - bend[axis]);
  const straight = Math.atan2(dy, dx);
  return (t) => {
    const angle = nearest(Math.atan2(heading("y", t), heading("x", t)), straight);
    return { x: at("x", t), y: at("y", t), angle };
  };
}

/** The same direction as `angle`, by the least turn from `other`, so that a plane never spins. */
const nearest = (angle, other) => angle + 2 * Math.PI * Math.round((other - angle) / (2 * Math.PI));
const steps = () => Array.from({ length: STEPS + 1 }, (_, index) => index / STEPS);
const glide = (path, until) => steps().map((t) => path(t * until));
const translate = ({ x, y }) => `translate(${x}px, ${y}px)`;

function tumble({ x, y, angle }) {
  const down = nearest(Math.PI / 2, angle);
  return steps().map((t) => ({
    x: x + Math.cos(angle) * 20 * Math.sin(t * Math.PI),
    y: y + DROP * t ** 2,
    angle: angle + (down - angle) * Math.min(1, 2 * t) + 0.4 * t * Math.sin(t * 10),
  }));
}

function sprite(classes, shape) {
  return h(`div.sprite.${classes}`, {}, h("div", {}, svg("0 0 32 32", ...shape)), h("span.count"));
}

function dot(pose, index) {
  const element = h("span.dot");
  element.style.transform = translate(pose);
  const shows = (index + 1) / STEPS;
  const timing = { duration: FLIGHT, easing: GLIDE };
  element.animate({ opacity: [0, 0, 0.8, 0], offset: [0, shows - 0.01, shows, Math.min(1, shows + 0.6)] }, timing);
  return element;
}

function nudge(mark) {
  mark?.animate({ transform: ["none", "scale(1.12)", "none"] }, { duration: 350, easing: "ease-out" });
}
