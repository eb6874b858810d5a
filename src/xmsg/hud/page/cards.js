// One thread as a card: who, each message with its state, and the chain's passes.

import { readerLink } from "./address.js";
import { board, isOpen } from "./board.js";
import { cancelMail } from "./complaint.js";
import { writeTo } from "./composer.js";
import { h, patternOf, plural, setAttributes, setList, setMarkedText, setRemedy, setText, show } from "./dom.js";
import { markOf, markView } from "./marks.js";
import { receiver, sender } from "./parties.js";
import { respond } from "./redraw.js";
import { localTime } from "./times.js";
import { answerTo, wordsOf } from "./words.js";

const EXCERPT = 1000; // characters, which is more than a card has room for
const BEFORE_A_MATCH = 60; // characters
const BLANK_LINES = /\n\s*\n/g;
const HEADING_MARKS = /^#{2,6} /gm; // a single one may begin a comment in code
const FOLDED = 3; // entries shown until the person asks for the earlier ones
const PURPOSES = { request: "Request", reply: "Reply", fyi: "FYI", notice: "Notice" };
const WAITS = {
  busy: "It goes in when the receiver's turn has ended.",
  waiting: "The receiver is waiting for you, in its own window.",
  unreachable: "The receiver has no way in. `xmsg doctor` says why.",
  parked: "The receiver has exited. It gets this when it is resumed.",
};
// A refusal's own remedy is written for the agent that was refused.
const FOR_THE_PERSON = {
  too_many_passes: "They go on once you let them, under Needs you, or type in either session.",
  stopped: "It can send again once you resume.",
};
const REMEDIES = { failed: "It did not arrive. Send it again.", expired: "It did not arrive. Send it again." };

/** `showsAllWords()` says whether the person wants the words of every thread. */
export function threadView(showsAllWords) {
  const [parties, time, entries, passes] = [h("h3.parties"), timeView(), h("ol.entries"), passesView()];
  const [earlier, toggle] = [h("button.quiet.earlier", { type: "button" }), h("button.quiet", { type: "button" })];
  const read = h("a.chip", {}, "Read");
  const head = h("header", {}, parties, time.element);
  const foot = h("footer", {}, passes.element, earlier, toggle, read);
  let [isUnfolded, hasWords, followed] = [board.sought.length > 0, false, false];
  earlier.onclick = () => {
    isUnfolded = !isUnfolded;
    respond();
  };
  toggle.onclick = () => {
    hasWords = !hasWords;
    respond();
  };

  function update(thread) {
    if (followed !== showsAllWords()) hasWords = followed = showsAllWords();
    const folded = thread.entries.length - FOLDED;
    const shown = thread.entries.slice(isUnfolded ? 0 : -FOLDED).map((entry) => ({ entry, thread, hasWords }));
    setList(parties, thread.parties, (party) => thread.parties.indexOf(party), () => partyView(true));
    time.update(thread.at);
    setList(entries, shown, ({ entry }) => entry.id, entryView);
    passes.update(thread);
    setText(earlier, folded <= 0 ? "" : isUnfolded ? "Fewer" : `${folded} earlier`);
    setText(toggle, thread.entries.every((entry) => entry.error) ? "" : hasWords ? "Hide words" : "Show words");
    const first = thread.entries.find((entry) => !entry.error);
    setAttributes(read, { href: first ? readerLink(first.id, board.sought) : null });
    show(read, first);
    show(foot, !toggle.hidden || !earlier.hidden);
  }
  return { element: h("li.card.thread", {}, head, entries, foot), update };
}

/** A name that lacks room loses the start that it shares with others, and keeps its words in order. */
export function nameView() {
  const [start, rest] = [h("span.start"), h("span.rest")];
  function update(party, sought = []) {
    const parts = board.nameParts(party);
    setMarkedText(start, parts[0], sought);
    setMarkedText(rest, parts[1], sought);
  }
  return { element: h("bdi.name", {}, start, rest), update };
}

export function partyView(marksSearch = false) {
  const [mark, name] = [markView(), nameView()];
  const element = h("span.party", {}, mark.element, name.element);
  function update(party) {
    mark.update(party);
    name.update(party, marksSearch ? board.sought : []);
    setAttributes(element, { title: [party.title, party.address].filter(Boolean).join("\n") });
  }
  return { element, update };
}

export function timeView() {
  const element = h("time");
  function update(at) {
    setText(element, localTime(at));
    setAttributes(element, { datetime: at });
  }
  return { element, update };
}

export function wordsView() {
  const element = h("p.words", { dir: "auto" });
  function update(words, sought = []) {
    if (words?.text) setMarkedText(element, excerpt(words.text, sought), sought);
    else setText(element, words?.excuse ?? "");
    element.classList.toggle("excuse", !words?.text);
  }
  return { element, update };
}

