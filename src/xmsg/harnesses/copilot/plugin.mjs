// xmsg's extension for GitHub Copilot CLI, which runs it in a child process for each session.
import { readdir } from 'node:fs/promises'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { Client, installedConfig } from '../plugin/client.mjs'
import { INTERRUPTED, readJsonLines, traceRows } from '../plugin/trace.mjs'

const FOLDER = resolve(process.env.COPILOT_HOME || `${homedir()}/.copilot`)
const HELLO = {
  harness: {
    name: 'copilot',
    label: 'Copilot CLI',
    frames: ['<current_datetime', '<system_reminder', '<system_notification', '<reminder'],
    result_chars: 5_120, // Copilot moves a result of more than 20,480 bytes to a file, and a character may be four
    session_variable: 'COPILOT_AGENT_SESSION_ID',
  },
  features: ['stored', 'urgent'],
  pid: process.ppid,
  folder: FOLDER,
}
const SOURCE = 'agent-xmsg-' // and the message's id. It is what tells mail from the person's words
const QUESTION_TOOLS = ['ask_user', 'exit_plan_mode']
const TELLING_EVENTS = /^(user\.message|session\.(idle|title_changed|context_changed)|subagent\.|permission\.|tool\.execution_(start|complete))/
const LOOK_MS = 1_000 // an extension gets no event for an approval dialog, so a busy session is looked at
const SHOWN_CHARS = 2_000

/** @param joinSession The SDK's, which only the extension's entry file can import. */
export async function connect(joinSession) {
  let session, state, timer
  const offered = { tools: [], instructions: '' }
  const client = new Client(
    {
      hello: HELLO,
      readyMs: 20_000, // an extension can give tools only as it joins
      async sessions() {
        clearTimeout(timer)
        if (!state) return []
        const described = await describe(session, state)
        if (described.status !== 'idle') timer = setTimeout(() => client.announce(), LOOK_MS).unref()
        return [{ ...described, has_tools: tools.length > 0 }]
      },
      deliver: (request) => deliver(session, request),
      trace: (request) => (state && request.session === session.sessionId ? trace(session, state, request) : traceStored(request)),
      tools: (listed, instructions) => Object.assign(offered, { tools: listed, instructions }),
    },
    installedConfig(),
  )
  await client.ready
  // The system prompt is the session's own, so the instructions go with the first tool.
  const tools = offered.tools.map((tool, index) => define(client, tool, index ? '' : offered.instructions))
  session = await joinSession({ tools })

  const early = []
  session.on((event) => {
    if (state) state.note(event)
    else early.push(event)
    if (TELLING_EVENTS.test(event.type)) client.announce()
  })
  const history = await session.getEvents()
  const known = new Set(history.map(({ id }) => id))
  state = new State(history)
  for (const event of early) if (!known.has(event.id)) state.note(event)
  client.announce()
}

function define(client, { name, description, inputSchema }, instructions) {
  return {
    name,
    description: `${description}\n\n${instructions}`.trim(),
    parameters: inputSchema,
    defer: 'never',
    handler: (args, { sessionId, agentId, signal }) =>
      // Copilot would hide a thrown error's words from the model.
      client.call(name, args, agentId || sessionId, signal).catch(({ message }) => ({
        resultType: 'failure',
        textResultForLlm: message,
        error: message,
      })),
  }
}

const isTyped = ({ type, data, agentId }) =>
  type === 'user.message' && !agentId && !data.isAutopilotContinuation && (data.source ?? 'user') === 'user'

/** What a session's events have said so far. */
class State {
  prompted = ''
  rows = []
  subagents = new Map()
  questions = new Set()

  constructor(events) {
    for (const event of events) this.rows.push(...rowsOf(event))
  }

  note(event) {
    const { type, data, agentId } = event
    this.rows.push(...rowsOf(event))
    if (isTyped(event)) this.prompted = event.id
    else if (type === 'subagent.started') this.subagents.set(agentId, { id: agentId, type: data.agentName })
    else if (type === 'subagent.completed' || type === 'subagent.failed') this.subagents.delete(agentId)
    else if (type === 'tool.execution_start' && QUESTION_TOOLS.includes(data.toolName)) this.questions.add(data.toolCallId)
    else if (type === 'tool.execution_complete') this.questions.delete(data.toolCallId)
    else if (type === 'session.idle') this.questions.clear()
  }
}

