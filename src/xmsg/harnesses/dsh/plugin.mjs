// xmsg's plugin for DeepSeek Harness. config: {command: ["/abs/xmsg"], replyOnly: false}
//
// It keeps nothing that the session's log cannot give back, so dsh, the plugin and the daemon may each restart at any time.
import { randomUUID } from 'node:crypto'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client, questionBefore } from '../plugin/client.mjs'
import { traceRows, UNCONFIRMED } from '../plugin/trace.mjs'
import { idFor, isNote, isOurs, isQuestion, isTyped, notesIn, rowsOf } from './record.mjs'

export const name = 'xmsg'
export const inject = ['agents', 'tools']

const HARNESS = {
  name: 'dsh',
  label: 'DeepSeek Harness',
  frames: ['<system-reminder'],
  speaks_as_user: true,
  result_chars: 25_000, // dsh moves a result of more than 50,000 UTF-16 units to a file, and a character may be two
  longest_wait: 3600,
  session_variable: 'DSH_SESSION_ID',
}
const SERVICES_MS = 15_000 // how long a dsh that is starting may take to load its other plugins

export async function apply(ctx, config) {
  const sessions = new Sessions(ctx, () => client.announce())
  const disposers = []
  let instructions = ''
  const register = ({ name, description, inputSchema }) =>
    ctx.tools.register({
      name,
      description,
      parameters: inputSchema,
      output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
      execute: (args, { agent, signal }) => client.call(name, args, agent?.id, signal),
    })
  const client = new Client(
    {
      hello: {
        harness: HARNESS,
        features: ['stored', ...(isInteractive(ctx) ? ['urgent', 'quiet', 'start', 'model', 'resume', 'close'] : [])],
        folder: resolve(process.env.DSH_HOME || `${homedir()}/.dsh`),
      },
      sessions: () => sessions.describe(),
      deliver: (request) => deliver(ctx, request),
      trace: (request) => trace(ctx, request),
      start: (request) => start(ctx, request),
      models: async () => ({ models: [...(await modelsByName(ctx)).keys()] }),
      close: (request) => close(ctx, request).finally(() => client.announce()),
      tools(tools, text) {
        for (const dispose of disposers.splice(0)) dispose()
        disposers.push(...tools.map(register))
        instructions = text
      },
    },
    config,
  )
  ctx.inject(['systemPrompt'], ({ systemPrompt }) => {
    const order = systemPrompt.getSectionOrder('MCP_SERVERS')
    systemPrompt.section({ name: 'xmsg', order, interpolate: false, text: () => instructions })
  })
  ctx.on('tools/pre-execute', async ({ name, arguments: args, agent, signal }, next) => {
    const decision = await next()
    const reason = questionBefore(name, args)
    if (!reason || decision.kind !== 'allow') return decision
    if (!agent || accessOf(ctx, agent.session) !== 'full') return { kind: 'ask', reason }
    if (!isInteractive(ctx)) return decision
    // With full access dsh refuses whatever needs an approval, but it still shows a question.
    const root = sessions.rootOf(agent)
    const choose = (choices, until) => sessions.ask(root, reason, choices, until)
    return client.getConsent(root.id, choose, signal).then(() => decision, ({ message }) => ({ kind: 'deny', reason: message }))
  })
  ctx.on('agent/pre-step', async ({ agent, step }, next) => withNotes(ctx, client, agent, step, await next()))
  sessions.keepNotes()
  sessions.watch()
  ctx.on('agent/created', () => void (client.hasTools || client.refreshTools())) // xmsg may have been enabled since
  ctx.effect(() => () => client.close())
  await client.ready
}

// Sessions

// Under these a program awaits each turn's result, which mail would spoil.
const DRIVEN_PROFILES = ['headless', 'acp', 'sdk', 'sdk-minimal']
const TELLING_EVENTS =
  /^(user\/message|tool\/|turn\/end|approval\/|session\/title$|subagent\/|agent\/inbox\/|job\/|sandbox\/mode|plan\/mode|command\/done)/

