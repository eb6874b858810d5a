// xmsg's plugin for DeepSeek Harness, on the protocol of docs/plugins.md.
// config: {command: ["/abs/xmsg"], replyOnly: false}
//
// One file and Node builtins only: a plugin loaded by path cannot resolve dsh's own packages. It keeps nothing that the
// session's log cannot give back, so dsh, the plugin and the daemon may each restart at any time.
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import net from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'

export const name = 'xmsg'
export const inject = ['agents', 'tools']

const HARNESS = {
  name: 'dsh',
  label: 'DeepSeek Harness',
  frames: ['<system-reminder'],
  speaks_as_user: true,
  result_chars: 40_000, // dsh moves a result of more than 50,000 characters to a file
  session_variable: 'DSH_SESSION_ID',
}
const TOOL_PREFIX = 'xmsg_' // dsh has a `send_message` and a `list_agents` of its own
const FIRST_TOOLS_MS = 5_000 // how long dsh's start may wait, so that the first prompt has the tools
const CALL_RETRY_MS = 15_000 // how long a tool call waits for a daemon that is restarting
const RECONNECT_MS = 500 // a failed connect costs microseconds
const LOCATE_MS = 30_000 // running `xmsg status` costs far more

export async function apply(ctx, config) {
  const daemon = new Daemon(config?.command ?? ['xmsg'])
  const tools = new Tools(ctx, daemon, config?.replyOnly === true)
  const sessions = new Sessions(ctx)
  const link = new Link(daemon, {
    features: ['stored', ...(isInteractive(ctx) ? ['start'] : [])],
    sessions: () => sessions.describe(tools.registered),
    requests: { deliver: (it) => deliver(ctx, it), trace: (it) => trace(ctx, it), start: (it) => start(ctx, it) },
    attached: () => tools.update().then(() => link.announce()),
  })
  sessions.onChange(() => link.announce())
  ctx.on('agent/created', () => void (tools.registered || link.refresh())) // xmsg may have been enabled since
  ctx.effect(() => () => link.close())

  const timeout = new AbortController()
  await Promise.race([link.open(), sleep(FIRST_TOOLS_MS, null, { signal: timeout.signal })])
  timeout.abort()
}

// The daemon

class Daemon {
  socket = ''
  trouble = ''

  constructor(command) {
    this.command = command
  }

  /** Learns where the socket is, which also starts the daemon if the settings allow that. */
  locate() {
    const [program, ...args] = this.command
    return new Promise((resolve) => {
      execFile(program, [...args, 'status', '--json'], { timeout: LOCATE_MS }, (error, output) => {
        const status = parsed(output)
        this.socket = status?.socket ?? this.socket
        this.trouble = error ? (status?.detail ?? error.message) : ''
        resolve()
      })
    })
  }

  /** Not `readline`, which also breaks lines at U+2028. */
  connect(onFrame, signal) {
    let rest = ''
    return byShortPath(this.socket, (path) => net.connect({ path, signal }))
      .setEncoding('utf8')
      .on('error', () => {}) // `close` follows
      .on('data', (chunk) => {
        const lines = (rest + chunk).split('\n')
        rest = lines.pop()
        for (const frame of lines.map(parsed)) if (frame) onFrame(frame)
      })
  }

  /** The answer, or undefined if none came. Closing the connection is what cancels a call. */
  ask(frame, signal) {
    if (!this.socket) return Promise.resolve()
    return new Promise((resolve) => {
      const connection = this.connect((answer) => {
        resolve(answer)
        connection.end()
      }, signal)
      connection.on('close', () => resolve())
      write(connection, frame)
    })
  }

  /** Like `ask`, but outlives a restart: the key makes a repeat safe. */
  async call(frame, signal) {
    const keyed = { ...frame, idempotency_key: randomUUID() }
    let answer = await this.ask(keyed, signal)
    for (const deadline = Date.now() + CALL_RETRY_MS; !answer && Date.now() < deadline; ) {
      signal?.throwIfAborted()
      await this.locate()
      if (!(answer = await this.ask(keyed, signal))) await sleep(RECONNECT_MS, null, { signal })
    }
    const detail = `The xmsg daemon does not answer. ${this.trouble}`.trim()
    return answer ?? { status: 'error', error: 'unavailable', detail, remedy: 'Ask your user to run `xmsg doctor`.' }
  }
}

/** The attached connection. It comes back when the daemon does, but never restarts one that was stopped. */
class Link {
  #connection
  #timer
  #due = false
  #closed = false