async function describe({ rpc, sessionId }, { prompted, subagents, questions }) {
  const [{ workingDirectory }, { name }, { processing }, approvals] = await Promise.all([
    rpc.metadata.snapshot(),
    rpc.name.get(),
    rpc.metadata.isProcessing(),
    rpc.permissions.pendingRequests(),
  ])
  const isAsking = approvals.items.length > 0 || questions.size > 0
  return {
    id: sessionId,
    title: name && !name.startsWith('[xmsg') ? name : '', // Copilot names a session after its first message
    cwd: workingDirectory,
    prompted,
    subagents: [...subagents.values()].filter(({ id }) => id),
    ...(isAsking ? { status: 'waiting', reason: 'it has asked its user something' } : { status: processing ? 'busy' : 'idle' }),
  }
}

async function deliver(session, { message_id: id, text, urgent }) {
  const { processing } = await session.rpc.metadata.isProcessing()
  if (processing && !urgent) throw new Error('it is no longer idle')
  // Copilot draws no message that has a source.
  await session.log(text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS).toWellFormed()}…` : text)
  // An error here would promise that nothing was taken, which only the record can say.
  await session.send({ prompt: text, source: SOURCE + id, mode: urgent ? 'immediate' : 'enqueue' }).catch(console.warn)
  return { state: 'pending' }
}

/** A cancel throws waiting messages away with no event, so only a running turn or the queue can still hold one. */
async function trace({ rpc }, { rows }, request) {
  const queued = (await rpc.queue.pendingItems()).items.find(({ source }) => source === SOURCE + request.message_id)
  if (queued && request.withdraw && (await rpc.queue.removeAt({ id: queued.id })).removed) return { state: 'absent' }
  const { processing } = await rpc.metadata.isProcessing()
  return traceRows(rows, request, processing || Boolean(queued))
}

async function traceStored(request) {
  const folder = `${FOLDER}/session-state/${request.session}`
  // This process may hold it in another session, whose own extension has yet to attach.
  const isOpenHere = (await readdir(folder)).includes(`inuse.${process.ppid}.lock`)
  return traceRows((await readJsonLines(`${folder}/events.jsonl`)).flatMap(rowsOf), request, isOpenHere)
}

/** @returns {import('../plugin/trace.mjs').Row[]} */
function rowsOf(event) {
  const { type, data, agentId } = event
  if (type === 'tool.execution_complete') {
    const text = data.result?.content ?? ''
    return text.includes('"message_id"') ? [{ kind: 'result', text }] : []
  }
  if (agentId) return []
  if (type === 'user.message') {
    const id = data.source?.startsWith(SOURCE) && data.source.slice(SOURCE.length)
    if (!id && !isTyped(event)) return []
    const earlier = data.delivery === 'steering' ? [] : [INTERRUPTED]
    return [...earlier, id ? { kind: 'mail', id, text: data.content } : { kind: 'typed' }]
  }
  if (type === 'assistant.message') {
    const goesOn = data.toolRequests?.length || data.phase === 'commentary' || data.chunkIndex + 1 < data.chunkCount
    return goesOn ? [] : [{ kind: 'answer', text: data.content }, { kind: 'end' }]
  }
  if (type === 'abort') return [INTERRUPTED]
  if (type === 'session.shutdown' || type === 'session.resume') return [{ kind: 'end', failure: { outcome: 'exited' } }]
  return type === 'session.error' ? [{ kind: 'end', failure: failureOf(data) }] : []
}

function failureOf({ errorType, statusCode }) {
  const isLimit = ['rate_limit', 'quota'].includes(errorType) || [402, 429].includes(statusCode)
  return { outcome: isLimit ? 'limit' : 'error', detail: statusCode ? `${errorType}, HTTP ${statusCode}` : errorType }
}
