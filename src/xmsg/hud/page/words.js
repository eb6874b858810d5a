// The words of messages. Events never hold them, so each is asked for when it is first shown.

import { call } from "./connection.js";
import { redraw } from "./redraw.js";

const AT_ONCE = 2; // a browser makes six requests at a time, and Stop must never wait for one
const MOST_KEPT = 1000;
export const UNREADABLE = "xmsg keeps no copy, and the receiver's record cannot be read now.";

const known = new Map();
const wanted = [];
let running = 0;
let failuresForgotten = 0; // how often, so that a call which began before the last time is made again

/** Each returns `{ text, record }`, or `{ excuse }` while there is no text to show. */
export const wordsOf = (id) => lookUp(id, "text");
export const answerTo = (id) => lookUp(id, "answer");

/** For when a record may have become readable. */
export function forgetFailures() {
  failuresForgotten += 1;
  for (const [key, words] of known) if (words.hasFailed) known.delete(key);
}

function lookUp(id, field) {
  const key = `${field} ${id}`;
  if (!known.has(key)) {
    known.set(key, { excuse: "…" });
    if (known.size > MOST_KEPT) known.delete(known.keys().next().value);
    wanted.push({ key, id, field });
    if (running < AT_ONCE) queueMicrotask(work);
  }
  return known.get(key);
}

async function work() {
  if (running >= AT_ONCE) return;
  running += 1;
  while (wanted.length) {
    const { key, id, field } = wanted.shift();
    const asked = failuresForgotten;
    const record = known.has(key) ? await call("show", { message_id: id }) : null;
    const text = record && record[field];
    if (!text && asked !== failuresForgotten) known.delete(key);
    redraw();
    if (!known.has(key)) continue;
    const excuse = text === null ? UNREADABLE : "Not available.";
    known.set(key, text ? { text, record } : { excuse, hasFailed: true });
  }
  running -= 1;
}
