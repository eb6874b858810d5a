// Addresses, `NAME[~FORK][/CHILD]@NODE`, and the parties that have them.

export const nodeOf = (address) => address.slice(address.lastIndexOf("@") + 1);
export const localPart = (address) => address.slice(0, address.lastIndexOf("@"));
export const parentOf = (address) => address.replace(/\/[^@]*/, "");
export const conversationOf = (address) => address.replace(/[~/][^@]*/, "");
export const involves = (party, address) => [address, parentOf(address), conversationOf(address)].includes(party);
export const isConsultant = (address) => localPart(address).endsWith("-consultant");
export const pairOf = (one, other) => [one, other].sort().join(" ");

export const sender = (message) => ({
  address: message.from,
  harness: message.from_harness,
  title: message.from_title,
});
export const receiver = (message) => ({ address: message.to, harness: message.to_harness, title: message.to_title });
