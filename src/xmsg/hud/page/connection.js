// The way to `xmsg hud`: events come over a WebSocket, and each call is a POST.

const FIRST_RETRY = 250; // milliseconds
const SLOWEST_RETRY = 15_000;

const HUD_GONE = {
  status: "error",
  error: "unavailable",
  detail: "The `xmsg hud` that served this page has ended.",
  remedy: "Run it again, and open its new link.",
};

/** Resolves to the daemon's answer, whose `status` is "ok" or "error". Never rejects. */
export const call = (action, fields = {}) => post("call", JSON.stringify({ action, ...fields }));

/** Resolves to the text's Markdown as a tree, or to undefined if `xmsg hud` has gone. */
export const outlineOf = async (text) => (await post("outline", text)).outline;

async function post(path, body) {
  try {
    const response = await fetch(path, { method: "POST", body });
    return await response.json();
  } catch {
    return HUD_GONE;
  }
}

export function listen(onEvents, retry = FIRST_RETRY) {
  const socket = new WebSocket(`ws://${location.host}${location.pathname}events`);
  socket.onmessage = ({ data }) => {
    retry = FIRST_RETRY;
    onEvents(JSON.parse(data));
  };
  socket.onclose = () => {
    onEvents([{ event: "away", ...HUD_GONE, isHudGone: true }]);
    setTimeout(listen, retry, onEvents, Math.min(2 * retry, SLOWEST_RETRY));
  };
}
