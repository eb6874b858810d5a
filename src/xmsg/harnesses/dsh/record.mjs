// Puts the events of a DeepSeek Harness session into the rows that trace.mjs reads.
import { backgroundShell, finished, subagent, textOf } from '../plugin/trace.mjs'

const QUESTION_TOOLS = ['ask_user_question', 'exit_plan_mode']
const SUBAGENT_AT_WORK = /^(?:started subagent|message delivered to agent) ([0-9a-f-]{36})$/
// A message's id in dsh is a UUID that starts with "xmsg" in hex. It is what tells send as me from the person's words.
const OUR_IDS = '786d7367-0000-4000-8000-'

export const idFor = (messageId) => OUR_IDS + messageId.slice(-12)
export const isOurs = (message) => message.id.startsWith(OUR_IDS)
export const isNote = (message) => isOurs(message) && Boolean(message.source.quiet)
export const isTyped = ({ type, data }) => type === 'user/message' && data.source.kind === 'user' && !isOurs(data)
export const isQuestion = ({ type, data }) => type === 'tool/call' && QUESTION_TOOLS.includes(data.name)

/** The notes that this event puts into the inbox. From then on they count as delivered, since the plugin keeps them there. */
export const notesIn = ({ type, data }) => (type === 'agent/inbox/spliced' ? data.inserted.filter(isNote) : [])

export function rowsOf(events) {
  const rows = []
  const tools = new Map() // the tool of each call
  let aside = '' // what the last message said beside a tool call, which is the answer if that call ends the turn
  for (const event of events) {
    const { type, data } = event
    rows.push(...notesIn(event).map((note) => rowOf('note', note)))
    if (isTyped(event) || isQuestion(event)) rows.push({ kind: 'typed' })
    else if (type === 'user/message') rows.push(...inputRows(data))
    else if (type === 'tool/call') tools.set(data.callId, data.name)
    else if (type === 'tool/result') rows.push(...resultRows(data.message, tools.get(data.message.toolCallId)))
    else if (type === 'job/registered') rows.push(taskOf(data))
    else if (type === 'job/settled') rows.push({ kind: 'done', id: data.jobId, isCancelled: data.cause === 'teardown' })
    else if (type === 'assistant/message') {
      const text = textOf(data.message.content)
      const callsTools = data.message.content.some((block) => block.type === 'tool-call')
      aside = callsTools ? text : ''
      if (!callsTools) rows.push({ kind: 'answer', text })
    } else if (type === 'turn/end') {
      rows.push({ kind: 'answer', text: aside, isCut: data.reason.kind === 'max-tokens' })
      rows.push({ kind: 'end', failure: failureOf(data.reason, event.time) })
      aside = ''
    }
  }
  return rows
}

const rowOf = (kind, { id, content }) => ({ kind, id: `m-${id.slice(-12)}`, text: textOf(content) })

function inputRows(message) {
  const { source } = message
  const text = textOf(message.content)
  if (isOurs(message)) return [rowOf(isNote(message) ? 'note' : 'mail', message)]
  if (source.kind === 'subagent-settled') return finished(source.senderSessionId)
  if (source.kind === 'agent-message') return [{ kind: 'woken', id: source.senderSessionId }]
  return source.kind === 'tool-jobs' ? finished(text.match(/^background job (\S+)/)?.[1]) : []
}

/** A subagent always runs in the background, and a message sets one running again. */
function resultRows({ content }, tool = '') {
  const text = textOf(content)
  const [, child] = (/^(subagent|send_message)/.test(tool) && text.match(SUBAGENT_AT_WORK)) || []
  return [{ kind: 'result', text }, ...(child ? [subagent(child)] : [])]
}

/** Every command is a job, but only one in the background outlasts its turn. */
function taskOf({ jobId: id, kind }) {
  return ['workflow', 'subagent'].includes(kind) ? { kind: 'task', id, text: `a ${kind}` } : backgroundShell(id)
}

function failureOf({ kind, reason, error }, time) {
  if (['completed', 'max-tokens'].includes(kind)) return undefined
  if (kind === 'interrupted' || reason?.kind === 'disposed') return { outcome: 'exited' }
  if (kind === 'aborted') return { outcome: 'interrupted' }
  const detail = error ? error.code + (error.status ? `, HTTP ${error.status}` : '') : kind
  if (!['RATE_LIMIT', 'QUOTA'].includes(error?.code)) return { outcome: 'error', detail }
  return { outcome: 'limit', detail, resets_at: error.providerRetryAfterMs && (time + error.providerRetryAfterMs) / 1000 }
}
