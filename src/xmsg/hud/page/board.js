// All that the page knows, and how each event changes it. Nothing here touches the document.

import { History } from "./history.js";
import { distinctNames, plainName } from "./names.js";
import { nodeOf, parentOf } from "./parties.js";

const MOST_CHAINS = 5000;

export const isOpen = (message) => ["queued", "held", "offered"].includes(message.state);

class Board {
  away = null; // the refusal that says why there is no daemon
  isDemo = false;
  switches = null; // null until the first snapshot
  you = null;
  recipients = new Map(); // by address, exited ones included
  needs = []; // what waits for the person
  passes = new Map(); // by chain
  recent = new History();
  listed = this.recent; // another, while the person looks at one party or searches
  chosen = null; // the party whose exchanges alone are listed
  sought = []; // the words of the search
  showsExited = false;
  #names = new Map();

  get isLive() {
    return Boolean(this.switches) && !this.away;
  }

  get isPerson() {
    return this.you?.kind === "user";
  }

  get here() {
    return this.switches?.node;
  }

  /** The recipients on show. An exited one is among them while mail waits for it. */
  present() {
    return [...this.recipients.values()].filter((one) => this.showsExited || one.status !== "parked" || one.queued);
  }

  name(party) {
    return this.nameParts(party).join("");
  }

  /** The start of its name, which may be cut short, and the rest, which tells it from others. */
  nameParts(party) {
    return this.#names.get(party.address) ?? ["", plainName(this.recipients.get(party.address) ?? party, this.here)];
  }

  /** Comes before each drawing, since a name depends on who else is on the page. */
  chooseNames() {
    const talkers = this.listed.threads().flatMap((thread) => thread.parties);
    const all = [...talkers, ...this.needs.filter((need) => need.address), ...this.present()];
    const parties = new Map(all.map((one) => [one.address, this.recipients.get(one.address) ?? one]));
    this.#names = distinctNames([...parties.values()], this.here);
  }

  party(address) {
    return this.recipients.get(address) ?? { address };
  }

  /** A recipient's status and reason, where one whose mail is held does not pass for idle. */
  standing(recipient) {
    const held = this.needs.find((need) => need.kind === "held" && need.address === recipient.address);
    if (!held || recipient.status !== "idle") return recipient;
    return { status: "held", reason: recipient.reason ?? held.reason };
  }

  isUnread(message) {
    return this.needs.some((need) => need.kind === "mail" && need.id === message.message_id);
  }

  /** Returns the flight that the event calls for, if any. */
  apply(event) {
    switch (event.event) {
      case "snapshot":
        return this.#start(event);
      case "message":
        return this.#message(event.message, event.new);
      case "refused":
        for (const history of this.#histories()) history.add(this.#withParties(event));
        return { kind: "refused", from: event.from, to: event.to[0], refusal: event };
      case "recipient":
        return this.#recipient(event.recipient, event.gone);
      case "chain":
        this.passes.set(event.chain, event.pass);
        break;
      case "switches":
        this.switches = event;
        break;
      case "away":
        this.away = event;
        break;
    }
  }

  addPage(history, page, refusals = []) {
    history.addPage(page, refusals);
    for (const [chain, passes] of Object.entries(page.chains)) this.passes.set(chain, passes);
  }

  /** Other nodes send no events, so their sessions come from a listing. */
  setElsewhere(listed) {
    const isElsewhere = (address) => nodeOf(address) !== this.here;
    for (const address of this.recipients.keys()) if (isElsewhere(address)) this.recipients.delete(address);
    for (const one of listed) if (isElsewhere(one.address)) this.recipients.set(one.address, one);
  }

  #histories() {
    return new Set([this.recent, this.listed]);
  }

  #start({ demo, switches, you, recipients, log, refusals }) {
    Object.assign(this, { away: null, isDemo: demo, switches, you, recent: new History(), passes: new Map() });
    this.recipients = new Map([{ ...you, status: "idle" }, ...recipients].map((one) => [one.address, one]));
    this.listed = this.recent;
    const refused = refusals.map((one) => this.#withParties(one));
    this.addPage(this.recent, log, refused);
  }

  #message(message, isNew) {
    const { message_id: id, from, to, purpose, chain } = message;
    const known = this.recent.message(id);
    const isNewlyAnswered = message.plain_answer && known && !known.plain_answer;
    for (const history of this.#histories()) {
      if (isNew && !history.message(id)) history.add(message);
      else history.update(message);
    }
    if (purpose === "notice") return undefined;
    if (isNew && !known && chain) {
      this.passes.set(chain, Math.max(this.passes.get(chain) ?? 0, message.pass));
      if (this.passes.size > MOST_CHAINS) this.passes.delete(this.passes.keys().next().value);
    }
    if (isNew) return { kind: purpose === "reply" ? "back" : "out", from, to };
    // A reply flies when it is sent. Only an answer given in the receiver's own session has no message to fly as.
    return isNewlyAnswered ? { kind: "back", from: to, to: from } : undefined;
  }

  /** They are its sender and those it was meant for, if xmsg got as far as finding them. */
  #withParties(refusal) {
    return { ...refusal, parties: [refusal.from, ...refusal.to].map((address) => this.party(address)) };
  }

  #recipient(recipient, isGone) {
    if (isGone || recipient.status === "parked") {
      // Its subagents end with it, and no event says so.
      for (const one of this.recipients.keys()) if (parentOf(one) === recipient.address) this.recipients.delete(one);
    }
    if (isGone) this.recipients.delete(recipient.address);
    else this.recipients.set(recipient.address, recipient);
  }
}

export const board = new Board();