/** The start of a text, or the part with a search's first match. The reader has the whole. */
function excerpt(text, sought = []) {
  const match = sought.length ? text.search(patternOf(sought)) : 0;
  const from = match > BEFORE_A_MATCH ? Math.max(match - BEFORE_A_MATCH, text.lastIndexOf("\n", match) + 1) : 0;
  const part = text.slice(from, from + EXCERPT).replace(BLANK_LINES, "\n").replace(HEADING_MARKS, "");
  return `${from ? "…" : ""}${part}${from + EXCERPT < text.length ? "…" : ""}`;
}

/** It shows beside a question to the person until that is answered, whether it has been read or not. */
export function replyButton() {
  const element = h("button.quiet", { type: "button" }, "Reply");
  function update(message) {
    const isQuestion = message?.to === board.you.address && (message.purpose === "request" || message.asks);
    show(element, isQuestion && !message.outcome && ["queued", "delivered"].includes(message.state));
    element.onclick = () => writeTo({ to: sender(message), answers: message.message_id });
  }
  return { element, update };
}

/** What the reader of a plain answer must know of it. */
export function caveatsOf({ unfinished, still_running: running }) {
  return [
    unfinished && "This answer is unfinished: its model stopped in the middle.",
    running && `This answer is not final: ${running} had not ended, and a reply may follow.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function entryView() {
  const [what, state] = [h("span.what"), h("span.state")];
  const cancel = h("button.quiet", { type: "button" }, "Cancel");
  const [words, answer, reason, remedy] = [wordsView(), wordsView(), h("p.reason"), h("p.remedy")];
  const [reply, caveats] = [replyButton(), h("p.caveats")];
  const line = h("div.line", { tabIndex: -1 }, what, reply.element, cancel, state);
  const element = h("li.entry.tinted", {}, line, words.element, reason, remedy, answer.element, caveats);
  answer.element.classList.add("answer");

  function update({ entry, thread, hasWords }) {
    const from = thread.parties.find((party) => party.address === entry.from) ?? board.party(entry.from);
    const said = entry.error ? ofRefusal(entry) : describe(entry);
    element.style.setProperty("--hue", markOf(from).hue);
    setText(what, `${said.what} from ${board.name(from).replace(/^You$/, "you")}`);
    setText(state, said.state);
    (entry.error ? setText : setRemedy)(reason, said.reason); // a refusal may quote titles
    // Several that wait for the same reason say it once.
    setRemedy(remedy, entry.state === "queued" && entry !== thread.entries.findLast(isOpen) ? "" : said.remedy);
    words.update(hasWords && !entry.error ? wordsOf(entry.id) : null, board.sought);
    answer.update(hasWords && entry.plain_answer ? answerTo(entry.id) : null, board.sought);
    setText(caveats, caveatsOf(entry));
    reply.update(board.isUnread(entry) ? null : entry); // an unread one has its card under Needs you
    const facts = { "data-state": entry.state ?? "refused", "data-outcome": entry.outcome ?? null };
    setAttributes(element, { "data-id": entry.id, ...facts });
    show(cancel, isOpen(entry) && entry.to !== board.you.address);
    cancel.onclick = () => {
      line.focus(); // the button is about to go
      cancelMail([entry.id], board.name(receiver(entry)));
    };
  }
  return { element, update };
}

export function describe(message) {
  const wait = message.state === "queued" && !message.quiet && WAITS[board.party(message.to).status];
  const purpose = message.asks ? "Question" : message.quiet ? "Note" : (PURPOSES[message.purpose] ?? message.purpose);
  const answered = message.plain_answer ? "The receiver answered in its own session." : "";
  return {
    what: message.urgent ? `Urgent ${purpose.replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase())}` : purpose,
    state: stateOf(message),
    reason: message.outcome === "answered" ? "" : (message.reason ?? ""),
    remedy: wait || (REMEDIES[message.state] ?? answered),
  };
}

function stateOf(message) {
  const { state, outcome, confirmed, to_harness: harness } = message;
  if (board.isUnread(message)) return "unread";
  if (outcome && !["answered", "undelivered", "unknown"].includes(outcome)) {
    return `no answer: ${outcome.replace("_", " ")}`;
  }
  return state === "delivered" && harness && !confirmed ? "delivered, unconfirmed" : state;
}

function ofRefusal({ error, detail, remedy, times }) {
  return {
    what: times > 1 ? `${times} sends` : "Send",
    state: `refused: ${error}`,
    reason: detail,
    remedy: (board.isPerson && FOR_THE_PERSON[error]) || `The sender was told: ${remedy}`,
  };
}

function passesView() {
  const [bar, label] = [h("span.bar"), h("span")];
  const element = h("span.passes", { title: "Passes in this chain since the person last typed" }, bar, label);
  function update({ chain }) {
    const [limit, passes] = [board.switches.passes, board.passes.get(chain) ?? 0];
    show(element, chain);
    show(bar, limit);
    setText(label, limit && passes <= limit ? `${passes} of ${plural(limit, "pass")}` : plural(passes, "pass"));
    setAttributes(element, { "data-level": !limit || passes < 0.7 * limit ? null : passes < limit ? "near" : "full" });
    bar.style.setProperty("--steps", limit > 12 ? 1 : limit);
    bar.style.setProperty("--share", limit && Math.min(1, passes / limit));
  }
  return { element, update };
}
