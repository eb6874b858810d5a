// Sorts messages and refusals into threads. A thread is what two parties said in one chain, or in reply to each other.

import { pairOf, receiver, sender } from "./parties.js";

const MOST_THREADS = 200;
const MOST_ENTRIES = 50; // in one thread
const SAME_EXCHANGE = 120_000; // milliseconds within which a refusal joins the last thread between its two parties

export class Threads {
  #threads = new Map(); // by id, the latest to grow last
  #homes = new Map(); // a message's id → its thread
  #grown = 0;

  /** The latest first. Each has `id`, `parties`, `entries`, `chain`, `passes`, `at` and `turn`, which rises with news. */
  list() {
    return [...this.#threads.values()].reverse();
  }

  message(id) {
    return this.#homes.get(id)?.entries.find((entry) => entry.message_id === id);
  }

  hasReply(request) {
    return Boolean(this.#homes.get(request.message_id)?.entries.some((one) => one.reply_to === request.message_id));
  }

  add(message) {
    if (message.about) return; // a notice about a message says only what that message's state does
    const { message_id: id, chain } = message;
    const ownId = chain ? `${chain} ${pairOf(message.from, message.to)}` : id;
    const thread = this.#homes.get(message.reply_to) ?? this.#thread(ownId, [sender(message), receiver(message)]);
    this.#homes.set(id, thread);
    this.#append(thread, { ...message, id, at: message.sent_at });
    if (!chain) return;
    const standing = this.list().find((one) => one.chain === chain)?.passes ?? 0;
    thread.chain = chain;
    this.setPasses(chain, Math.max(standing, message.pass));
  }

  update(message) {
    Object.assign(this.message(message.message_id) ?? {}, message);
  }

  /** `parties` are its sender and those it was meant for, if xmsg got as far as finding them. */
  refuse(refusal, parties) {
    const between = (list) =>
      list
        .map((party) => party.address)
        .sort()
        .join(" ");
    const isRecent = (thread) => Date.parse(refusal.at) - Date.parse(thread.at) < SAME_EXCHANGE;
    const id = `refusal ${this.#grown}`;
    const ends = parties.slice(0, 2);
    const thread =
      this.list().find((one) => isRecent(one) && between(one.parties) === between(ends)) ?? this.#thread(id, ends);
    const last = thread.entries.at(-1);
    const repeated = last?.error === refusal.error && last.from === refusal.from ? thread.entries.pop() : null;
    this.#append(thread, { ...refusal, id: repeated?.id ?? id, times: (repeated?.times ?? 0) + 1 });
  }

  setPasses(chain, passes) {
    for (const thread of this.#threads.values()) if (thread.chain === chain) thread.passes = passes;
  }

  #thread(id, parties) {
    return this.#threads.get(id) ?? { id, parties, entries: [], chain: null, passes: 0 };
  }

  #append(thread, entry) {
    thread.entries.push(entry);
    Object.assign(thread, { at: entry.at, turn: ++this.#grown });
    this.#threads.delete(thread.id);
    this.#threads.set(thread.id, thread);
    if (thread.entries.length > MOST_ENTRIES) this.#homes.delete(thread.entries.shift().id);
    if (this.#threads.size > MOST_THREADS) {
      const [oldest] = this.#threads.values();
      this.#threads.delete(oldest.id);
      for (const { id } of oldest.entries) this.#homes.delete(id);
    }
  }
}
