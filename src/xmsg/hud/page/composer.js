// Writing a message or a reply. A draft stays until the daemon has accepted it.

import { board } from "./board.js";
import { attempt } from "./complaint.js";
import { byId, h, setList, setText, show } from "./dom.js";
import { nodeOf, sender } from "./parties.js";
import { respond } from "./redraw.js";

const [form, to, text, replying] = ["composer", "to", "text", "replying"].map(byId);
const NOBODY = { address: "", label: "Choose a session" };
const EVERYONE = { address: "all", label: "All sessions" };

let target = NOBODY;
let original = null; // the message that the draft replies to
let last = { draft: "", key: "" };
let isSending = false;

export function setUpComposer() {
  to.onchange = () => (target = choices().find((one) => one.address === to.value) ?? NOBODY);
  replying.onclick = () => replyTo(null);
  text.onkeydown = (event) => {
    if (event.key === "Escape" && original) replyTo(null);
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!isSending) submit();
  };
}

export function addressTo(recipient) {
  if (recipient.address === board.you.address) return;
  [target, original] = [choiceOf(recipient), null];
}

export function replyTo(message) {
  original = message;
  drawComposer();
  text.focus();
}

export function drawComposer() {
  setList(to, choices(), (one) => one.address, optionView);
  if (to.value !== target.address && document.activeElement !== to) to.value = target.address;
  to.disabled = Boolean(original);
  show(to, !original);
  setText(replying, original ? `${board.name(sender(original))}, in reply` : "");
}

async function submit() {
  const written = text.value;
  const [action, fields] = original ? ["reply", { message_id: original.message_id }] : ["send", { to: to.value }];
  // The same draft keeps its key, so that sending it again after a lost answer cannot send it twice.
  const draft = JSON.stringify([fields, written]);
  if (draft !== last.draft) last = { draft, key: crypto.randomUUID() };
  isSending = true;
  const sent = await attempt(action, { ...fields, text: written, idempotency_key: last.key });
  isSending = false;
  if (!sent) return;
  [original, last] = [null, { draft: "", key: "" }];
  if (text.value.startsWith(written)) text.value = text.value.slice(written.length);
  respond();
}

/** The chosen one stays when its session exits, so that a draft never goes to someone else. */
function choices() {
  const others = [...board.recipients.values()].filter((one) => one.address !== board.you.address);
  const all = [NOBODY, EVERYONE, ...others.map(choiceOf).sort((a, b) => (a.label < b.label ? -1 : 1))];
  return all.some((one) => one.address === target.address) ? all : [...all, target];
}

function choiceOf(one) {
  const elsewhere = nodeOf(one.address) !== board.here && nodeOf(one.address);
  const kind = one.kind === "session" ? one.harness : one.kind;
  return { address: one.address, label: [board.name(one), kind, one.branch, elsewhere].filter(Boolean).join(" · ") };
}

function optionView() {
  const element = h("option");
  function update({ address, label }) {
    if (element.getAttribute("value") !== address) element.value = address;
    setText(element, label);
  }
  return { element, update };
}