const isSubagent = (agent) => agent.session.header.origin === 'subagent'
const isInteractive = (ctx) => !DRIVEN_PROFILES.includes(ctx.get('profileContext')?.name)
// An archived session stays loaded, but loses what it is sent.
const isArchived = (ctx, id) => ctx.get('workspaceRegistry')?.archivedSessionIds.includes(id)
const waitingIn = (agent) => [...agent.inbox.nextStep, ...agent.inbox.nextTurn]
const mailIn = (agent) => waitingIn(agent).filter((message) => isOurs(message) && !isNote(message))

class Sessions {
  #known = new WeakMap() // what each session's log has said so far
  #flushed = new WeakMap() // a place between turns, up to which each log is on disk
  #asking = new WeakSet() // the agents in which xmsg's own question is open

  constructor(ctx, changed) {
    this.ctx = ctx
    this.changed = changed
  }

  async ask(agent, question, choices, signal) {
    this.#asking.add(agent)
    this.changed()
    try {
      const questions = [{ id: 'xmsg', header: 'xmsg', question, options: choices.map((label) => ({ label })) }]
      const { answers } = await this.ctx.get('userQuestions').ask({ agent, questions, signal })
      return answers[0].selected[0]
    } finally {
      this.#asking.delete(agent)
      this.changed()
    }
  }

  /** A note waits in the inbox, which dsh empties when it shuts down or cancels. The log still has it, to put back. */
  keepNotes() {
    const restore = (agent) => {
      if (agent.status !== 'idle' || isSubagent(agent) || !isInteractive(this.ctx)) return
      try {
        const waiting = new Set(waitingIn(agent).map(({ id }) => id))
        for (const [id, note] of this.#read(agent.session).unreadNotes) if (!waiting.has(id)) agent.inject(note)
      } catch (error) {
        console.warn(`xmsg could not put back the notes of ${agent.id}: ${error}`) // to throw would stop it from opening
      }
    }
    this.ctx.agents.list().forEach(restore)
    this.ctx.on('agent/created', ({ agent }) => restore(agent))
    this.ctx.on('agent/status', ({ agent }) => restore(agent))
  }

  watch() {
    const { changed } = this
    const flushIfIdle = async ({ session, status }) => {
      const { seq } = session
      if (status === 'idle' && (await flush(this.ctx, session))) this.#flushed.set(session, seq)
      changed()
    }
    this.ctx.on('agent/created', ({ agent }) => {
      // Mail outlives a crash, but then waits to run ahead of the next prompt. The daemon will offer it again.
      for (const message of mailIn(agent)) agent.inbox.remove(message.id)
      flushIfIdle(agent)
    })
    this.ctx.on('agent/disposed', changed)
    this.ctx.on('agent/status', changed)
    this.ctx.on('agent/status', ({ agent }) => void flushIfIdle(agent))
    this.ctx.on('domain/changed', changed) // such as an archiving
    this.ctx.on('session/event', (_session, { type }) => void (TELLING_EVENTS.test(type) && changed()))
  }

  describe() {
    const agents = this.ctx.agents.list()
    const running = agents.filter((agent) => isSubagent(agent) && agent.status === 'running')
    return agents
      .filter((agent) => !isSubagent(agent) && !isArchived(this.ctx, agent.id))
      .map((agent) => {
        try {
          const children = running.filter((child) => this.rootOf(child) === agent)
          return { ...this.#session(agent), subagents: children.map((it) => this.#subagent(it)) }
        } catch (error) {
          return { id: agent.id, status: 'unreachable', reason: `xmsg cannot read this version of dsh: ${error}` }
        }
      })
  }

  #session(agent) {
    const { session } = agent
    const { prompted, questions } = this.#read(session)
    const named = this.ctx.get('sessionTitle')?.get(session)
    return {
      id: agent.id,
      title: named?.source.kind === 'fallback' ? '' : named?.title, // that one is the first prompt's first words
      cwd: this.ctx.get('workingDirectory')?.get(session) ?? session.header.cwd,
      mark: `${this.#flushed.get(session) ?? 0} ${session.seq}`, // the second number only makes it new
      prompted,
      access: accessOf(this.ctx, session),
      hold: holdOn(agent),
      ...this.#status(agent, questions),
    }
  }

  #status(agent, questions) {
    if (!isInteractive(this.ctx)) return { status: 'unreachable', reason: 'a program drives this run, not a person' }
    if (agent.status === 'idle') return { status: 'idle' }
    const isAsking = questions.size > 0 || this.#asking.has(agent)
    return isAsking ? { status: 'waiting', reason: 'it has asked its user something' } : { status: 'busy' }
  }

