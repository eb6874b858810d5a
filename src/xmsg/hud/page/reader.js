// One exchange, whole and with room. It takes the stage's place, and only ever grows at its end.

import { readerAddress } from "./address.js";
import { board } from "./board.js";
import { caveatsOf, describe, partyView, replyButton, timeView } from "./cards.js";
import { call, outlineOf } from "./connection.js";
import { byId, fieldById, h, setAttributes, setList, setRemedy, setText, show } from "./dom.js";
import { copyButton, rendered } from "./markdown.js";
import { receiver, sender } from "./parties.js";
import { respond } from "./redraw.js";
import { UNREADABLE } from "./words.js";

const PAGE = 200; // messages asked for at once

const [reader, letters, sheet] = ["reader", "letters", "sheet"].map(byId);
const asWritten = fieldById("as-written");
let open = null; // the exchange on show
let opener = null; // what had the focus before

export function setUpReader() {
  addEventListener("hashchange", followAddress);
  byId("close-reader").onclick = close;
  asWritten.onchange = respond;
  reader.onkeydown = (event) => {
    if (event.key === "Escape") close();
  };
  followAddress();
}

/** Loads the exchange again if these events may have changed it. */
export function updateReader(events) {
  if (open && events.some(({ event, message }) => event === "snapshot" || (message && belongs(message)))) load(open);
}

export function drawReader() {
  const messages = board.you ? (open?.messages ?? []) : [];
  const parties = messages.length ? [sender(messages[0]), receiver(messages[0])] : [];
  setList(byId("reader-parties"), parties, (party) => parties.indexOf(party), partyView);
  setList(letters, messages.flatMap(lettersOf), (letter) => letter.key, letterView);
  setText(byId("reader-fault"), open?.fault || (messages.length ? "" : "Loading…"));
  if (!messages.length || open.isPlaced) return;
  open.isPlaced = true;
  const match = letters.querySelector("mark");
  if (match) match.scrollIntoView({ block: "center" });
  else if (open.id !== messages[0].message_id) letters.querySelector(".opened")?.scrollIntoView();
}

function close() {
  location.hash = "";
}

function followAddress() {
  const { id, sought } = readerAddress();
  if (!reader.contains(document.activeElement)) opener = document.activeElement;
  open = id && { id, sought, messages: [], outlines: new Map(), fault: "" };
  show(reader, open);
  drawReader();
  (open ? sheet : opener)?.focus({ preventScroll: true });
  if (open) load(open);
}

function belongs(message) {
  const related = [message.message_id, message.reply_to, message.about];
  const isRelated = (known) => related.includes(known.message_id) || (known.chain && known.chain === message.chain);
  return related.includes(open.id) || open.messages.some(isRelated);
}

/** Nothing is drawn until all is there, so that no text arrives above what is being read. */
async function load(exchange) {
  exchange.isStale = true;
  if (exchange.isLoading) return;
  exchange.isLoading = true;
  while (exchange.isStale && exchange === open) {
    exchange.isStale = false;
    try {
      const messages = await fetchMessages(exchange);
      for (const text of messages.flatMap((message) => [message.text, message.answer])) {
        if (text && !exchange.outlines.has(text)) exchange.outlines.set(text, await outlineOf(text));
      }
      Object.assign(exchange, { messages, fault: "" });
    } catch (error) {
      exchange.fault = error.message;
    }
    respond();
  }
  exchange.isLoading = false;
}

async function fetchMessages({ id, messages: before }) {
  const messages = [];
  let older = null;
  do {
    const page = await call("log", { thread: id, text: true, limit: PAGE, before: older });
    if (page.status !== "ok") throw new Error(page.detail);
    messages.unshift(...page.messages);
    older = page.older;
  } while (older);
  if (!messages.length) throw new Error("This exchange is not yours to read.");
  // Words that have been read stay, even if their record has gone since.
  const known = new Map(before.map((message) => [message.message_id, message]));
  for (const message of messages) {
    message.text ??= known.get(message.message_id)?.text;
    message.answer ??= known.get(message.message_id)?.answer;
  }
  return messages.filter((message) => message.purpose !== "notice" || message.message_id === id);
}

/** A plain answer is no message, but reads as one. */
function lettersOf(message) {
  const { message_id: key, text, answer } = message;
  const own = { key, message, text, from: sender(message), at: message.sent_at, ...describe(message) };
  if (!message.plain_answer) return [own];
  const facts = { what: "Answer", state: "", reason: caveatsOf(message), at: message.updated_at, isAnswer: true };
  return [own, { key: `answer ${key}`, message, text: answer, from: receiver(message), ...facts }];
}

function letterView() {
  let shown = {};
  const [party, time, reply] = [partyView(), timeView(), replyButton()];
  const [what, reason, body] = [h("span.what"), h("p.reason"), h("div.prose", { dir: "auto" })];
  const copy = copyButton("Copy all", () => shown.text);
  const head = h("header", {}, party.element, what, reply.element, copy, time.element);
  const element = h("li.letter", {}, head, reason, body);

  function update(letter) {
    const { message, text } = letter;
    party.update(letter.from);
    time.update(letter.at);
    reply.update(letter.isAnswer ? null : message);
    setText(what, [letter.what, letter.state].filter(Boolean).join(" · "));
    setRemedy(reason, letter.reason);
    setAttributes(element, { "data-key": letter.key });
    element.classList.toggle("opened", letter.key === open.id);
    show(copy, text);
    const outline = asWritten.checked ? null : open.outlines.get(text);
    if (body.hasChildNodes() && shown.text === text && shown.outline === outline) return;
    shown = { text, outline };
    body.classList.toggle("as-written", !outline);
    body.classList.toggle("excuse", !text);
    body.replaceChildren(rendered(outline ?? [text || UNREADABLE], open.sought));
  }
  return { element, update };
}
