// Calls that the person makes, and telling them when one is refused.

import { call } from "./connection.js";
import { byId, plural, setRemedy, setText, show } from "./dom.js";

let shown = null;

/** Resolves to the answer, or to null once the page shows why there is none. */
export async function attempt(action, fields) {
  complain(null);
  const answer = await call(action, fields);
  if (answer.status === "ok") return answer;
  complain(answer);
  return null;
}

/** Asks first, and says how much is at stake. `receiver` is a name. */
export async function cancelMail(ids, receiver) {
  if (!confirm(`Cancel ${plural(ids.length, "message")} for ${receiver}? This cannot be undone.`)) return;
  for (const id of ids) if (!(await attempt("cancel", { message_id: id }))) return;
}

/** For when the daemon is back, or is switched on: a complaint with this `error` is no longer true. */
export function withdrawComplaint(error) {
  if (shown?.error === error) complain(null);
}

function complain(refusal) {
  shown = refusal;
  show(byId("complaint"), refusal);
  setText(byId("fault"), refusal?.detail ?? ""); // it may quote titles
  setRemedy(byId("cure"), refusal?.remedy ?? "");
}
