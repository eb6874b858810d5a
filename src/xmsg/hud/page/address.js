// The page's address names the exchange that is open in the reader, so that a reload and Back both work.

export function readerLink(id, sought = []) {
  return `#${new URLSearchParams({ read: id, ...(sought.length && { find: sought.join(" ") }) })}`;
}

/** `id` is null while the reader is closed. */
export function readerAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return { id: fields.get("read"), sought: wordsIn(fields.get("find") ?? "") };
}

export const wordsIn = (text) => text.split(/\s+/).filter(Boolean);
