// xmsg's extension for GitHub Copilot CLI, which runs it in a child process for each session.
import { readdir } from 'node:fs/promises'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { Client, installedConfig, questionBefore, startOf, withInstructions } from '../plugin/client.mjs'
import { readJsonLines, traceRows } from '../plugin/trace.mjs'
import { Record, SOURCE } from './record.mjs'

const FOLDER = resolve(process.env.COPILOT_HOME || `${homedir()}/.copilot`)
const HELLO = {
  harness: {
    name: 'copilot',
    label: 'Copilot CLI',
    frames: ['<current_datetime', '<system_reminder', '<system_notification', '<reminder'],
    result_chars: 5_120, // Copilot moves a result of more than 20,480 bytes to a file, and a character may be four
    longest_wait: 3600,
    session_variable: 'COPILOT_AGENT_SESSION_ID',
  },
  features: ['stored', 'urgent'],
  pid: process.ppid,
  folder: FOLDER,
}
const QUESTION_TOOLS = ['ask_user', 'exit_plan_mode']
const DIALOG_EVENT = /^(?:elicitation|auto_mode_switch|session_limits_exhausted)\.(?:requested|completed)$/
const TELLING_EVENTS = [
  DIALOG_EVENT,
  /^(user\.message|system\.notification|assistant\.idle|subagent\.|permission\.|tool\.execution_(start|complete))/,
  /^session\.(idle|autopilot_stopped|\w+_changed)/,
]
const LOOK_MS = 1_000 // an extension gets no event for an approval dialog, so a busy session is looked at
const SHOWN_CHARS = 2_000

/** @param joinSession The SDK's, which only the extension's entry file can import. */
export async function connect(joinSession) {
  let session, state, timer
  let offered = []
  const client = new Client(
    {
      hello: HELLO,
      readyMs: 20_000, // an extension can give tools only as it joins
      async sessions() {
        clearTimeout(timer)
        if (!state) return []
        const described = await describe(session, state)
        if (!described) return []
        if (described.status !== 'idle') timer = setTimeout(() => client.announce(), LOOK_MS).unref()
        return [{ ...described, has_tools: tools.length > 0 }]
      },
      deliver: (request) => deliver(session, state, request),
      trace: (request) => (state && request.session === session.sessionId ? trace(session, state, request) : traceStored(request)),
      tools: (listed, instructions) => (offered = withInstructions(listed, instructions)),
    },
    installedConfig(),
  )
  await client.ready
  const run = async (name, args, { sessionId, agentId, toolCallId, signal }) => {
    const question = questionBefore(name, args)
    // With `--allow-all` Copilot has asked nothing.
    if (question && !state?.approved.delete(toolCallId) && (await hasPerson(session))) {
      await client.getConsent(sessionId, (choices, until) => choose(session, question, choices, until), signal)
    }
    return client.call(name, args, agentId || sessionId, signal)
  }
  const tools = offered.map((tool) => define(tool, run))
  session = await joinSession({ tools })

  const early = []
  session.on((event) => {
    if (state) state.note(event)
    else early.push(event)
    if (TELLING_EVENTS.some((pattern) => pattern.test(event.type))) client.announce()
  })
  session.connection?.onNotification('session.lifecycle', ({ type }) => {
    if (type === 'session.foreground' || type === 'session.background') client.announce()
  })
  const history = await session.getEvents()
  const known = new Set(history.map(({ id }) => id))
  state = new State(new Record(history, (entry) => session.rpc.log(entry).catch(console.warn)))
  for (const event of early) if (!known.has(event.id)) state.note(event)
  client.announce()
}

function define({ name, description, inputSchema }, run) {
  return {
    name,
    description,
    parameters: inputSchema,
    defer: 'never',
    // Copilot would hide a thrown error's words from the model.
    handler: (args, call) =>
      run(name, args, call).catch(({ message }) => ({ resultType: 'failure', textResultForLlm: message, error: message })),
  }
}

/** The print mode says that it can show a dialog, which nobody would answer. But it has no canvas and no `ask_user`. */
async function hasPerson({ capabilities, rpc }) {
  return capabilities.ui?.canvases || (await rpc.tools.getCurrentMetadata()).tools.some(({ name }) => name === 'ask_user')
}

/** Only the event that opens a dialog has the id by which it can be closed. */
function choose(session, question, choices, signal) {
  const stopListening = session.on('elicitation.requested', ({ data: { message, requestId } }) => {
    if (message !== question) return
    const cancel = () => session.rpc.ui.handlePendingElicitation({ requestId, result: { action: 'cancel' } }).catch(() => {})
    if (signal.aborted) cancel()
    else signal.addEventListener('abort', cancel)
  })
  return session.ui.select(question, choices).finally(stopListening)
}

