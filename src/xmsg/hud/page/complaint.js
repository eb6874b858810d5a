// Calls that the person makes, and telling them when one is refused.

import { call } from "./connection.js";
import { byId, setText } from "./dom.js";

/** Resolves to the answer, or to null once the page shows why there is none. */
export async function attempt(action, fields) {
  setText(byId("complaint"), "");
  const answer = await call(action, fields);
  if (answer.status === "ok") return answer;
  setText(byId("complaint"), `${answer.detail} ${answer.remedy}`);
  return null;
}
