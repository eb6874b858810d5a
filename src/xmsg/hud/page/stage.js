// The sessions, grouped by node and repository, with subagents under their parents.

import { board } from "./board.js";
import { nameView } from "./cards.js";
import { byId, h, plural, setAttributes, setList, setText, show } from "./dom.js";
import { markView } from "./marks.js";
import { isConsultant, nodeOf, parentOf } from "./parties.js";
import { respond } from "./redraw.js";
import { isPointedAt } from "./stillness.js";
import { withLocalTimes } from "./times.js";

const CROWDED = 12; // more recipients than this are drawn as rows
const PACKED = 40; // and more than this on one line each
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -Infinity, End: Infinity };
const ACCESS = { "read-only": "read-only", guarded: "guarded", full: "full access" };
const Rank = { PERSON: 0, REPOSITORY: 1, MAILBOXES: 2 };

const [stage, exited] = ["stage", "exited"].map(byId);
const buttons = new Map(); // by address, as last drawn
const { compare } = new Intl.Collator(undefined, { numeric: true });
let recipients = []; // as last drawn
let onChoose;
let tabStop = null; // all the sessions are one stop for Tab, and the arrow keys move within it

export function setUpStage(choose) {
  onChoose = choose;
  exited.onclick = () => {
    board.showsExited = !board.showsExited;
    respond();
  };
  stage.onkeydown = (event) => {
    const all = [...byId("groups").querySelectorAll("button")];
    const at = all.findIndex((button) => button === event.target);
    if (!(event.key in STEPS) || event.altKey || event.metaKey || at < 0) return;
    event.preventDefault();
    all[Math.max(0, Math.min(all.length - 1, at + STEPS[event.key]))].focus();
  };
  byId("groups").addEventListener("focusin", ({ target }) => moveTabStop(target));
}

export function drawStage() {
  const present = board.present();
  const gone = board.recipients.size - present.length;
  // Nobody comes or goes while the pointer is on a session, since that would move it.
  recipients = isPointedAt(".session") ? recipients.map((one) => board.recipients.get(one.address) ?? one) : present;
  setText(exited, board.showsExited ? "Hide exited sessions" : gone ? `Show ${plural(gone, "exited session")}` : "");
  buttons.clear();
  stage.classList.toggle("crowded", recipients.length > CROWDED);
  stage.classList.toggle("packed", recipients.length > PACKED);
  show(byId("begin"), board.isLive && !recipients.some((one) => one.kind === "session"));
  setList(byId("groups"), grouped(recipients), (group) => group.key, groupView);
  if (!tabStop?.isConnected) moveTabStop(stage.querySelector(".session"));
}

/** Where a party is on the screen. One that is scrolled away, or not drawn at all, is at the stage's edge. */
export function placeOf(address) {
  const frame = stage.getBoundingClientRect();
  const mark = markAt(address)?.getBoundingClientRect();
  if (!mark) return { x: frame.left + frame.width / 2, y: frame.bottom, isAtEdge: true };
  const middle = mark.top + mark.height / 2;
  const y = Math.max(frame.top, Math.min(frame.bottom, middle));
  return { x: mark.left + mark.width / 2, y, isAtEdge: y !== middle };
}

export const isInView = (address) => !placeOf(address).isAtEdge;

export function markAt(address) {
  return address && (buttons.get(address) ?? buttons.get(parentOf(address)))?.firstElementChild;
}

function moveTabStop(button) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = button;
  if (tabStop) tabStop.tabIndex = 0;
}

function grouped(recipients) {
  const groups = new Map();
  const children = Map.groupBy(recipients.filter(isChild), (one) => parentOf(one.address));
  for (const one of recipients.filter((one) => !isChild(one))) {
    const place = groupOf(one);
    const key = [place.node === board.here ? "" : place.node, place.rank, place.name, place.path].join("\n");
    if (!groups.has(key)) groups.set(key, { key, ...place, members: [] });
    groups.get(key).members.push({ ...one, children: children.get(one.address) ?? [] });
  }
  // By address, which never changes, so that nobody moves when a title does.
  for (const { members } of groups.values()) members.sort((a, b) => compare(a.address, b.address));
  return [...groups.values()].sort((a, b) => compare(a.key, b.key));
}

const isChild = (one) => one.kind === "subagent";

function groupOf({ address, kind, repository, cwd }) {
  const node = nodeOf(address);
  if (kind === "user") return { node, rank: Rank.PERSON, name: "", path: "" };
  if (kind === "mailbox") return { node, rank: Rank.MAILBOXES, name: "Mailboxes", path: "" };
  const path = repository ?? cwd ?? "";
  return { node, rank: Rank.REPOSITORY, name: path.split("/").at(-1) || path || "Sessions", path };
}

function groupView() {
  const [name, node, members] = [h("bdi"), h("span.node"), h("ul.members")];
  const heading = h("h3", {}, name, node);
  const element = h("section.group", {}, heading, members);
  function update(group) {
    element.classList.toggle("person", group.rank === Rank.PERSON);
    show(heading, group.name);
    setAttributes(heading, { title: group.path || null });
    setText(name, group.name);
    setText(node, `@${group.node}`);
    setList(members, group.members, (one) => one.address, memberView);
  }
  return { element, update };
}

function memberView() {
  const mark = markView();
  const [title, branch, queue] = [nameView(), h("bdi.branch"), h("span.queue")];
  const [harness, status, access] = [h("span"), h("span.status"), h("span.access")];
  const line = h("span.facts", {}, harness, " ", status, " ", access);
  const button = h("button.session", { type: "button", tabIndex: -1 });
  button.append(mark.element, title.element, line, branch, queue);
  title.element.classList.add("title");
  const children = h("ul.children");

  function update(one) {
    const queued = one.kind === "user" ? board.needs.length : one.queued;
    const { status: standing, reason: why } = board.standing(one);
    const reason = why && withLocalTimes(why);
    const role = [isConsultant(one.address) && "consultant", ACCESS[one.access]].filter(Boolean).join(", ");
    const waiting = queued && `${queued} waiting`;
    const facts = [one.title, one.address, one.harness, role, one.cwd, standing, reason, waiting];
    buttons.set(one.address, button);
    button.onclick = () => onChoose(one);
    mark.update(one);
    title.update(one);
    show(line, one.kind === "session");
    setText(harness, one.harness ?? "");
    setText(status, standing);
    setText(access, role);
    setText(branch, one.kind === "session" ? (reason ?? one.branch ?? "") : "");
    setText(queue, queued ? String(queued) : "");
    branch.classList.toggle("reason", Boolean(reason));
    setAttributes(button, {
      "data-address": one.address,
      "data-status": standing,
      "data-access": one.access ?? null,
      "data-consultant": isConsultant(one.address) ? "" : null,
      "aria-pressed": one.address === board.chosen?.address,
      title: facts.filter(Boolean).join("\n"),
    });
    setList(children, one.children ?? [], (child) => child.address, memberView);
  }
  return { element: h("li", {}, button, children), update };
}