  #subagent(agent) {
    const label = this.#read(this.#parentOf(agent).session).labels.get(agent.id) ?? ''
    const name = (label.toLowerCase().match(/[a-z0-9_]+/g) ?? []).join('-').slice(0, 64)
    return { id: agent.id, name, mark: `0 ${agent.session.seq}` }
  }

  #parentOf(agent) {
    return this.ctx.agents.get(agent.session.header.parentSession)
  }

  rootOf(agent) {
    return agent && isSubagent(agent) ? this.rootOf(this.#parentOf(agent)) : agent
  }

  #read(session) {
    const known = this.#known.get(session) ?? {
      seq: 0,
      prompted: '',
      questions: new Set(),
      labels: new Map(),
      unreadNotes: new Map(),
    }
    for (const event of session.snapshotEvents(known.seq)) {
      const { type, data } = event
      for (const note of notesIn(event)) known.unreadNotes.set(note.id, note)
      if (isTyped(event)) known.prompted = data.id
      else if (type === 'user/message') known.unreadNotes.delete(data.id)
      else if (type === 'subagent/catalog') known.labels.set(data.childId, data.label)
      else if (type === 'approval/asked') known.questions.add(data.id)
      else if (type === 'approval/decided') known.questions.delete(data.id)
      else if (isQuestion(event)) known.questions.add(data.callId)
      else if (type === 'tool/result') known.questions.delete(data.message.toolCallId)
      else if (type === 'turn/end') known.questions.clear()
    }
    this.#known.set(session, Object.assign(known, { seq: session.seq }))
    return known
  }
}

function accessOf(ctx, session) {
  const stateOf = (key) => ctx.get('sessionProjections')?.stateOf(session, key)
  const plan = stateOf('plan')
  const sandbox = ctx.get('sandboxPolicy')?.resolve({ session }).mode
  if ((plan?.wanted ?? plan?.active) || sandbox === 'read-only') return 'read-only'
  const isReviewed = stateOf('permissions')?.preset === 'auto' // no sandbox, but a reviewer that may ask the person
  return sandbox === 'danger-full-access' && !isReviewed ? 'full' : 'guarded'
}

/** After a cancel or an error, queued prompts stay parked. A follow-up would set them running again. */
function holdOn(agent) {
  const parked = agent.status === 'idle' && agent.inbox.nextTurn.some((message) => message.source.kind === 'user')
  return parked ? 'prompts are still queued from an interrupted turn; send or remove them there' : ''
}

/** Whether the log is now on disk. */
async function flush(ctx, session) {
  try {
    await ctx.get('sessions').flush(session)
    return true
  } catch {
    return false
  }
}

// Mail

function deliver(ctx, { session, message_id: messageId, text, as_user: asUser, urgent, quiet }) {
  const agent = ctx.agents.get(session)
  if (!agent || isArchived(ctx, session)) throw new Error('it is no longer open')
  if ((agent.status !== 'idle' && !urgent) || holdOn(agent)) throw new Error('it is no longer idle')
  // Never the kind 'plugin', which fails every later turn until dsh restarts. `source` is sent to the model's provider.
  const source = asUser ? { kind: 'user' } : { kind: 'xmsg', messageId, ...(quiet && { quiet }) }
  const message = messageOf(messageId, text, source)
  if (quiet) agent.inject(message)
  else if (agent.status === 'idle') agent.followup(message)
  else agent.steer(message)
  return { state: 'pending' }
}

