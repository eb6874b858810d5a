// One thread as a card: who, each message with its state, and the chain's passes.

import { board, isOpen } from "./board.js";
import { attempt } from "./complaint.js";
import { h, plural, setAttributes, setList, setRemedy, setText, show } from "./dom.js";
import { markOf, markView } from "./marks.js";
import { respond } from "./redraw.js";
import { answerTo, wordsOf } from "./words.js";

const FOLDED = 3; // entries shown until the person asks for the earlier ones
const PURPOSES = { request: "Request", reply: "Reply", fyi: "FYI", notice: "Notice" };
const WAITS = {
  busy: "It goes in when the receiver's turn has ended.",
  waiting: "The receiver is waiting for you, in its own window.",
  unreachable: "The receiver has no way in. `xmsg doctor` says why.",
  parked: "The receiver has exited. It gets this when it is resumed.",
};
// A refusal's own remedy is written for the agent that was refused.
const AT_THE_LIMIT = "They go on once you let them, under Needs you, or type in either session.";
const REMEDIES = { failed: "It did not arrive. Send it again.", expired: "It did not arrive. Send it again." };

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** `showsAllWords()` says whether the person wants the words of every thread. */
export function threadView(showsAllWords) {
  const [parties, time, entries, passes] = [h("h3.parties"), timeView(), h("ol.entries"), passesView()];
  const [earlier, toggle] = [h("button.quiet.earlier", { type: "button" }), h("button.quiet", { type: "button" })];
  const [head, foot] = [h("header", {}, parties, time.element), h("footer", {}, passes.element, earlier, toggle)];
  let [isUnfolded, hasWords, followed] = [false, false, false];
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
    setList(parties, thread.parties, (party) => thread.parties.indexOf(party), partyView);
    time.update(thread.at);
    setList(entries, shown, ({ entry }) => entry.id, entryView);
    passes.update(thread);
    setText(earlier, folded <= 0 ? "" : isUnfolded ? "Fewer" : `${folded} earlier`);
    setText(toggle, thread.entries.every((entry) => entry.error) ? "" : hasWords ? "Hide words" : "Show words");
    show(foot, !toggle.hidden || !earlier.hidden);
  }
  return { element: h("li.card.thread", {}, head, entries, foot), update };
}

export function partyView() {
  const [mark, name] = [markView(), h("bdi")];
  const element = h("span.party", {}, mark.element, name);
  function update(party) {
    mark.update(party);
    setText(name, board.name(party));
    setAttributes(element, { title: [party.title, party.address].filter(Boolean).join("\n") });
  }
  return { element, update };
}

export function timeView() {
  const element = h("time");
  function update(at) {
    const date = new Date(at);
    setText(element, (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date));
    setAttributes(element, { datetime: at });
  }
  return { element, update };
}

export function wordsView() {
  const element = h("p.words", { dir: "auto" });
  function update(words) {
    setText(element, words?.text ?? words?.excuse ?? "");
    element.classList.toggle("excuse", !words?.text);
  }
  return { element, update };
}

function entryView() {
  const [what, state] = [h("span.what"), h("span.state")];
  const cancel = h("button.quiet", { type: "button" }, "Cancel");
  const [words, answer, reason, remedy] = [wordsView(), wordsView(), h("p.reason"), h("p.remedy")];
  const line = h("div.line", { tabIndex: -1 }, what, cancel, state);
  const element = h("li.entry.tinted", {}, line, words.element, reason, remedy, answer.element);
  answer.element.classList.add("answer");

  function update({ entry, thread, hasWords }) {
    const from = thread.parties.find((party) => party.address === entry.from) ?? board.party(entry.from);
    const said = entry.error ? ofRefusal(entry) : ofMessage(entry);
    element.style.setProperty("--hue", markOf(from).hue);
    setText(what, `${said.what} from ${board.name(from).replace(/^You$/, "you")}`);
    setText(state, said.state);
    (entry.error ? setText : setRemedy)(reason, said.reason); // a refusal may quote titles
    // Several that wait for the same reason say it once.
    setRemedy(remedy, entry.state === "queued" && entry !== thread.entries.findLast(isOpen) ? "" : said.remedy);
    words.update(hasWords && !entry.error ? wordsOf(entry.id) : null);
    answer.update(hasWords && entry.plain_answer ? answerTo(entry.id) : null);
    const facts = { "data-state": entry.state ?? "refused", "data-outcome": entry.outcome ?? null };
    setAttributes(element, { "data-id": entry.id, ...facts });
    show(cancel, isOpen(entry) && entry.to !== board.you.address);
    cancel.onclick = () => {
      line.focus(); // the button is about to go
      attempt("cancel", { message_id: entry.id });
    };
  }
  return { element, update };
}

function ofMessage(message) {
  const wait = message.state === "queued" && WAITS[board.party(message.to).status];
  const purpose = message.asks ? "Question" : (PURPOSES[message.purpose] ?? message.purpose);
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
    remedy: error === "too_many_passes" && board.isPerson ? AT_THE_LIMIT : remedy,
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
