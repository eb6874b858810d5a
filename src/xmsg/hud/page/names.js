// What to call each party, so that no two read alike even where only a part of a name has room.

import { localPart, nodeOf } from "./parties.js";

const SURE = 14; // characters of a name that show wherever it is written
// The end of a shared beginning, which gives the difference its sense: the "region " of "region 4".
const [LAST_WORDS, LAST_LETTERS] = [/(?<=[\s_/-]).{0,9}$/su, /.{0,6}$/su];
const SHORTEST_ID = 6;

/** By its name or title, else by the start of its id. */
export function plainName({ address, harness, name, title }, here) {
  if (address === `user@${here}`) return "You";
  if (name || title) return name || title;
  const id = nodeOf(address) === here ? localPart(address) : address;
  return harness ? id.replace(/^([0-9a-f]{8})-[0-9a-f-]+/, "$1") : id;
}

/**
 * Maps each address to a name in two parts: a start that it shares with others, and the rest. Where that is not enough,
 * its folder or id goes in front.
 */
export function distinctNames(parties, here) {
  const plain = parties.map((party) => plainName(party, here));
  const split = withNeighbours(plain, splitAtDifference);
  const named = parties.map((party, index) => ({ party, parts: split.get(plain[index]) }));
  const sureToShow = ([start, rest]) => start.slice(0, 1) + rest.slice(0, SURE);
  const names = new Map();
  for (const alike of Map.groupBy(named, ({ parts }) => sureToShow(parts)).values()) {
    const tags = alike.length > 1 ? tagsOf(alike.map(({ party }) => party)) : null;
    for (const [index, { party, parts }] of alike.entries()) {
      names.set(party.address, tags ? ["", `${tags[index]}: ${parts.join("")}`] : parts);
    }
  }
  return names;
}

/** Maps each text to `make(text, shared)`, where `shared` is the length of the longest start it has with another. */
function withNeighbours(texts, make) {
  const sorted = [...new Set(texts)].sort();
  const shared = (text, at) => Math.max(sharedLength(text, sorted[at - 1]), sharedLength(text, sorted[at + 1]));
  return new Map(sorted.map((text, at) => [text, make(text, shared(text, at))]));
}

function sharedLength(one, other = "") {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length += 1;
  return length;
}

function splitAtDifference(text, shared) {
  if (shared < SURE) return ["", text];
  const start = text.slice(0, shared);
  const { index } = start.match(LAST_WORDS) ?? start.match(LAST_LETTERS);
  return [text.slice(0, index), text.slice(index)];
}

function tagsOf(parties) {
  const folder = (path) => path?.split("/").at(-1);
  for (const tagOf of [(one) => folder(one.repository), (one) => folder(one.cwd), (one) => nodeOf(one.address)]) {
    const tags = parties.map(tagOf);
    if (tags.every(Boolean) && new Set(tags.map((tag) => tag.slice(0, SURE))).size === tags.length) return tags;
  }
  const addresses = parties.map((one) => one.address);
  const ids = withNeighbours(addresses, (address, shared) => {
    const end = Math.max(SHORTEST_ID, shared + 2);
    const id = shared <= localPart(address).length ? localPart(address) : address;
    return id.slice(end > SURE ? end - SHORTEST_ID : 0, end);
  });
  return addresses.map((address) => ids.get(address));
}
