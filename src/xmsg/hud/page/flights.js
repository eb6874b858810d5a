// Which planes fly, and when. Two parties have one plane between them at a time: a message that goes the same way
// joins it and raises its number, and any other waits for it to land.

import { pairOf } from "./parties.js";
import { launch } from "./planes.js";
import { isInView } from "./stage.js";

const MOST_ROUTES = 12; // more planes than this would say nothing, so the rest are only listed
const MOST_REFUSALS = 3; // these fly even then

const routes = new Map(); // by pair: the flight in the air, then those that wait

/** `flight` has a `kind` (out, back or refused), `from`, `to`, and for a refused one its `refusal`. */
export function fly(flight) {
  const pair = pairOf(flight.from, flight.to ?? "");
  const route = routes.get(pair);
  const twin = route?.find((one) => one.kind === flight.kind && one.from === flight.from);
  if (twin) {
    twin.count += 1;
    twin.plane?.setCount(twin.count);
  } else if (route) {
    route.push({ ...flight, count: 1 });
  } else if (hasRoomFor(flight)) {
    routes.set(pair, [{ ...flight, count: 1 }]);
    requestAnimationFrame(() => follow(pair));
  }
}

function hasRoomFor({ refusal, from, to }) {
  if (!refusal) return routes.size < MOST_ROUTES && (isInView(from) || isInView(to));
  return [...routes.values()].filter(([first]) => first.refusal).length < MOST_REFUSALS;
}

async function follow(pair) {
  const route = routes.get(pair);
  while (route.length) {
    route[0].plane = launch(route[0], routes.size);
    await route[0].plane.landed;
    route.shift();
  }
  routes.delete(pair);
}
