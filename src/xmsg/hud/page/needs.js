// What waits for the person, each with its reason and its next steps. The daemon keeps the list.

import { board } from "./board.js";
import { partyView, timeView, wordsView } from "./cards.js";
import { attempt } from "./complaint.js";
import { writeTo } from "./composer.js";
import { call } from "./connection.js";
import { byId, h, setAttributes, setList, setRemedy, setText, show } from "./dom.js";
import { redraw } from "./redraw.js";
import { answerTo, wordsOf } from "./words.js";

const MOST_SHOWN = 200;
const WORDS = { mail: wordsOf, permission: wordsOf, stranded: wordsOf, answer: answerTo };
const BUTTONS = {
  reply: { label: "Reply", isMain: true, press: reply },
  allow: { label: "Let them go on", isMain: true, press: ({ address }) => act("allow", { target: address }) },
  allow_pair: { label: "Let them talk", isMain: true, press: allowPair },
  read: { label: "Mark read", press: ({ message_ids }) => act("dismiss", { message_ids }) },
  cancel: { label: "Cancel its mail", press: cancel },
  close: { label: "Close it", press: close },
};

let asked = 0;

export function setUpNeeds() {
  // By id, so that what has come since the last drawing stays unread.
  byId("read").onclick = () => act("dismiss", { message_ids: unread().flatMap((need) => need.message_ids) });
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
  const needs = board.needs.filter((need) => need.kind !== "stopped").slice(0, MOST_SHOWN); // that has the banner
  show(byId("needs"), needs.length);
  show(byId("read"), unread().length > 1);
  setList(byId("need-list"), needs, (need) => need.id, needView);
}

const unread = () => board.needs.filter((need) => need.steps.some((step) => step.action === "read"));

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

async function cancel({ message_ids: ids }) {
  for (const id of ids) if (!(await act("cancel", { message_id: id }))) return;
}

function close(need) {
  if (confirm(`Close ${board.name(need)}? It can be resumed.`)) act("close", { target: need.address });
}

function needView() {
  const [party, time, reason, words, attach] = [partyView(), timeView(), h("p.reason"), wordsView(), h("code")];
  const [head, foot] = [h("header", {}, h("h3.parties", {}, party.element), time.element), h("footer")];
  const element = h("li.card.need", {}, head, reason, words.element, attach, foot);
  function update(need) {
    const steps = need.steps.filter((step) => step.action in BUTTONS).map((step) => ({ need, ...step }));
    setAttributes(element, { "data-kind": need.kind });
    party.update(need);
    if (need.at) time.update(need.at);
    setRemedy(reason, need.reason[0].toUpperCase() + need.reason.slice(1));
    words.update(WORDS[need.kind]?.(need.message_ids[0]));
    setText(attach, need.steps.find((step) => ["attach", "reopen"].includes(step.action))?.command ?? "");
    show(foot, steps.length);
    setList(foot, steps, (step) => step.action, buttonView);
  }
  return { element, update };
}

function buttonView() {
  const element = h("button", { type: "button" });
  function update({ need, action }) {
    const { label, isMain, press } = BUTTONS[action];
    element.className = isMain ? "primary" : "quiet";
    element.onclick = () => press(need);
    setText(element, label);
  }
  return { element, update };
}