  constructor(daemon, plugin) {
    Object.assign(this, { daemon, plugin })
  }

  /** Resolves once the first try is over. */
  async open() {
    if (!this.daemon.socket) await this.daemon.locate()
    if (this.#closed) return
    if (!this.daemon.socket) {
      warn(`cannot find the daemon: ${this.daemon.trouble}`)
      return this.#retry(LOCATE_MS)
    }
    await new Promise((resolve) => {
      let refused = false
      const connection = this.daemon.connect((frame) => {
        if (frame.request) this.#answer(connection, frame)
        else if (frame.status === 'ok') this.refresh().then(resolve)
        else {
          refused = true
          warn(`${frame.detail} ${frame.remedy}`)
        }
      })
      connection.unref().on('connect', () => {
        this.#connection = connection
        const hello = { harness: HARNESS, features: this.plugin.features, sessions: this.#sessions() }
        write(connection, { action: 'attach', adapter: 'plugin', ...hello })
      })
      connection.on('close', () => {
        this.#connection = undefined
        this.#retry(refused ? LOCATE_MS : RECONNECT_MS)
        resolve()
      })
    })
  }

  async refresh() {
    if (this.#connection) await this.plugin.attached().catch(warn)
  }

  /** Tells the daemon of all that has changed in this tick. */
  announce() {
    if (!this.#due) setImmediate(() => this.#flush())
    this.#due = true
  }

  close() {
    this.#closed = true
    clearTimeout(this.#timer)
    this.#connection?.destroy()
    this.#connection = undefined
  }

  #flush() {
    if (this.#due && this.#connection) write(this.#connection, { event: 'sessions', sessions: this.#sessions() })
    this.#due = false
  }

  /** Called from timers and sockets, where an exception would end dsh. */
  #sessions() {
    try {
      return this.plugin.sessions()
    } catch (error) {
      warn(error)
      return []
    }
  }

  #retry(delay) {
    if (!this.#closed) this.#timer = setTimeout(() => this.open().catch(warn), delay).unref()
  }

  async #answer(connection, { request, id, ...fields }) {
    let answer
    try {
      answer = await this.plugin.requests[request](fields)
    } catch (error) {
      answer = { error: String(error?.message ?? error) }
    }
    this.#flush() // an answer must not overtake the change that explains it
    write(connection, { id, ...answer })
  }
}

/** A socket's address holds about 100 bytes. Node has made the system call by the time `connect` returns. */
function byShortPath(path, connect) {
  if (Buffer.byteLength(path) < 100) return connect(path)
  const folder = mkdtempSync('/tmp/xmsg-')
  try {
    symlinkSync(path, `${folder}/socket`)
    return connect(`${folder}/socket`)
  } finally {
    rmSync(folder, { recursive: true })
  }
}

function write(connection, frame) {
  connection.write(JSON.stringify(frame) + '\n')
}

function warn(trouble) {
  console.warn(`xmsg: ${trouble}`)
}

function parsed(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

// Tools

class Tools {
  #listing = ''
  #disposers = []
  #instructions = ''

  constructor(ctx, daemon, replyOnly) {
    Object.assign(this, { ctx, daemon, replyOnly })
    ctx.inject(['systemPrompt'], ({ systemPrompt }) => {
      const order = systemPrompt.getSectionOrder('MCP_SERVERS')
      systemPrompt.section({ name: 'xmsg', order, interpolate: false, text: () => this.#instructions })
    })
  }

  get registered() {
    return this.#disposers.length > 0
  }

  /** Registers again only what has changed, since new tools cost the model its prompt cache. */
  async update() {
    const answer = await this.daemon.ask({ action: 'tools', reply_only: this.replyOnly })
    if (!answer?.tools || JSON.stringify(answer) === this.#listing) return
    this.#listing = JSON.stringify(answer)
    for (const dispose of this.#disposers.splice(0)) dispose()
    for (const tool of answer.tools) this.#disposers.push(this.#register(tool))
    this.#instructions = this.registered ? `${answer.instructions}\nThe xmsg tools are named ${TOOL_PREFIX}<tool>.` : ''
  }

  #register({ name: action, description, inputSchema }) {
    return this.ctx.tools.register({
      name: TOOL_PREFIX + action,
      description,
      parameters: inputSchema,
      output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
      execute: async (args, { agent, signal }) => {
        const caller = { meta: { 'xmsg/session': agent?.id }, context: { env: { PATH: process.env.PATH } } }
        const { status, ...result } = await this.daemon.call({ ...args, ...caller, action, confirm: 'record' }, signal)
        if (status !== 'ok') throw new Error(JSON.stringify(result))
        return JSON.stringify(result)
      },
    })
  }
}

// Sessions

// Under these a program awaits each turn's result, which mail would spoil.
const DRIVEN_PROFILES = ['headless', 'acp', 'sdk', 'sdk-minimal']
const QUESTION_TOOLS = ['ask_user_question', 'exit_plan_mode']
const TELLING_EVENTS = /^(user\/message|tool\/|turn\/end|approval\/|session\/title$|subagent\/|agent\/inbox\/)/
// A message's id in dsh is a UUID that starts with "xmsg" in hex. It is what tells send as me from the person's words.
const OUR_IDS = '786d7367-0000-4000-8000-'

const idFor = (messageId) => OUR_IDS + messageId.slice(-12)
const isOurs = (message) => message.id.startsWith(OUR_IDS)
const isTyped = ({ type, data }) => type === 'user/message' && data.source.kind === 'user' && !isOurs(data)
const isQuestion = ({ type, data }) => type === 'tool/call' && QUESTION_TOOLS.includes(data.name)
const isSubagent = (agent) => agent.session.header.origin === 'subagent'
const isInteractive = (ctx) => !DRIVEN_PROFILES.includes(ctx.get('profileContext')?.name)
const textOf = (message) => message.content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n')

class Sessions {
  #notes = new WeakMap() // what each session's log has said so far

  constructor(ctx) {
    this.ctx = ctx
  }

  onChange(changed) {
    this.ctx.on('agent/created', ({ agent }) => {
      // A follow-up outlives a crash, but then waits to run ahead of the next prompt. The daemon will offer it again.
      for (const message of agent.inbox.nextTurn.filter(isOurs)) agent.inbox.remove(message.id)
      changed()
    })
    this.ctx.on('agent/disposed', changed)
    this.ctx.on('agent/status', changed)
    this.ctx.on('session/event', (_session, { type }) => void (TELLING_EVENTS.test(type) && changed()))
  }

  describe(hasTools) {
    const agents = this.ctx.agents.list()
    const running = agents.filter((agent) => isSubagent(agent) && agent.status === 'running')
    return agents
      .filter((agent) => !isSubagent(agent))
      .map((agent) => {
        try {
          const children = running.filter((child) => this.#rootOf(child) === agent)
          return { ...this.#session(agent), has_tools: hasTools, subagents: children.map((it) => this.#subagent(it)) }
        } catch (error) {
          return { id: agent.id, status: 'unreachable', reason: `xmsg cannot read this version of dsh: ${error}` }
        }
      })
  }

  #session(agent) {
    const { session } = agent
    const { prompted, questions } = this.#read(session)
    return {
      id: agent.id,
      title: this.ctx.get('sessionTitle')?.get(session)?.title,
      cwd: this.ctx.get('workingDirectory')?.get(session) ?? session.header.cwd,
      mark: String(session.seq),
      prompted,
      hold: holdOn(agent),
      ...this.#status(agent, questions),
    }
  }

  #status(agent, questions) {
    if (!isInteractive(this.ctx)) return { status: 'unreachable', reason: 'a program drives this run, not a person' }
    if (agent.status === 'idle') return { status: 'idle' }
    return questions.size ? { status: 'waiting', reason: 'it has asked its user something' } : { status: 'busy' }
  }

  #subagent(agent) {
    const label = this.#read(this.#parentOf(agent).session).labels.get(agent.id) ?? ''
    const name = (label.toLowerCase().match(/[a-z0-9_]+/g) ?? []).join('-').slice(0, 64)
    return { id: agent.id, name, mark: String(agent.session.seq) }
  }

  #parentOf(agent) {
    return this.ctx.agents.get(agent.session.header.parentSession)
  }

  #rootOf(agent) {
    return agent && isSubagent(agent) ? this.#rootOf(this.#parentOf(agent)) : agent
  }

  #read(session) {
    const notes = this.#notes.get(session) ?? { seq: 0, prompted: '', questions: new Set(), labels: new Map() }
    for (const event of session.snapshotEvents(notes.seq)) {
      const { type, data } = event
      if (isTyped(event)) notes.prompted = data.id
      else if (type === 'subagent/catalog') notes.labels.set(data.childId, data.label)
      else if (type === 'approval/asked') notes.questions.add(data.id)
      else if (type === 'approval/decided') notes.questions.delete(data.id)
      else if (isQuestion(event)) notes.questions.add(data.callId)
      else if (type === 'tool/result') notes.questions.delete(data.message.toolCallId)
      else if (type === 'turn/end') notes.questions.clear()
    }
    this.#notes.set(session, Object.assign(notes, { seq: session.seq }))
    return notes
  }
}

/** After a cancel or an error, queued prompts stay parked. A follow-up would set them running again. */
function holdOn(agent) {
  const parked = agent.status === 'idle' && agent.inbox.nextTurn.some((message) => message.source.kind === 'user')
  return parked ? 'prompts are still queued from an interrupted turn; send or remove them there' : ''
}

// The daemon's requests

function deliver(ctx, { session, message_id: messageId, text, as_user: asUser }) {
  const agent = ctx.agents.get(session)
  if (agent?.status !== 'idle' || holdOn(agent)) throw new Error('it is no longer idle')
  // Never the kind 'plugin', which fails every later turn until dsh restarts. `source` is sent to the model's provider.
  const source = asUser ? { kind: 'user' } : { kind: 'xmsg', messageId }
  agent.followup({ id: idFor(messageId), role: 'user', content: [{ type: 'text', text }], source })
  return { state: 'pending' }
}

async function trace(ctx, { session, subagent, message_id: messageId, via, mark, withdraw }) {
  const agent = ctx.agents.get(subagent || session)
  const id = idFor(messageId)
  if (withdraw) agent?.inbox.remove(id)
  const events = agent
    ? agent.session.snapshotEvents(Math.min(Number(mark), agent.session.seq))
    : (await ctx.get('sessionQuery').readSession(subagent || session)).events.slice(Number(mark))
  const found = via === 'turn' ? traceTurn(events, id, agent) : traceResult(events, messageId)
  if (agent) await ctx.get('sessions').flush(agent.session) // what the daemon is told must outlive a crash
  return found
}

function traceResult(events, messageId) {
  const texts = events.filter(({ type }) => type === 'tool/result').map(({ data }) => textOf(data.message))
  const text = texts.find((result) => result.includes(messageId))
  return text ? { state: 'ended', text } : { state: 'absent' }
}

function traceTurn(events, id, agent) {
  const running = agent?.status === 'running'
  const at = events.findIndex(({ type, data }) => type === 'user/message' && data.id === id)
  if (at < 0) {
    // A turn takes a message out of the inbox a little before it logs it, and drops it if it is cancelled in between.
    const inserted = events.findLastIndex(({ data }) => data?.inserted?.some((message) => message.id === id))
    const claimed = running && inserted > events.findLastIndex(({ type }) => type === 'turn/end')
    return { state: claimed || agent?.inbox.nextTurn.some((message) => message.id === id) ? 'pending' : 'absent' }
  }
  const text = textOf(events[at].data)
  const end = events.findIndex(({ type }, index) => index > at && (type === 'turn/end' || type === 'turn/start'))
  if (end < 0) return { state: running ? 'seen' : 'ended', text }
  const turn = events.slice(at, end)
  const personSpoke = turn.some((event) => isTyped(event) || isQuestion(event))
  const last = turn.findLast(({ type }) => type === 'assistant/message')
  const answered = last && !personSpoke && events[end].data.reason?.kind === 'completed'
  return { state: 'ended', text, answer: answered ? textOf(last.data.message) : undefined }
}

async function start(ctx, { cwd, title }) {
  // Plugins load side by side, so a dsh that was started for this request may not have these yet.
  const { sessionController, workspaceRegistry } = await services(ctx, ['sessionController', 'workspaceRegistry'])
  const workspace = await workspaceRegistry.create(cwd)
  const { sessionId } = await sessionController.create({ workspaceId: workspace.id })
  if (title) await sessionController.rename({ sessionId, title })
  const url = ctx.get('webApp')?.getAdvertisedUrl()
  return { session: sessionId, attach: url && `${process.platform === 'darwin' ? 'open' : 'xdg-open'} ${url}` }
}

async function services(ctx, names) {
  for (const deadline = Date.now() + CALL_RETRY_MS; !names.every((it) => ctx.get(it)); await sleep(100)) {
    if (Date.now() > deadline) throw new Error('only `dsh web` can open sessions')
  }
  return Object.fromEntries(names.map((it) => [it, ctx.get(it)]))
}
