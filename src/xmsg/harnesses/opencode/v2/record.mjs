// Puts the messages of an opencode 2 session into the rows that trace.mjs reads.
import { backgroundShell, finished, subagent, textOf } from '../../plugin/trace.mjs'

/** A prompt that was queued behind an answer has a turn of its own, although the session never goes idle in between. */
export function rowsOf(messages) {
  let hasAnswered = false
  return messages.flatMap((message) => {
    const { type, metadata, text } = message
    if (type === 'assistant') {
      const rows = stepRows(message)
      hasAnswered = rows.some(({ kind, isCut }) => kind === 'answer' && !isCut)
      return rows
    }
    if (type === 'synthetic') return metadata?.xmsg ? [{ kind: 'note', text }] : newsRows(metadata ?? {})
    if (type !== 'idle' && type !== 'user') return []
    const end = type === 'idle' || hasAnswered ? [{ kind: 'end', failure: failureOf(message) }] : []
    hasAnswered = false
    if (type === 'idle') return end
    return [...end, metadata?.xmsg ? { kind: 'mail', id: metadata.xmsg, text } : { kind: 'typed' }]
  })
}

/** After the output limit, or a response that breaks off, opencode tells the model to go on where it stopped. */
function stepRows({ content, time, finish, error }) {
  const calls = content.filter(({ type }) => type === 'tool')
  const results = calls.flatMap(toolRows)
  if (!time.completed || calls.some(({ executed }) => !executed)) return results // the provider runs its own tools
  return [...results, { kind: 'answer', text: textOf(content), isCut: Boolean(error) || finish !== 'stop' }]
}

function toolRows({ state: { content = [], metadata } }) {
  const result = { kind: 'result', text: textOf(content) }
  if (metadata?.status !== 'running') return [result]
  if (metadata.shellID) return [result, backgroundShell(metadata.shellID)]
  return metadata.sessionID && content.length ? [result, subagent(metadata.sessionID)] : [result]
}

function newsRows({ source, childID, shellID }) {
  if (source === 'subagent') return finished(childID)
  return source === 'shell' ? finished(shellID) : []
}

function failureOf({ outcome, error, time }) {
  if (outcome === 'interrupted') return { outcome }
  if (outcome !== 'failed') return undefined
  const { type = 'unknown', status, retryAfterMs } = error ?? {}
  const detail = status ? `${type}, HTTP ${status}` : type
  if (![402, 429].includes(status)) return { outcome: 'error', detail }
  return { outcome: 'limit', detail, resets_at: retryAfterMs && (time.created + retryAfterMs) / 1000 }
}
