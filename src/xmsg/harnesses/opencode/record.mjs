// Puts the messages of an opencode 1 session into the rows that trace.mjs reads.
import { finished, INTERRUPTED, subagent } from '../plugin/trace.mjs'

export const mailIn = (parts) => parts.find((part) => part.metadata?.xmsg)
export const isTyped = (parts) => !mailIn(parts) && parts.some((part) => part.type === 'text' && !part.synthetic)
const textsOf = (parts) => parts.flatMap((part) => (part.type === 'text' ? [part.text] : []))

/** A message is stored at once, but the model has seen only those up to the parent of its latest step. */
export function rowsOf(messages) {
  const parent = messages.findLast(({ info }) => info.role === 'assistant')?.info.parentID
  const lastSeen = messages.findIndex(({ info }) => info.id === parent)
  let prompt // the first text of the last one
  let willReplay = false // after a context overflow opencode compacts, and stores the last prompt again
  return messages.flatMap(({ info, parts }, index) => {
    if (info.role === 'assistant') {
      willReplay &&= Boolean(info.summary)
      return info.summary && !info.error ? [] : stepRows(info, parts)
    }
    const mail = mailIn(parts)
    const notes = parts.filter(({ metadata }) => metadata?.quiet).map(({ text }) => ({ kind: 'note', text }))
    if (mail?.metadata.quiet || index > lastSeen) return notes
    const compaction = parts.find(({ type }) => type === 'compaction')
    if (compaction) willReplay = Boolean(compaction.overflow)
    if (compaction || (willReplay && textsOf(parts)[0] === prompt)) return notes
    prompt = textsOf(parts)[0]
    return [...inputRows(parts), ...notes]
  })
}

function inputRows(parts) {
  const mail = mailIn(parts)
  if (mail) {
    // A turn that a refused permission or a kill ends leaves no sign of that.
    const earlier = mail.metadata.joins ? [] : [INTERRUPTED]
    return [...earlier, { kind: 'mail', id: mail.metadata.xmsg, text: mail.text }]
  }
  if (isTyped(parts)) return [{ kind: 'typed' }]
  const task = textsOf(parts)[0]?.match(/^<task id="([^"]+)"/)
  return task ? finished(task[1]) : []
}

function stepRows({ time, finish, error }, parts) {
  const calls = parts.filter(({ type }) => type === 'tool')
  const results = calls.flatMap(({ tool, state: { output, metadata } }) => [
    { kind: 'result', text: output },
    ...(tool === 'task' && metadata?.background && metadata.jobId ? [subagent(metadata.jobId)] : []),
  ])
  if (error) return [...results, { kind: 'end', failure: failureOf(error) }]
  const callsTools = calls.some(({ metadata }) => !metadata?.providerExecuted) // the provider's own need no more steps
  if (!time.completed || !finish || callsTools || finish === 'tool-calls') return results
  // With no known reason for the stop, opencode asks the model to go on.
  const answer = { kind: 'answer', text: textsOf(parts).join('\n'), isCut: ['length', 'unknown'].includes(finish) }
  return finish === 'unknown' ? [answer] : [...results, answer, { kind: 'end' }]
}

function failureOf({ name, data: { statusCode = 0 } = {} }) {
  if (name === 'MessageAbortedError') return { outcome: 'interrupted' }
  const detail = statusCode ? `${name}, HTTP ${statusCode}` : name
  return { outcome: [402, 429].includes(statusCode) ? 'limit' : 'error', detail }
}
