// Events change the board, and the views draw the board.

import { board } from "./board.js";
import { withdrawComplaint } from "./complaint.js";
import { drawComposer, setUpComposer, suggest } from "./composer.js";
import { call, listen } from "./connection.js";
import { drawExchanges, relist, setUpExchanges, showAllWords } from "./exchanges.js";
import { fly } from "./flights.js";
import { drawNeeds, loadNeeds, setUpNeeds } from "./needs.js";
import { nodeOf } from "./parties.js";
import { drawReader, setUpReader, updateReader } from "./reader.js";
import { drawWith, redraw } from "./redraw.js";
import { drawStage, setUpStage } from "./stage.js";
import { drawStanding, setUpStanding } from "./standing.js";
import { drawKeepingStill, setUpStillness } from "./stillness.js";
import { forgetFailures } from "./words.js";

const MOST_WAITING = 500; // flights; a window that is covered draws no frames, though it is not hidden
const LISTING_REST = 5000; // milliseconds between two listings that traffic with other nodes sets off

const flights = []; // they start after the next drawing, which may be the first to have their ends in it
let listedAt = -Infinity;

function receive(events) {
  for (const event of events) {
    if (event.event === "snapshot" && event.demo && !board.switches) showAllWords();
    if (event.event === "recipient" && comesBack(event.recipient)) forgetFailures();
    const flight = board.apply(event);
    if (flight && !document.hidden && flights.length < MOST_WAITING) flights.push(flight);
    if (flight && leavesNode(flight) && performance.now() - listedAt > LISTING_REST) listOtherNodes();
    if (event.event === "snapshot") {
      withdrawComplaint("unavailable");
      forgetFailures();
      listOtherNodes();
      relist();
    }
  }
  if (events.some(({ event }) => event === "snapshot" || event === "needs")) loadNeeds();
  if (board.switches?.enabled && events.some(({ event }) => event === "switches")) withdrawComplaint("disabled");
  updateReader(events);
  redraw();
}

const isThere = ({ status }) => ["idle", "busy", "waiting"].includes(status);
const comesBack = (recipient) => isThere(recipient) && !isThere(board.party(recipient.address));
const leavesNode = ({ from, to }) => [from, to ?? from].some((address) => nodeOf(address) !== board.here);

async function listOtherNodes() {
  listedAt = performance.now();
  const { recipients } = await call("list");
  if (recipients) board.setElsewhere(recipients);
  redraw();
}

function choose(recipient) {
  board.chosen = board.chosen?.address === recipient.address ? null : recipient;
  if (board.chosen) suggest(recipient);
  relist();
}

drawWith(() => {
  if (!board.switches && !board.away) return;
  board.chooseNames();
  drawKeepingStill(() => {
    for (const draw of [drawStanding, drawStage, drawReader, drawNeeds, drawExchanges, drawComposer]) draw();
  });
  flights.splice(0).forEach(fly);
});
setUpStanding();
setUpStage(choose);
setUpNeeds();
setUpExchanges();
setUpComposer();
setUpReader();
setUpStillness();
addEventListener("focus", () => {
  forgetFailures();
  if (board.isLive) listOtherNodes();
});
listen(receive);
