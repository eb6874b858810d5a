// When the page is drawn: in the next frame, but not while it is hidden, and the less often the more is going on.

const REST_FOR_EACH = 50; // milliseconds after a drawing, for each change that it took in
const LONGEST_REST = 500;

let draw = () => {};
let changes = 0;
let restsUntil = 0;

export function drawWith(drawing) {
  draw = drawing;
}

export function redraw() {
  changes += 1;
  if (changes === 1) setTimeout(requestAnimationFrame, restsUntil - performance.now(), drawNow);
}

/** For what the person does, which must not wait. */
export function respond() {
  requestAnimationFrame(() => draw());
}

function drawNow() {
  restsUntil = performance.now() + Math.min(LONGEST_REST, changes * REST_FOR_EACH);
  changes = 0;
  draw();
}
