// Events change the board, and the views draw the board.

import { board } from "./board.js";
import { addressTo, drawComposer, setUpComposer } from "./composer.js";
import { call, listen } from "./connection.js";
import { drawExchanges, setUpExchanges, showAllWords } from "./exchanges.js";
import { fly } from "./flights.js";
import { announceMail, drawMail, setUpMail } from "./mail.js";
import { nodeOf } from "./parties.js";
import { drawWith, redraw, respond } from "./redraw.js";
import { drawStage, setUpStage } from "./stage.js";
import { drawStanding, setUpStanding } from "./standing.js";
import { forgetFailures } from "./words.js";

const MOST_WAITING = 500; // flights; a window that is covered draws no frames, though it is not hidden
const LISTING_REST = 5000; // milliseconds between two listings that traffic with other nodes sets off

const flights = []; // they start after the next drawing, which may be the first to have their ends in it
let listedAt = -Infinity;

function receive(events) {
  for (const event of events) {
    if (event.event === "snapshot" && event.demo && !board.switches) showAllWords();
    const flight = board.apply(event);
    if (flight && !document.hidden && flights.length < MOST_WAITING) flights.push(flight);
    if (flight && leavesNode(flight) && performance.now() - listedAt > LISTING_REST) listOtherNodes();
    if (event.event === "snapshot") {
      forgetFailures();
      listOtherNodes();
    }
  }
  announceMail();
  redraw();
}

const leavesNode = ({ from, to }) => [from, to ?? from].some((address) => nodeOf(address) !== board.here);

async function listOtherNodes() {
  listedAt = performance.now();
  const { recipients } = await call("list");
  if (recipients) board.setElsewhere(recipients);
  redraw();
}

function choose(recipient) {
  board.chosen = board.chosen?.address === recipient.address ? null : recipient;
  if (board.chosen) addressTo(recipient);
  respond();
}

drawWith(() => {
  for (const draw of [drawStanding, drawStage, drawMail, drawExchanges, drawComposer]) draw();
  flights.splice(0).forEach(fly);
});
setUpStanding();
setUpStage(choose);
setUpMail();
setUpExchanges();
setUpComposer();
addEventListener("focus", () => board.isLive && listOtherNodes());
listen(receive);
