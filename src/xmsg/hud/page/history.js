// The messages and refusals that one query has loaded so far, sorted into threads. A thread is what two parties said in
// one chain, or in reply to each other.

import { involves, pairOf, receiver, sender } from "./parties.js";

const ROOM = 1000; // entries, beyond those that the person has asked for
const SAME_EXCHANGE = 120_000; // milliseconds within which a refusal joins the last thread between its two parties

export class History {
  older = null; // the message before which the daemon has more
  pages = 0; // how many have been loaded
  isLoading = false;
  unreadable = 0; // messages whose words a search could not read
  #entries = new Map(); // by id, oldest first
  #threads = null;
  #room = ROOM;
  #turn = 0;

  /** `query` holds the `with` and `grep` of the daemon's `log`. */
  constructor(query = {}) {
    this.query = query;
  }

  /** The latest first. Each has `id`, `parties`, `entries`, `chain`, `at` and `turn`, which rises with news. */
  threads() {
    this.#threads ??= threaded(this.#entries.values());
    return this.#threads;
  }

  message(id) {
    return this.#entries.get(id);
  }

  /** Takes in a page of `log`, which is older than all that is here. */
  addPage({ messages, older, unreadable = [] }, refusals = []) {
    const page = [...messages, ...refusals].map((one) => this.#entry(one, 0));
    if (refusals.length) page.sort((a, b) => a.at.localeCompare(b.at));
    this.#entries = new Map([...page, ...this.#entries.values()].map((entry) => [entry.id, entry]));
    this.#threads = null;
    this.#room += page.length;
    this.older = older ?? null;
    this.pages += 1;
    this.unreadable += unreadable.length;
  }

  /** A new message or refusal. A search leaves it out, since events hold no words. */
  add(one) {
    const { with: party, grep } = this.query;
    if (grep || (party && ![one.from, one.to].flat().some((address) => involves(party, address)))) return;
    const entry = this.#entry(one, ++this.#turn);
    this.#entries.set(entry.id, entry);
    this.#threads = null;
    if (this.#entries.size <= this.#room) return;
    this.#entries.delete(this.#entries.keys().next().value);
    this.older = [...this.#entries.values()].find((kept) => !kept.error)?.id ?? this.older;
  }

  update(message) {
    Object.assign(this.message(message.message_id) ?? {}, message);
  }

  #entry(one, turn) {
    return { ...one, id: one.message_id ?? `refusal ${crypto.randomUUID()}`, at: one.sent_at ?? one.at, turn };
  }
}

function threaded(entries) {
  const threads = new Map(); // by id, the latest to grow last
  const homes = new Map(); // a message's id → its thread
  const lastBetween = new Map(); // by pair
  for (const entry of entries) {
    // A notice about a message, a chain or a blocked session repeats that message's state, or an item of Needs you.
    if (entry.purpose === "notice" && (entry.about || entry.chain || entry.reason)) continue;
    const parties = entry.error ? entry.parties.slice(0, 2) : [sender(entry), receiver(entry)];
    const pair = pairOf(parties[0].address, parties[1]?.address ?? "");
    const id = entry.chain ? `${entry.chain} ${pair}` : entry.id;
    const last = lastBetween.get(pair);
    const isSequel = entry.error && last && Date.parse(entry.at) - Date.parse(last.at) < SAME_EXCHANGE;
    const thread = (isSequel ? last : (homes.get(entry.reply_to) ?? threads.get(id))) ?? { id, parties, entries: [] };
    thread.entries.push(entry.error ? counted(entry, thread.entries) : entry);
    Object.assign(thread, { at: entry.at, turn: entry.turn, chain: entry.chain ?? thread.chain });
    threads.delete(thread.id);
    threads.set(thread.id, thread);
    homes.set(entry.id, thread);
    lastBetween.set(pair, thread);
  }
  return [...threads.values()].reverse();
}

/** A refusal that repeats the last entry takes its place. */
function counted(refusal, entries) {
  const last = entries.at(-1);
  const repeated = last?.error === refusal.error && last.from === refusal.from ? entries.pop() : null;
  return { ...refusal, id: repeated?.id ?? refusal.id, times: (repeated?.times ?? 0) + 1 };
}