/** What a session's events have said so far. */
class State {
  subagents = new Map()
  questions = new Set()
  approved = new Set() // the tool calls about which Copilot has asked

  constructor(record) {
    this.record = record
  }

  note(event) {
    const { type, data, agentId } = event
    this.record.note(event)
    if (type === 'subagent.started') this.subagents.set(agentId, { id: agentId, type: data.agentName })
    else if (type === 'subagent.completed' || type === 'subagent.failed') this.subagents.delete(agentId)
    else if (type === 'tool.execution_start' && QUESTION_TOOLS.includes(data.toolName)) this.questions.add(data.toolCallId)
    else if (type === 'tool.execution_complete') this.questions.delete(data.toolCallId)
    else if (DIALOG_EVENT.test(type) && type.endsWith('requested')) this.questions.add(data.requestId)
    else if (DIALOG_EVENT.test(type)) this.questions.delete(data.requestId)
    else if (type === 'permission.completed') this.approved.add(data.toolCallId)
    else if (type === 'session.idle') this.questions.clear()
  }
}

/** After `/new` the old session stays open where nobody sees it. The SDK has no public way to ask this. */
async function isOnScreen({ connection, sessionId }) {
  return (await connection.sendRequest('session.getForeground', {})).sessionId === sessionId
}

const isBusy = async ({ rpc }, { record }) => (await rpc.metadata.isProcessing()).processing || record.goesOn

/** Undefined for one that its person has left, once it can call no more tools. */
async function describe(session, state) {
  const { rpc } = session
  const [{ workingDirectory, workspace }, { name }, access, status] = await Promise.all([
    rpc.metadata.snapshot(),
    rpc.name.get(),
    accessOf(rpc),
    statusOf(session, state),
  ])
  if (!status) return undefined
  return {
    id: session.sessionId,
    title: workspace?.user_named ? name : '', // any other name is its first message
    cwd: workingDirectory,
    access,
    prompted: state.record.prompted,
    subagents: [...state.subagents.values()].filter(({ id }) => id),
    ...status,
  }
}

async function statusOf(session, state) {
  const [isShown, busy, approvals] = await Promise.all([
    isOnScreen(session).catch(() => undefined),
    isBusy(session, state),
    session.rpc.permissions.pendingRequests(),
  ])
  if (isShown === undefined) return { status: 'unreachable', reason: 'this Copilot does not say which session is on screen' }
  if (!isShown) {
    const stillRuns = busy || state.subagents.size > 0
    return stillRuns ? { status: 'unreachable', reason: 'it is not on screen', one_shot: true } : undefined
  }
  if (approvals.items.length || state.questions.size) return { status: 'waiting', reason: 'it has asked its user something' }
  return { status: busy ? 'busy' : 'idle' }
}

async function accessOf(rpc) {
  const [mode, permissions] = await Promise.all([rpc.mode.get(), rpc.permissions.getMode()])
  if (mode === 'plan') return 'read-only'
  return permissions.mode === 'allow-all' ? 'full' : 'guarded'
}

async function deliver(session, state, { message_id: id, text, urgent }) {
  if (!(await isOnScreen(session))) throw new Error('it is no longer on screen')
  if (!urgent && (await isBusy(session, state))) throw new Error('it is no longer idle')
  // Copilot draws no message that has a source.
  await session.log(startOf(text, SHOWN_CHARS))
  // An error here would promise that nothing was taken, which only the record can say.
  await session.send({ prompt: text, source: SOURCE + id, mode: urgent ? 'immediate' : 'enqueue' }).catch(console.warn)
  return { state: 'pending' }
}

/** A cancel throws waiting messages away with no event, so only a running turn or the queue can still hold one. */
async function trace({ rpc, connection, sessionId }, { record }, request) {
  const queued = (await rpc.queue.pendingItems()).items.find(({ source }) => source === SOURCE + request.message_id)
  if (queued && request.withdraw && (await rpc.queue.removeAt({ id: queued.id })).removed) return { state: 'absent' }
  const { processing } = await rpc.metadata.isProcessing()
  const found = traceRows(record.rows(processing), request, processing || Boolean(queued))
  // What the daemon is told must outlive a crash, and Copilot writes its record a tenth of a second late.
  return connection.sendRequest('sessions.save', { sessionId }).then(
    () => found,
    () => ({ ...found, confirmed: false }),
  )
}

async function traceStored(request) {
  const folder = `${FOLDER}/session-state/${request.session}`
  // This process may hold it in another session, whose own extension has yet to attach.
  const isOpenHere = (await readdir(folder)).includes(`inuse.${process.ppid}.lock`)
  const record = new Record(await readJsonLines(`${folder}/events.jsonl`))
  return traceRows(record.rows(false), request, isOpenHere)
}
