// The words of messages. Events never hold them, so each is asked for when it is first shown.

import { call } from "./connection.js";
import { redraw } from "./redraw.js";

const AT_ONCE = 2; // a browser makes six requests at a time, and Stop must never wait for one
const MOST_KEPT = 1000;

const known = new Map();
const wanted = [];
let running = 0;

/** Each returns `{ text }`, or `{ excuse }` while there is no text to show. */
export const wordsOf = (id) => lookUp(`show ${id}`, async () => (await call("show", { message_id: id })).text);

export const answerTo = (id) =>
  lookUp(`answer ${id}`, async () => (await call("replies", { message_id: id })).replies?.at(-1)?.text);

export function forgetFailures() {
  for (const [key, words] of known) if (words.hasFailed) known.delete(key);
}

function lookUp(key, fetchText) {
  if (!known.has(key)) {
    known.set(key, { excuse: "…" });
    if (known.size > MOST_KEPT) known.delete(known.keys().next().value);
    wanted.push({ key, fetchText });
    if (running < AT_ONCE) queueMicrotask(work);
  }
  return known.get(key);
}

async function work() {
  if (running >= AT_ONCE) return;
  running += 1;
  while (wanted.length) {
    const { key, fetchText } = wanted.shift();
    const text = known.has(key) ? await fetchText() : null;
    if (!known.has(key)) continue;
    const excuse = text === null ? "xmsg has erased its copy, and the receiver's record has none." : "Not available.";
    known.set(key, text ? { text } : { excuse, hasFailed: true });
    redraw();
  }
  running -= 1;
}
