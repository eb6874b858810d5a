// The client for xmsg's plugin protocol. docs/plugins.md describes both.
//
// Node builtins only, since a plugin loaded by path can resolve no package. Nothing here throws into the harness but
// `call`, and an attached client does not keep its process alive.
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import net from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'

export const TOOL_PREFIX = 'xmsg_' // harnesses have a `list` or a `send_message` of their own
const REQUESTS = ['deliver', 'trace', 'start', 'models', 'close']
const CALL_RETRY_MS = 15_000 // how long a tool call waits for a daemon that is restarting
const HELD_MS = 1_000 // a call that a daemon held for this long was cut off by a new restart, not by the last one
const RECONNECT_MS = 500 // a failed connect costs microseconds
const REVIVE_MS = 3_000 // how long a service manager gets to start a daemon that has died
const ANSWER_MS = 300_000 // how long a question waits for the person. In a worker there may be none
const SHOWN_CHARS = 500 // of a task, in a question
const [NO, YES, ALWAYS] = ['No', 'Yes', 'Yes, and do not ask again in this session']
const NOTES_MS = 5_000 // how long a turn waits for a daemon that hangs
const LOCATE_MS = 30_000 // running `xmsg status` costs far more

/** @typedef {{name: string, description: string, inputSchema: any}} Tool */

/**
 * @typedef {object} Plugin A harness's own part. Each function may be async, and a request's may throw to decline.
 * @property {Record<string, any>} hello The fields of `attach`, but for `sessions`.
 * @property {() => any} sessions
 * @property {(request: any) => any} [deliver] Like `trace`, it is needed by any plugin that has sessions.
 * @property {(request: any) => any} [trace]
 * @property {(request: any) => any} [start]
 * @property {(request: any) => any} [models]
 * @property {(request: any) => any} [close]
 * @property {(tools: Tool[], instructions: string) => any} [tools] Replaces the tools that the agent has.
 * @property {number} [readyMs] How long `ready` waits for a daemon that is slow to start.
 * @property {(trouble: string) => any} [warn]
 */

/** What `xmsg install` wrote for this copy of the client. */
export function installedConfig() {
  return JSON.parse(readFileSync(new URL('../../config.json', import.meta.url), 'utf8')).xmsg
}

/**
 * For a harness whose system prompt is best left alone: the tools, with the instructions in the first one's description.
 * @param {Tool[]} tools
 */
export function withInstructions(tools, instructions) {
  return tools.map((tool, index) => (index ? tool : { ...tool, description: `${tool.description}\n\n${instructions}` }))
}

/** What the person is asked before a call, if anything: a new session may do more than the one that starts it. */
export function questionBefore(tool, args) {
  if (tool !== `${TOOL_PREFIX}start`) return ''
  const { harness, resume, cwd, access, text } = args
  const session = resume ? `Resume the session ${resume}` : `Start a new ${harness} session`
  const details = [cwd && `in ${cwd}`, access && `with ${access} access`].filter(Boolean)
  return `${[session, ...details].join(' ')}? Its task: ${startOf(String(text ?? ''), SHOWN_CHARS)}`
}

export function startOf(text, length) {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text
}

export class Client {
  hasTools = false
  #plugin
  #daemon
  #replyOnly
  /** @type {net.Socket | undefined} */
  #connection
  #timer
  #revival
  #listing = ''
  #warned = ''
  #due = false
  #closed = false
  #announced = Promise.resolve()
  /** @type {Map<string, string> | undefined} each session as it was last announced, if the daemon is sure to know it */
  #told
  /** @type {Map<string, Promise<void>>} the last request for each session */
  #requests = new Map()
  /** @type {Map<string, Promise<{session: string}>>} the answer to each `start`, by its key, for `abandon` */
  #starts = new Map()
  /** @type {Map<string, Promise<unknown>>} the last question in each session */
  #questions = new Map()
  #trusted = new Set() // the sessions whose person wants no more questions

  /**
   * @param {Plugin} plugin
   * @param {{command?: string[], replyOnly?: boolean}} [config]
   */
  constructor(plugin, { command = ['xmsg'], replyOnly = false } = {}) {
    this.#plugin = plugin
    this.#daemon = new Daemon(command)
    this.#replyOnly = replyOnly
    /** Resolves once the first try to attach is over, or has taken too long. */
    this.ready = new Promise((resolve) => {
      const timeout = setTimeout(resolve, plugin.readyMs ?? 5_000) // keeps alive a harness with nothing else to do
      const opened = this.#open().catch((error) => this.#warn(error))
      opened.then(() => resolve(clearTimeout(timeout)))
    })
  }

