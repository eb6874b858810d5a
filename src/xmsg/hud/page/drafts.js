// The person's drafts. Each keeps its own receiver, and all outlast a reload of the tab.

const STORED = "xmsg drafts";

/** `to` is a party. `answers` is the id of the mail that it replies to, and `follows` that of a plain answer. */
const blank = (fields) => ({ to: null, answers: null, follows: null, text: "", urgent: false, key: "", ...fields });
const isSame = (one, other) =>
  one.to?.address === other.to?.address && one.answers === other.answers && one.follows === other.follows;

class Drafts {
  open = blank();
  kept = []; // those with text, which the person left for another

  constructor() {
    Object.assign(this, JSON.parse(sessionStorage.getItem(STORED)));
  }

  /** A change makes it another message, so it loses the key under which it may have been sent. */
  edit(fields) {
    Object.assign(this.open, { key: "" }, fields);
    this.#store();
  }

  /** Puts the open draft aside, and opens the kept one with these fields, or else a new one. */
  turnTo(fields) {
    const wanted = blank(fields);
    if (isSame(wanted, this.open) && !this.kept.includes(fields)) return;
    const found = this.kept.includes(fields) ? fields : this.kept.find((one) => isSame(one, wanted));
    this.kept = [...this.kept, this.open].filter((one) => one !== found && one.text.trim());
    this.open = found ?? wanted;
    this.#store();
  }

  /** `text` has gone out. What was typed meanwhile stays, for the same receiver. */
  sent(draft, text) {
    const rest = draft.text.startsWith(text) ? draft.text.slice(text.length) : draft.text;
    const to = draft.to.address === "all" && !rest ? null : draft.to;
    Object.assign(draft, blank({ to, text: rest }));
    this.kept = this.kept.filter((one) => one.text);
    this.#store();
  }

  #store() {
    try {
      sessionStorage.setItem(STORED, JSON.stringify(this));
    } catch {
      sessionStorage.removeItem(STORED); // over the browser's quota: better none than an older one
    }
  }
}

export const drafts = new Drafts();
