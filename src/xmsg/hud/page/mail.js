// Mail for the person. It stays unread, for `xmsg inbox` too, until they reply or mark it read.

import { board } from "./board.js";
import { partyView, timeView, wordsView } from "./cards.js";
import { attempt } from "./complaint.js";
import { replyTo } from "./composer.js";
import { byId, h, setList, setText, show } from "./dom.js";
import { sender } from "./parties.js";
import { wordsOf } from "./words.js";

const MOST_SHOWN = 200; // as many as a snapshot holds

let announced = 0;

export function setUpMail() {
  byId("read").onclick = async () => {
    byId("exchanges-heading").focus();
    let taken;
    do taken = await attempt("inbox");
    while (taken?.left && taken.messages.length);
  };
}

export function drawMail() {
  const letters = [...board.unread.values()].slice(-MOST_SHOWN).reverse();
  show(byId("mail"), letters.length);
  setList(byId("letters"), letters, (letter) => letter.message_id, letterView);
}

/** Also in a tab that is hidden, and so not drawn. */
export function announceMail() {
  const { size } = board.unread;
  document.title = `${size ? `(${size}) ` : ""}xmsg${board.isDemo ? " demo" : ""}`;
  if (size > announced) setText(byId("announcer"), `Mail for you: ${size} unread.`);
  announced = size;
}

function letterView() {
  const [party, time, words] = [partyView(), timeView(), wordsView()];
  const reply = h("button.primary", { type: "button" }, "Reply");
  const head = h("header", {}, h("h3.parties", {}, party.element), time.element, reply);
  function update(letter) {
    party.update(sender(letter));
    time.update(letter.sent_at);
    words.update(wordsOf(letter.message_id));
    show(reply, letter.purpose !== "notice");
    reply.onclick = () => replyTo(letter);
  }
  return { element: h("li.card.letter", {}, head, words.element), update };
}