const messageOf = (id, text, source) => ({ id: idFor(id), role: 'user', content: [{ type: 'text', text }], source })

/** A prompt that was queued during a turn runs with no idle moment before it, in which notes could have come. */
async function withNotes(ctx, client, agent, step, decision) {
  const hasPrompt = decision.messages?.some(({ source }) => step === 1 || source.kind === 'user')
  const text = hasPrompt && isInteractive(ctx) && (await client.takeNotes(agent.id))
  if (!text) return decision
  return { ...decision, messages: [...decision.messages, messageOf(randomUUID(), text, { kind: 'xmsg', quiet: true })] }
}

async function trace(ctx, request) {
  const session = request.subagent || request.session
  const agent = ctx.agents.get(session)
  const id = idFor(request.message_id)
  const from = parseInt(request.mark) || 0
  if (request.withdraw && agent && mailIn(agent).some((message) => message.id === id)) agent.inbox.remove(id)
  const stored = agent ? [] : (await ctx.get('sessionQuery').readSession(session)).events
  if (from > (agent ? agent.session.seq : stored.length)) return UNCONFIRMED // an older copy has replaced the log
  const events = agent ? agent.session.snapshotEvents(from) : stored.slice(from)
  const found = traceRows(rowsOf(events), request, Boolean(agent) && holds(agent, events, id))
  // What the daemon is told must outlive a crash.
  return !agent || (await flush(ctx, agent.session)) ? found : { ...found, confirmed: false }
}

/** A turn takes a message out of the inbox a little before it logs it, and drops it if it is cancelled in between. */
function holds(agent, events, id) {
  const inserted = events.findLastIndex(({ data }) => data?.inserted?.some((message) => message.id === id))
  const isClaimed = agent.status === 'running' && inserted > events.findLastIndex(({ type }) => type === 'turn/end')
  return isClaimed || waitingIn(agent).some((message) => message.id === id)
}

// Starting and closing

async function start(ctx, { cwd, title, model, resume }) {
  const { sessionController, workspaceRegistry } = await services(ctx)
  const selection = model && (await modelsByName(ctx)).get(model)
  if (model && !selection) throw new Error(`it has no model ${model}`)
  const sessionId = resume || (await sessionController.create({ workspaceId: (await workspaceRegistry.create(cwd)).id })).sessionId
  const { agent, error } = await sessionController.resolveAgent(sessionId)
  if (error) throw error
  await workspaceRegistry.unarchiveSession(sessionId)
  // The public `selectModel` would also change the person's default.
  if (selection) sessionController.agents.selectForNextRequest(agent, selection)
  if (title) await sessionController.rename({ sessionId, title })
  const url = ctx.get('webApp')?.getAdvertisedUrl()
  return { session: sessionId, attach: url && `${process.platform === 'darwin' ? 'open' : 'xdg-open'} ${url}` }
}

/** dsh cannot unload one session. Archiving stops its turn, its jobs and its subagents. */
async function close(ctx, { session }) {
  await (await services(ctx)).workspaceRegistry.archiveSession(session, { stopActivity: true })
  await ctx.agents.get(session)?.whenIdle()
  return {}
}

/** A bare name means the default provider's model. */
async function modelsByName(ctx) {
  const catalog = await (await services(ctx)).sessionController.modelCatalog()
  const prefix = (provider) => (provider === catalog.default.provider ? '' : `${provider}/`)
  const named = ({ id: provider, models }) => models.map(({ id }) => [prefix(provider) + id, { provider, model: id }])
  return new Map(catalog.groups.flatMap(named))
}

/** Plugins load side by side, so a dsh that was started for a request may not have these yet. */
async function services(ctx) {
  const names = ['sessionController', 'workspaceRegistry']
  for (const deadline = Date.now() + SERVICES_MS; !names.every((it) => ctx.get(it)); await sleep(100)) {
    if (Date.now() > deadline) throw new Error('only `dsh web` can open sessions')
  }
  return Object.fromEntries(names.map((it) => [it, ctx.get(it)]))
}
