// The list of threads. It keeps still while the person reads it, and changes seldom when traffic is heavy.

import { board } from "./board.js";
import { threadView } from "./cards.js";
import { byId, setList, setText, show } from "./dom.js";
import { parentOf } from "./parties.js";
import { redraw, respond } from "./redraw.js";

const MOST_SHOWN = 25;
const READING = 3000; // milliseconds for which a pointer or a key in the list keeps it still
const REST_FOR_EACH = 250; // milliseconds of rest for each thread that came to the top
const LONGEST_REST = 2000;

const [list, scroll, newer, filter, allWords] = ["threads", "scroll", "newer", "filter", "all-words"].map(byId);
let shown = { threads: [], turn: 0, source: null, chosen: null };
let [restsUntil, readsUntil, timer] = [0, 0, 0];
let isScrolled = false;

export function setUpExchanges() {
  const read = () => (readsUntil = performance.now() + READING);
  for (const type of ["pointermove", "keydown", "focusin"]) list.addEventListener(type, read);
  scroll.onscroll = () => {
    const wasScrolled = isScrolled;
    isScrolled = list.getBoundingClientRect().top < scroll.getBoundingClientRect().top;
    if (wasScrolled !== isScrolled) redraw();
  };
  allWords.onchange = respond;
  newer.onclick = startOver;
  filter.onclick = () => {
    board.chosen = null;
    startOver();
  };
}

export function showAllWords() {
  allWords.checked = true;
}

export function drawExchanges() {
  const threads = board.threads.list().filter(isWanted);
  const isOtherList = shown.source !== board.threads || shown.chosen !== board.chosen;
  const news = threads.filter((thread) => thread.turn > shown.turn);
  const now = performance.now();
  const isRead = now < readsUntil || isScrolled;
  if (isOtherList || (news.length && !isRead && now >= restsUntil)) {
    const turn = threads[0]?.turn ?? 0;
    shown = { threads: threads.slice(0, MOST_SHOWN), turn, source: board.threads, chosen: board.chosen };
    restsUntil = now + Math.min(LONGEST_REST, news.length * REST_FOR_EACH);
  } else if (news.length && !isScrolled) {
    clearTimeout(timer);
    timer = setTimeout(redraw, Math.max(restsUntil, readsUntil) - now);
  }
  const missing = isRead ? news.filter((thread) => !shown.threads.includes(thread)).length : 0;
  const listed = shown.threads.filter((thread) => !isOnlyUnreadMail(thread));
  setList(
    list,
    listed,
    (thread) => thread.id,
    () => threadView(allWords),
  );
  setText(newer, missing ? `${missing} new` : "");
  setText(filter, board.chosen ? board.name(board.chosen) : "");
  show(byId("silence"), board.isLive && !shown.threads.length);
}

function startOver() {
  byId("exchanges-heading").focus(); // the button that was pressed is about to go
  scroll.scrollTop = restsUntil = readsUntil = 0;
  isScrolled = false;
  respond();
}

// That is shown above the list.
const isOnlyUnreadMail = ({ entries }) => entries.every((entry) => board.unread.has(entry.id));

function isWanted({ parties }) {
  const chosen = board.chosen?.address;
  return !chosen || parties.some(({ address }) => address === chosen || parentOf(address) === chosen);
}
