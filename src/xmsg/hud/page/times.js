// Times as the person's own clock has them.

const UTC = /\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?Z/g;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export function localTime(at) {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock.format(date) : `${calendar.format(date)}, ${clock.format(date)}`;
}

/** For xmsg's own reasons, which give times in UTC. */
export const withLocalTimes = (text) => text.replace(UTC, (at) => (Date.parse(at) ? localTime(at) : at));
