// Addresses, `NAME[~FORK][/CHILD]@NODE`, and what to call those who have them.

export const nodeOf = (address) => address.slice(address.lastIndexOf("@") + 1);
export const localPart = (address) => address.slice(0, address.lastIndexOf("@"));
export const parentOf = (address) => address.replace(/\/[^@]*/, "");
export const pairOf = (one, other) => [one, other].sort().join(" ");

export const sender = (message) => ({
  address: message.from,
  harness: message.from_harness,
  title: message.from_title,
});
export const receiver = (message) => ({ address: message.to, harness: message.to_harness, title: message.to_title });

/** Names a party that is not the person by its title, else by the start of its id. */
export function nameOf({ address, harness, title }, here) {
  if (address === `user@${here}`) return "You";
  if (title) return title;
  const name = nodeOf(address) === here ? localPart(address) : address;
  return harness ? name.replace(/^([0-9a-f]{8})-[0-9a-f-]+/, "$1") : name;
}
