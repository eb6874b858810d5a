// When the page is drawn: in the next frame, never more often than is restful, and not at all while it is hidden.

const REST = 100; // milliseconds between two drawings

let draw = () => {};
let isDue = false;
let drawnAt = -REST;

export function drawWith(drawing) {
  draw = drawing;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  setTimeout(requestAnimationFrame, drawnAt + REST - performance.now(), () => {
    isDue = false;
    drawnAt = performance.now();
    draw();
  });
}
