// All that the page knows, and how each event changes it. Nothing here touches the document.

import { nameOf, nodeOf, parentOf } from "./parties.js";
import { Threads } from "./threads.js";

export const isOpen = (message) => ["queued", "held", "offered"].includes(message.state);

class Board {
  away = null; // the refusal that says why there is no daemon
  isDemo = false;
  switches = null; // null until the first snapshot
  you = null;
  recipients = new Map(); // by address
  threads = new Threads();
  unread = new Map(); // the person's waiting mail, by id
  chosen = null; // the party whose exchanges alone are listed

  get isLive() {
    return Boolean(this.switches) && !this.away;
  }

  get isPerson() {
    return this.you?.kind === "user";
  }

  get here() {
    return this.switches?.node;
  }

  name(party) {
    return nameOf(this.recipients.get(party.address) ?? party, this.here);
  }

  party(address) {
    return this.recipients.get(address) ?? { address };
  }

  /** Returns the flight that the event calls for, if any. */
  apply(event) {
    switch (event.event) {
      case "snapshot":
        return this.#start(event);
      case "message":
        return this.#message(event.message, event.new);
      case "refused":
        return this.#refused(event);
      case "recipient":
        return this.#recipient(event.recipient, event.gone);
      case "chain":
        return this.threads.setPasses(event.chain, event.pass);
      case "switches":
        this.switches = event;
        break;
      case "away":
        this.away = event;
        break;
    }
  }

  /** Other nodes send no events, so their sessions come from a listing. */
  setElsewhere(listed) {
    const isElsewhere = (address) => nodeOf(address) !== this.here;
    for (const address of this.recipients.keys()) if (isElsewhere(address)) this.recipients.delete(address);
    for (const one of listed) if (isElsewhere(one.address)) this.recipients.set(one.address, one);
  }

  #start({ demo, switches, you, recipients, messages, chains, refusals }) {
    Object.assign(this, { away: null, isDemo: demo, switches, you, threads: new Threads(), unread: new Map() });
    this.recipients = new Map([{ ...you, status: "idle" }, ...recipients].map((one) => [one.address, one]));
    const timeOf = (one) => one.sent_at ?? one.at;
    for (const one of [...messages, ...refusals].sort((a, b) => timeOf(a).localeCompare(timeOf(b)))) {
      if (one.error) this.#refused(one);
      else this.#message(one, true);
    }
    for (const [chain, passes] of Object.entries(chains)) this.threads.setPasses(chain, passes);
  }

  #message(message, isNew) {
    const { message_id: id, from, to, purpose, state } = message;
    const known = this.threads.message(id);
    const isNewlyAnswered = state === "answered" && known && known.state !== state;
    if (isNew && !known) this.threads.add(message);
    else this.threads.update(message);
    if (this.isPerson && to === this.you.address && isOpen(message)) this.unread.set(id, message);
    else this.unread.delete(id);

    if (purpose === "notice") return undefined;
    if (isNew) return { kind: purpose === "reply" ? "back" : "out", from, to };
    // A reply flies when it is sent. Only an answer given in the receiver's own session has no message to fly as.
    if (isNewlyAnswered && !this.threads.hasReply(message)) return { kind: "back", from: to, to: from };
    return undefined;
  }

  #refused(refusal) {
    const parties = [refusal.from, ...refusal.to].map((address) => this.party(address));
    this.threads.refuse(refusal, parties);
    return { kind: "refused", from: refusal.from, to: refusal.to[0], refusal };
  }

  #recipient(recipient, isGone) {
    if (isGone || recipient.status === "parked") {
      // Its subagents end with it, and no event says so.
      for (const one of this.recipients.keys()) if (parentOf(one) === recipient.address) this.recipients.delete(one);
    }
    if (isGone || (recipient.status === "parked" && !recipient.queued)) this.recipients.delete(recipient.address);
    else this.recipients.set(recipient.address, recipient);
  }
}

export const board = new Board();
