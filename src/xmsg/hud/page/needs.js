// What waits for the person, each with its reason and its next steps. The daemon keeps the list.

import { readerLink } from "./address.js";
import { board } from "./board.js";
import { caveatsOf, partyView, timeView, wordsView } from "./cards.js";
import { attempt, cancelMail } from "./complaint.js";
import { writeTo } from "./composer.js";
import { call } from "./connection.js";
import { byId, h, plural, setAttributes, setList, setRemedy, setText, show } from "./dom.js";
import { isConsultant } from "./parties.js";
import { redraw, respond } from "./redraw.js";
import { isPointedAt } from "./stillness.js";
import { answerTo, wordsOf } from "./words.js";

const MOST_SHOWN = 200;
const WORDS = { mail: wordsOf, permission: wordsOf, stranded: wordsOf, answer: answerTo };
const BUTTONS = {
  reply: { label: "Reply", isMain: true, press: reply },
  allow: { label: "Let them go on", isMain: true, press: ({ address }) => act("allow", { target: address }) },
  allow_pair: { label: "Let them talk", isMain: true, press: allowPair },
  reopen: { label: "Resume it", isMain: true, press: reopen },
  peek: { label: "See what it waits for", isMain: true, press: peek },
  read: { label: "Mark read", press: ({ message_ids }) => act("dismiss", { message_ids }) },
  cancel: { label: "Cancel its mail", press: (need) => cancelMail(need.message_ids, board.name(need)) },
  close: { label: "Close it", press: close },
};

const peeks = new Map(); // by need: what its session showed when the person looked
let listed = []; // the needs as last drawn
let asked = 0;

export function setUpNeeds() {
  // By id, so that what has come since the last drawing stays unread.
  byId("read").onclick = () => act("dismiss", { message_ids: notes().flatMap((need) => need.message_ids) });
}

/** Also in a tab that is hidden, and so not drawn. */
export async function loadNeeds() {
  const number = ++asked;
  const { needs } = board.isPerson ? await call("needs") : { needs: [] };
  if (!needs || number !== asked) return;
  const count = needs.length;
  if (count > board.needs.length) setText(byId("announcer"), `Needs you: ${count}.`);
  document.title = `${count ? `(${count}) ` : ""}xmsg${board.isDemo ? " demo" : ""}`;
  board.needs = needs;
  redraw();
}

export function drawNeeds() {
  const needs = board.needs.filter((need) => need.kind !== "stopped"); // that has the banner
  const wanted = inOrder(needs).slice(0, MOST_SHOWN);
  listed = isPointedAt("#needs") ? inTheirPlaces(wanted) : wanted;
  for (const id of peeks.keys()) if (!listed.some((need) => need.id === id)) peeks.delete(id);
  setText(byId("wanted"), needs.length ? `${needs.length} for you` : "");
  show(byId("needs"), listed.length);
  show(byId("read"), notes().length > 1);
  setList(byId("need-list"), listed, (need) => need.id, needView);
}

const isUnread = (need) => need.steps.some((step) => step.action === "read");
/** What needs only reading. A question, or a task that was cut off, goes only by its own card. */
const notes = () => board.needs.filter((need) => isUnread(need) && !need.asks && !stepsOf(need).includes("reopen"));

/** What holds agents up, then questions with the oldest first, then the rest with the newest first. */
function inOrder(needs) {
  const kinds = Object.groupBy(needs, (need) => (need.asks ? "questions" : isUnread(need) ? "unread" : "blocks"));
  const { blocks = [], questions = [], unread = [] } = kinds;
  return [...blocks, ...questions.toReversed(), ...unread];
}

/** One that has gone leaves its card behind, and new ones come last. */
function inTheirPlaces(needs) {
  const places = new Map(listed.map((need) => [need.id, { ...need, isDone: true }]));
  for (const need of needs) places.set(need.id, need);
  return [...places.values()];
}

function stepsOf({ kind, address, steps }) {
  const actions = steps.map((step) => step.action).filter((action) => action in BUTTONS);
  if (kind === "waiting" && !actions.includes("peek")) return ["peek", ...actions];
  // Mail for a session that has died would only wait.
  const isDead = kind === "unanswered" && board.party(address).status === "parked" && !isConsultant(address);
  return isDead ? actions.filter((action) => action !== "reply") : actions;
}

function act(action, fields) {
  byId("exchanges-heading").focus({ preventScroll: true }); // the button that was pressed is about to go
  return attempt(action, fields);
}

function reply({ kind, address, harness, title, message_ids: [id] }) {
  writeTo({ to: { address, harness, title }, [kind === "mail" ? "answers" : "follows"]: id });
}

function allowPair({ message_ids: [id] }) {
  return act("allow_pair", { message_id: id });
}

function reopen({ message_ids: [id] }) {
  return act("start", { resume: id });
}

async function peek({ id, address }) {
  const seen = await attempt("peek", { target: address });
  if (seen) peeks.set(id, seen.pending ?? seen.screen ?? "xmsg cannot see its dialog. Look in its own window.");
  respond();
}

function close(need) {
  const count = board.party(need.address).queued || need.message_ids.length;
  const loss = count ? ` Its work on ${plural(count, "waiting message")} is given up.` : "";
  if (confirm(`Close ${board.name(need)}?${loss} It can be resumed.`)) return act("close", { target: need.address });
}

function needView() {
  const [party, time, reason, words, attach] = [partyView(), timeView(), h("p.reason"), wordsView(), h("code")];
  const [caveats, read, buttons, screen] = [h("p.caveats"), h("a.chip", {}, "Read"), h("span.steps"), h("pre.screen")];
  const head = h("header", {}, h("h3.parties", {}, party.element), time.element);
  const foot = h("footer", {}, read, buttons);
  const element = h("li.card", {}, head, reason, words.element, caveats, attach, foot, screen);
  function update(need) {
    element.className = need.isDone ? "card need done" : "card need";
    if (need.isDone) return;
    const [first] = need.message_ids;
    const steps = stepsOf(need).map((action) => ({ need, action }));
    setAttributes(element, { "data-kind": need.kind });
    party.update(need);
    if (need.at) time.update(need.at);
    setRemedy(reason, need.reason[0].toUpperCase() + need.reason.slice(1));
    const said = WORDS[need.kind]?.(first);
    words.update(said);
    setText(caveats, caveatsOf(said?.record ?? {}));
    setText(attach, need.steps.find((step) => step.action === "attach")?.command ?? "");
    setAttributes(read, { href: first ? readerLink(first) : null });
    show(read, first);
    show(foot, first || steps.length);
    setList(buttons, steps, (step) => step.action, buttonView);
    setText(screen, peeks.get(need.id) ?? "");
  }
  return { element, update };
}

function buttonView() {
  const element = h("button", { type: "button" });
  function update({ need, action }) {
    const { label, isMain, press } = BUTTONS[action];
    element.className = isMain ? "primary" : "quiet";
    element.onclick = async () => {
      if (element.ariaDisabled) return;
      element.ariaDisabled = "true"; // a resume can take many seconds
      await press(need);
      element.ariaDisabled = null;
    };
    setText(element, label);
  }
  return { element, update };
}
