// Writing a message or a reply. A draft stays until the daemon has accepted it.

import { board } from "./board.js";
import { attempt } from "./complaint.js";
import { byId, fieldById, h, setList, setText, show } from "./dom.js";
import { drafts } from "./drafts.js";
import { nodeOf } from "./parties.js";
import { respond } from "./redraw.js";
import { answerTo, wordsOf } from "./words.js";

const [form, replying] = [document.querySelector("form"), byId("replying")];
const [to, text, urgent] = ["to", "text", "urgent"].map(fieldById);
const NOBODY = { address: "", title: "Choose a session" };
const EVERYONE = { address: "all", title: "All sessions" };
const GIST = 40; // characters of a draft that tell it from others
const HELD = "Traffic is stopped: what you send is held until you resume.";

let remarks = []; // on the last send
let isSending = false;

export function setUpComposer() {
  showDraft();
  to.onchange = () => drafts.edit({ to: choices().find((one) => one.address && one.address === to.value) ?? null });
  urgent.onchange = () => drafts.edit({ urgent: urgent.checked });
  replying.onclick = () => writeTo({});
  text.oninput = () => {
    drafts.edit({ text: text.value });
    if (remarks.splice(0).length) respond();
  };
  text.onkeydown = (event) => {
    if (event.key === "Escape" && isReply()) writeTo({});
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!isSending && drafts.open.to) submit(drafts.open);
  };
}

/** For a session that the person looks at: it becomes the receiver only where that takes no draft from another. */
export function suggest(recipient) {
  const isSpokenFor = drafts.open.to && drafts.open.text.trim();
  if (isSpokenFor || recipient.address === board.you.address) return;
  drafts.edit({ to: recipient, answers: null, follows: null });
}

/** Opens the draft with these fields. The one that was open is kept. */
export function writeTo(fields) {
  drafts.turnTo(fields);
  showDraft();
  drawComposer();
  text.focus();
}

export function drawComposer() {
  const address = drafts.open.to?.address ?? "";
  setList(to, choices(), (one) => one.address, optionView);
  if (to.value !== address) to.value = address;
  to.disabled = isReply();
  show(to, !isReply());
  setText(replying, isReply() ? `${nameOf(drafts.open.to)}, in reply` : "");
  const { answers, follows } = drafts.open;
  const question = answers ? wordsOf(answers) : follows && answerTo(follows);
  setText(byId("question"), question?.text ?? question?.excuse ?? "");
  setList(byId("kept"), drafts.kept, (draft) => draft, keptView);
  const hold = board.isPerson && board.switches.stopped && HELD;
  setText(byId("remark"), [hold, ...remarks].filter(Boolean).join("\n"));
}

const isReply = () => Boolean(drafts.open.answers ?? drafts.open.follows);
const nameOf = (party) => (party.address.includes("@") ? board.name(party) : party.title);

function showDraft() {
  if (text.value !== drafts.open.text) text.value = drafts.open.text;
  urgent.checked = drafts.open.urgent;
}

async function submit(draft) {
  // An unchanged draft keeps its key, so that sending it again after a lost answer cannot send it twice.
  drafts.edit({ key: draft.key || crypto.randomUUID() });
  const { answers, follows, text: written } = draft;
  const [action, fields] = answers ? ["reply", { message_id: answers }] : ["send", { to: draft.to.address }];
  isSending = true;
  const sent = await attempt(action, { ...fields, text: written, urgent: draft.urgent, idempotency_key: draft.key });
  isSending = false;
  if (!sent) return;
  const about = ({ address }) => board.name(board.party(address));
  remarks = [
    ...(sent.skipped ?? []).map((one) => `Not sent to ${about(one)}: ${one.reason}`),
    ...sent.messages.filter((one) => one.note).map((one) => `${about(one)}: ${one.note}`),
  ];
  drafts.sent(draft, written);
  showDraft();
  respond();
  if (follows) attempt("dismiss", { message_ids: [follows] });
}

/** The chosen one stays when its session exits, so that a draft never goes to someone else. */
function choices() {
  const others = board.present().filter((one) => one.address !== board.you.address);
  const all = [NOBODY, EVERYONE, ...others.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1))];
  const chosen = drafts.open.to ?? NOBODY;
  return all.some((one) => one.address === chosen.address) ? all : [...all, chosen];
}

function optionView() {
  const element = h("option");
  function update(one) {
    const elsewhere = one.kind && nodeOf(one.address) !== board.here && nodeOf(one.address);
    const kind = one.kind === "session" ? one.harness : one.kind;
    if (element.getAttribute("value") !== one.address) element.value = one.address;
    setText(element, [nameOf(one), kind, one.branch, elsewhere].filter(Boolean).join(" · "));
  }
  return { element, update };
}

function keptView() {
  const element = h("button.chip", { type: "button" });
  function update(draft) {
    setText(element, `${draft.to ? `Draft for ${nameOf(draft.to)}` : "Draft"}: ${draft.text.slice(0, GIST)}`);
    element.onclick = () => writeTo(draft);
  }
  return { element, update };
}
