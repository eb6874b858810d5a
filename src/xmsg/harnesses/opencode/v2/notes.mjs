// Notes for a prompt that was queued during a turn of opencode 2, and so had no idle moment before it.
//
// All that enters a running session's inbox gets a model request of its own. So these notes are kept in the session's
// metadata, under the id of their prompt, and are put behind that prompt in each request.

/** @returns {Record<string, string>} */
export const notesOf = (session) => session.metadata?.xmsgNotes ?? {}

export async function addNotesToRequests(ctx, client) {
  await ctx.session.hook('context', async (request) => {
    await fetchNotes(ctx, client, request).catch(console.warn) // xmsg sends again what was not kept
    await insertNotes(ctx, request)
  })
  await ctx.session.hook('compaction', (request) => insertNotes(ctx, request))
}

async function fetchNotes(ctx, client, { sessionID, messages }) {
  const last = messages.findLast(({ id, role }) => role === 'assistant' || (role === 'user' && id))
  const text = last?.role === 'user' && (await client.takeNotes(sessionID))
  if (!text) return
  const session = await ctx.session.get({ sessionID })
  const earlier = notesOf(session)[last.id] // if the request is being tried again
  const xmsgNotes = { ...notesOf(session), [last.id]: earlier ? `${earlier}\n\n${text}` : text }
  await ctx.session.update({ sessionID, metadata: { ...session.metadata, xmsgNotes } })
}

async function insertNotes(ctx, request) {
  const notes = notesOf(await ctx.session.get({ sessionID: request.sessionID }))
  request.messages = request.messages.flatMap((message) => {
    const text = notes[message.id]
    return text ? [message, { role: 'user', content: [{ type: 'text', text }] }] : [message]
  })
}