  /** Tells the daemon of all that has changed in this tick. */
  announce() {
    if (!this.#due) setImmediate(() => this.#flush())
    this.#due = true
  }

  /** Asks for the tools again. The plugin hears only of a change, since new tools cost the model its prompt cache. */
  async refreshTools() {
    const answer = await this.#daemon.ask({ action: 'tools', reply_only: this.#replyOnly })
    if (!answer?.tools || !this.#plugin.tools || this.#closed || JSON.stringify(answer) === this.#listing) return
    const tools = answer.tools.map((tool) => ({ ...tool, name: TOOL_PREFIX + tool.name }))
    const instructions = tools.length ? `${answer.instructions}\nThe xmsg tools are named ${TOOL_PREFIX}<tool>.` : ''
    try {
      this.#listing = JSON.stringify(answer)
      await this.#plugin.tools(tools, instructions)
      this.hasTools = tools.length > 0
      this.announce()
    } catch (error) {
      this.#warn(error)
    }
  }

  /**
   * Runs a tool as this session or subagent. Gives the result as text, or throws the refusal as text.
   * @param {AbortSignal} [signal]
   */
  async call(tool, args, session, signal) {
    await this.#flush() // the prompt or the subagent behind this call must be known first
    const caller = { meta: { 'xmsg/session': session }, context: { env: { PATH: process.env.PATH } } }
    const frame = { ...args, ...caller, action: tool.slice(TOOL_PREFIX.length), confirm: 'record' }
    const { status, ...result } = await this.#daemon.call(frame, signal)
    if (status !== 'ok') throw new Error(JSON.stringify(result))
    return JSON.stringify(result)
  }

  /**
   * Asks a session's person a `questionBefore`, where the harness would not. Throws, for the model, unless they agree.
   * @param {(choices: string[], signal: AbortSignal) => Promise<string | undefined>} choose Shows the dialog, until `signal`.
   * @param {AbortSignal} [signal]
   */
  async getConsent(session, choose, signal) {
    const deadline = new AbortController()
    const timer = setTimeout(() => deadline.abort(), ANSWER_MS)
    const until = AbortSignal.any([deadline.signal, signal].filter(Boolean))
    const ask = async () => {
      if (this.#trusted.has(session)) return YES
      const choice = until.aborted ? NO : await choose([NO, YES, ALWAYS], until)
      if (choice === ALWAYS) this.#trusted.add(session)
      return choice
    }
    // One dialog at a time. One that is dismissed, or cannot be shown, is a no.
    const asked = (this.#questions.get(session) ?? Promise.resolve()).then(ask).catch(() => NO)
    this.#questions.set(session, asked)
    const choice = await asked
    clearTimeout(timer)
    if (choice === YES || choice === ALWAYS) return
    if (deadline.signal.aborted) throw new Error('Your user was asked, and did not answer. Go on without a new session.')
    throw new Error('Your user did not allow that.')
  }

  /** The notes that wait for this session, framed, which the plugin must now add to the turn that is beginning. */
  async takeNotes(session) {
    const frame = { action: 'hook', harness: 'plugin', event: 'notes', payload: {}, meta: { 'xmsg/session': session } }
    const answer = await this.#daemon.ask(frame, AbortSignal.timeout(NOTES_MS))
    return answer?.output?.text ?? ''
  }

  close() {
    this.#closed = true
    clearTimeout(this.#timer)
    clearTimeout(this.#revival)
    this.#connection?.destroy()
    this.#connection = undefined
  }

  /** One try to attach. The next follows by itself. */
  async #open() {
    const daemon = this.#daemon
    if (!daemon.socket) await daemon.locate()
    if (!daemon.socket) {
      this.#warn(`cannot find the daemon: ${daemon.trouble}`)
      return this.#retry(LOCATE_MS)
    }
    await this.refreshTools()
    if (this.#closed) return
    await new Promise((resolve) => {
      let isRefused = false
      const connection = daemon.connect((frame) => {
        if (frame.request) return this.#take(connection, frame)
        isRefused = frame.status !== 'ok'
        if (isRefused) {
          this.#told = undefined
          this.#warn(`${frame.detail} ${frame.remedy}`)
        }
        resolve(null)
      })
      connection.unref().on('connect', () => this.#attach(connection))
      connection.on('close', () => {
        if (this.#connection) this.#revival = setTimeout(() => daemon.revive(), REVIVE_MS).unref()
        this.#connection = undefined
        this.#retry(isRefused ? LOCATE_MS : RECONNECT_MS)
        resolve(null)
      })
    })
  }

  #retry(delay) {
    if (!this.#closed) this.#timer = setTimeout(() => this.#open().catch((error) => this.#warn(error)), delay).unref()
  }

  #attach(connection) {
    if (this.#closed) return connection.destroy()
    clearTimeout(this.#revival)
    this.#connection = connection
    const { hello } = this.#plugin
    const features = hello.features?.includes('close') ? [...hello.features, 'abandon'] : hello.features
    this.#tell(connection, { action: 'attach', adapter: 'plugin', ...hello, features })
  }

  #flush() {
    if (this.#due && this.#connection) this.#tell(this.#connection, { event: 'sessions' })
    this.#due = false
    return this.#announced
  }

  /** Writes the sessions as they are now, after any earlier frame: only those that differ, unless one has gone. */
  #tell(connection, frame) {
    this.#announced = this.#announced.then(async () => {
      let sessions = []
      try {
        sessions = (await this.#plugin.sessions()).map((session) => ({ has_tools: this.hasTools, ...session }))
      } catch (error) {
        this.#warn(error)
      }
      const before = this.#told
      this.#told = new Map(sessions.map((session) => [session.id, JSON.stringify(session)]))
      if (frame.action || !before || [...before.keys()].some((id) => !this.#told.has(id))) {
        return write(connection, { ...frame, sessions })
      }
      const changed = sessions.filter(({ id }) => this.#told.get(id) !== before.get(id))
      write(connection, { event: 'changed', sessions: changed })
    })
  }

  /** A session's requests run in order, so that a `trace` knows of every `deliver` before it. */
  #take(connection, frame) {
    const key = frame.session ?? frame.request
    const answered = (this.#requests.get(key) ?? Promise.resolve()).then(() => this.#answer(connection, frame))
    this.#requests.set(key, answered)
    answered.then(() => this.#requests.get(key) === answered && this.#requests.delete(key))
  }

  async #answer(connection, { request, id, ...fields }) {
    let answer
    try {
      answer = await this.#carryOut(request, fields)
    } catch (error) {
      answer = { error: String(error?.message ?? error) }
    }
    await this.#flush() // an answer must not overtake the change that explains it
    write(connection, { id, ...answer })
  }

  async #carryOut(request, fields) {
    if (request === 'abandon') {
      const opened = await this.#starts.get(fields.key)?.catch(() => undefined)
      this.#starts.delete(fields.key)
      if (opened) await this.#plugin.close({ session: opened.session })
      return {}
    }
    if (!REQUESTS.includes(request) || !this.#plugin[request]) throw new Error(`it has no request \`${request}\``)
    const answer = Promise.resolve(this.#plugin[request](fields))
    if (request === 'start') this.#starts.set(fields.key, answer)
    return answer
  }

  async #warn(trouble) {
    const text = `xmsg: ${trouble}`
    if (text === this.#warned) return
    this.#warned = text
    await Promise.resolve(text).then(this.#plugin.warn ?? console.warn).catch(() => {})
  }
}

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
        resolve(null)
      })
    })
  }

  /** Starts a daemon that died, but not one that was ended on purpose, which removes this file. */
  revive() {
    if (existsSync(`${this.socket}.running`)) this.locate()
  }

  /**
   * Not `readline`, which also breaks lines at U+2028.
   * @returns {net.Socket}
   */
  connect(onFrame) {
    let rest = ''
    return byShortPath(this.socket, (path) => net.connect({ path }))
      .setEncoding('utf8')
      .on('error', () => {}) // `close` follows
      .on('data', (chunk) => {
        const lines = chunk.split('\n')
        lines[0] = rest + lines[0]
        rest = lines.pop()
        for (const frame of lines.map(parsed)) if (frame) onFrame(frame)
      })
  }

  /**
   * The answer, or undefined if none came. Closing the connection is what cancels a call.
   * @param {AbortSignal} [signal]
   */
  async ask(frame, signal) {
    signal?.throwIfAborted()
    if (!this.socket) return
    return new Promise((resolve) => {
      const connection = this.connect((answer) => {
        resolve(answer)
        connection.end()
      })
      const cancel = () => connection.destroy()
      signal?.addEventListener('abort', cancel)
      connection.on('close', () => {
        signal?.removeEventListener('abort', cancel)
        resolve(undefined)
      })
      write(connection, frame)
    })
  }

  /** Like `ask`, but outlives restarts: the key makes a repeat safe. */
  async call(frame, signal) {
    const keyed = { ...frame, idempotency_key: randomUUID() }
    let deadline = Date.now() + CALL_RETRY_MS
    for (;;) {
      const askedAt = Date.now()
      const answer = await this.ask(keyed, signal)
      if (answer) return answer
      if (Date.now() - askedAt > HELD_MS) deadline = Date.now() + CALL_RETRY_MS
      if (Date.now() > deadline) break
      await sleep(RECONNECT_MS, null, { signal })
      await this.locate()
    }
    const detail = `The xmsg daemon does not answer. ${this.trouble}`.trim()
    return { status: 'error', error: 'unavailable', detail, remedy: 'Ask your user to run `xmsg doctor`.' }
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

function parsed(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
