// The list of threads: all of them, one party's, or those that a search finds. It keeps still while the person reads
// it, and changes seldom when traffic is heavy.

import { wordsIn } from "./address.js";
import { board } from "./board.js";
import { threadView } from "./cards.js";
import { attempt } from "./complaint.js";
import { call } from "./connection.js";
import { byId, fieldById, plural, setList, setText } from "./dom.js";
import { History } from "./history.js";
import { redraw, respond } from "./redraw.js";
import { isPointedAt } from "./stillness.js";

const STEP = 25; // threads shown at first, and added by each press of Older
const PAGE = 200; // messages asked for at once
const READING = 3000; // milliseconds for which a key in the list keeps it still
const REST_FOR_EACH = 250; // milliseconds of rest for each thread that came to the top
const LONGEST_REST = 2000;

const [list, scroll, newer, older, filter] = ["threads", "scroll", "newer", "older", "filter"].map(byId);
const [search, allWords] = ["search", "all-words"].map(fieldById);
let shown = { ids: [], turn: 0, history: null, pages: 0, count: 0 };
let [count, grep] = [STEP, ""];
let [restsUntil, readsUntil, timer] = [0, 0, null];
let isScrolled = false;

export function setUpExchanges() {
  const read = () => (readsUntil = performance.now() + READING);
  for (const type of ["keydown", "focusin"]) list.addEventListener(type, read);
  scroll.onscroll = () => {
    const wasScrolled = isScrolled;
    isScrolled = list.getBoundingClientRect().top < scroll.getBoundingClientRect().top;
    if (wasScrolled !== isScrolled) redraw();
  };
  allWords.onchange = respond;
  newer.onclick = startOver;
  older.onclick = showOlder;
  filter.onclick = () => {
    board.chosen = null;
    relist();
    startOver();
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) find(search.value.trim());
  };
  search.oninput = () => search.value || find("");
}

export function showAllWords() {
  allWords.checked = true;
}

/** Begins the list anew, for the chosen party and the words searched for. */
export function relist() {
  count = STEP;
  board.listed = board.chosen || grep ? new History({ with: board.chosen?.address, grep }) : board.recent;
  if (!board.listed.pages) load(board.listed);
  respond();
}

export function drawExchanges() {
  const history = board.listed;
  const threads = history.threads();
  const isOtherList = shown.history !== history || shown.pages !== history.pages || shown.count !== count;
  const news = threads.filter((thread) => thread.turn > shown.turn);
  const now = performance.now();
  const isHeld = isScrolled || isPointedAt("#threads");
  const isRead = isHeld || now < readsUntil;
  if (isOtherList || (news.length && !isRead && now >= restsUntil)) {
    const ids = threads.slice(0, count).map((thread) => thread.id);
    shown = { ids, turn: threads[0]?.turn ?? 0, history, pages: history.pages, count };
    restsUntil = now + Math.min(LONGEST_REST, news.length * REST_FOR_EACH);
  } else if (news.length && !isHeld) {
    clearTimeout(timer);
    timer = setTimeout(redraw, Math.max(restsUntil, readsUntil) - now);
  }
  const missing = isRead ? news.filter((thread) => !shown.ids.includes(thread.id)).length : 0;
  const byIds = new Map(threads.map((thread) => [thread.id, thread]));
  const listed = shown.ids.map((id) => byIds.get(id)).filter((thread) => thread && !isShownAbove(thread));
  setList(
    list,
    listed,
    (thread) => `${thread.id} ${grep}`,
    () => threadView(() => allWords.checked || Boolean(grep)),
  );
  setText(newer, missing ? `${missing} new` : "");
  setText(filter, board.chosen ? board.name(board.chosen) : "");
  const hasMore = threads.length > count || history.older;
  setText(older, !history.pages && !history.isLoading && board.isLive ? "Try again" : hasMore ? "Older" : "");
  setText(byId("extent"), board.isLive ? extent(history) : "");
}

/** A list is called empty only when the daemon has no more to give. */
function extent(history) {
  if (history.isLoading) return grep ? "Searching…" : "Loading…";
  const nothing = grep ? "Nothing matches." : "Nothing has been sent yet.";
  return [
    history.pages && !history.older && !history.threads().length && nothing,
    grep && history.older && "Older messages are not searched yet.",
    history.unreadable && `The words of ${plural(history.unreadable, "message")} could not be read.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function find(words) {
  grep = words;
  board.sought = wordsIn(words);
  relist();
}

function showOlder() {
  const history = board.listed;
  count += STEP;
  if (!history.pages || (history.older && history.threads().length < count)) load(history);
  respond();
}

async function load(history) {
  if (history.isLoading) return;
  history.isLoading = true;
  const isSearch = Boolean(history.query.grep);
  const page = await attempt("log", { ...history.query, before: history.older, limit: isSearch ? STEP : PAGE });
  if (page && isSearch) page.messages = await withTheirExchanges(page.messages);
  history.isLoading = false;
  if (page) board.addPage(history, page);
  respond();
}

/** A question that matches comes with its answer, and an answer with its question. */
async function withTheirExchanges(matches) {
  const found = new Map();
  for (const match of matches) {
    if (found.has(match.message_id)) continue;
    const { messages = [] } = await call("log", { thread: match.message_id, limit: PAGE });
    for (const message of [...messages, match]) found.set(message.message_id, message);
  }
  return [...found.values()];
}

function startOver() {
  byId("exchanges-heading").focus(); // the button that was pressed is about to go
  scroll.scrollTop = restsUntil = readsUntil = 0;
  isScrolled = false;
  respond();
}

const isShownAbove = ({ entries }) => board.listed === board.recent && entries.every((one) => board.isUnread(one));
