// Puts the entries of a pi session into the rows that trace.mjs reads.
import { INTERRUPTED, textOf } from '../plugin/trace.mjs'

export const SETTLED = 'xmsg-settled' // an entry that ends a run with mail in it. The model is not shown such entries
const LIMIT = /\b(402|429)\b|rate.?limit|usage.?limit|quota/i // pi records only the provider's words

/** A message with no tool call is not yet the end: pi may try again, compact, or be made to go on by an extension. */
export function rowsOf(entries, isRunning) {
  const edits = entries.filter(({ type, replacement }) => type === 'context_edit' && replacement === null)
  const discarded = new Set(edits.map(({ targetId }) => targetId)) // attempts that pi makes again from their start
  const rows = []
  let last // the entry with which the turn ends, unless the model goes on
  const end = () => {
    if (last) rows.push(answerOf(last.message), { kind: 'end', failure: failureOf(last.message) })
    last = undefined
  }
  for (const entry of entries) {
    const { type, customType, message } = entry
    if (type === 'custom_message' && customType === 'xmsg') {
      const { id, quiet } = entry.details
      if (!quiet) end()
      rows.push({ kind: quiet ? 'note' : 'mail', id, text: textOf(entry.content) })
    } else if (type === 'custom' && customType === SETTLED) {
      if (!last) rows.push(entry.data.aborted ? INTERRUPTED : { kind: 'end' })
      end()
    } else if (message?.role === 'user') {
      end()
      rows.push({ kind: 'typed' })
    } else if (message?.role === 'toolResult') {
      rows.push({ kind: 'result', text: textOf(message.content) })
    } else if (message?.role === 'assistant') {
      if (last && !discarded.has(last.id) && !failureOf(last.message)) rows.push(answerOf(last.message))
      const callsTools = message.content.some((block) => block.type === 'toolCall') // whatever its `stopReason`
      last = callsTools && !failureOf(message) ? undefined : entry
    }
  }
  if (!isRunning) end()
  return rows
}

const answerOf = ({ content, stopReason }) => ({ kind: 'answer', text: textOf(content), isCut: stopReason === 'length' })

function failureOf({ stopReason, errorMessage: words = '' }) {
  if (!['error', 'aborted'].includes(stopReason)) return undefined
  if (stopReason === 'aborted' || /operation was aborted/i.test(words)) return { outcome: 'interrupted' }
  const status = words.match(/\b[45]\d\d\b/)
  return { outcome: LIMIT.test(words) ? 'limit' : 'error', detail: status ? `HTTP ${status[0]}` : stopReason }
}
