// xmsg's plugin for the terminal UI of opencode 2. It announces the session on screen, so that a session is parked when
// its window closes, although the server runs on. service.mjs gives the tools.
import { Client, installedConfig } from '../../plugin/client.mjs'
import { traceRows } from '../../plugin/trace.mjs'
import { accessOf, HELLO, labelsUnder, LOOK_MS, NOT_ON_SCREEN, titleOf, UNSEEN_MODE } from '../common.mjs'
import { notesOf } from './notes.mjs'
import { hasGone, THIS_WINDOW } from './orphans.mjs'
import { rowsOf } from './record.mjs'

const TELLING_EVENTS = /^(session\.(execution|inbox|renamed|created|deleted|tool\.success)|permission|form|agent|plugin)\b/
const PAGE = 50 // messages

export default {
  id: 'xmsg-window',
  setup(ctx) {
    const window = new Window(ctx)
    const client = new Client(
      {
        hello: HELLO,
        sessions: () => window.describe(),
        deliver: (request) => window.deliver(request),
        trace: (request) => trace(ctx.client, request),
        start: (request) => window.start(request),
        async models() {
          const { data } = await ctx.client.model.list({ location: ctx.data.location.default() })
          return { models: data.map(({ providerID, id }) => `${providerID}/${id}`) }
        },
        warn: (message) => ctx.ui.toast.show({ message, variant: 'warning' }),
      },
      installedConfig(),
    )
    const timer = setInterval(() => window.hasChanged() && client.announce(), LOOK_MS)
    const stopListening = ctx.data.listen(({ details: event }) => {
      window.note(event)
      if (TELLING_EVENTS.test(event.type)) client.announce()
    })
    return () => {
      clearInterval(timer)
      stopListening()
      client.close()
    }
  },
}

export class Window {
  #described = '' // the screen as describe() last saw it, whether the timer or an event led to that
  #shown = new Set() // the session on screen, and those that have run on since they were
  #prompts = new Map() // by session: the id of the person's last prompt
  #withTools = new Set() // the folders in which service.mjs is known to have loaded

  constructor(ctx) {
    this.ctx = ctx
    this.sessions = ctx.data.session
  }

  note({ type, data, location }) {
    if (type === 'form.created' && !location) this.#showForms(data.form.sessionID)
    const isPrompt = type === 'session.inbox.enqueued' && data.item.type === 'user' && !data.item.payload.metadata?.xmsg
    if (isPrompt) this.#prompts.set(data.sessionID, data.inboxID)
  }

  /** The event for a dialog that service.mjs opens names no folder, and the window would ignore it. */
  #showForms(id) {
    this.sessions.form.invalidate(id)
    this.sessions.form.sync(id).catch(console.warn)
  }

  hasChanged() {
    return this.#summaryOf(this.#look()) !== this.#described
  }

  #summaryOf(screen) {
    return JSON.stringify([screen, screen.id && this.#status(screen.id, screen.id)])
  }

  /** The session on screen, or whose subagent is, and the agent that is chosen there. */
  #look() {
    const { sessionID } = this.ctx.ui.router.current()
    if (!sessionID || !this.sessions.get(sessionID)) return {}
    const id = this.sessions.root(sessionID)
    const [label, next] = (id === sessionID && labelsUnder(this.ctx.renderer.root)) || []
    const agent = this.#agents(id).find((one) => one.id.toLowerCase() === label?.toLowerCase())
    return { id, agent: agent?.id, isAuto: next === 'auto' }
  }

  #agents(id) {
    return this.ctx.data.location.agent.list(this.sessions.get(id)?.location) ?? []
  }

  #isRunning = (id) => this.sessions.status(id) === 'running'

  describe() {
    const screen = this.#look()
    this.#described = this.#summaryOf(screen)
    if (screen.id) this.#shown.add(screen.id)
    for (const id of this.#shown) {
      const isLive = this.sessions.get(id) && (id === screen.id || this.sessions.family(id).some(this.#isRunning))
      if (!isLive) this.#shown.delete(id)
    }
    return Promise.all([...this.#shown].map((id) => this.#session(id, screen)))
  }

  async #session(id, screen) {
    const session = this.sessions.get(id)
    const { location, time, agent: lastUsed, permissions = [] } = session
    const agent = this.#agents(id).find((one) => one.id === ((id === screen.id && screen.agent) || lastUsed))
    const running = this.sessions.family(id).filter((member) => member !== id && this.#isRunning(member))
    return {
      id,
      title: titleOf(session),
      cwd: location.directory,
      access: agent && accessOf(agent.id, (kind) => effectOf([...agent.permissions, ...permissions], kind), screen.isAuto),
      prompted: this.#prompts.get(id),
      mark: String(time.idle ?? 0),
      subagents: running.map((child) => ({ id: child, type: this.sessions.get(child)?.agent })),
      ...this.#status(id, screen.id),
      has_tools: await this.#hasTools(location),
    }
  }

  #status(id, onScreen) {
    if (id !== onScreen) return NOT_ON_SCREEN
    const { permission, form } = this.sessions
    const isAsking = this.sessions.family(id).some((member) => permission.list(member)?.length || form.list(member)?.length)
    if (isAsking) return { status: 'waiting', reason: 'it has asked its user something' }
    return { status: this.#isRunning(id) ? 'busy' : 'idle' }
  }

  async #hasTools({ directory }) {
    if (this.#withTools.has(directory)) return true
    const { data: plugins } = await this.ctx.client.plugin.list({ location: { directory } }).catch(() => ({ data: [] }))
    if (plugins.some(({ id, state }) => id === 'xmsg' && state.status === 'active')) this.#withTools.add(directory)
    return this.#withTools.has(directory)
  }

  async start({ cwd, title, model, resume }) {
    const { session } = this.ctx.client
    const { id } = await (resume
      ? session.get({ sessionID: resume })
      : session.create({ title: title || undefined, location: { directory: cwd } }))
    const [providerID, ...rest] = model.split('/')
    if (model) await session.switchModel({ sessionID: id, model: { providerID, id: rest.join('/') } })
    await this.sessions.sync(id)
    this.ctx.ui.router.navigate({ type: 'session', sessionID: id })
    return { session: id }
  }

  async deliver({ session: sessionID, message_id: messageId, text, urgent, quiet }) {
    const { session } = this.ctx.client
    const { id, agent } = this.#look()
    const isRunning = this.#isRunning(sessionID)
    if (id !== sessionID) throw new Error('it is no longer on screen')
    if (isRunning && !urgent) throw new Error('it is no longer idle')
    if (quiet) {
      await session.synthetic({ sessionID, text, metadata: { xmsg: messageId }, resume: false }).catch(console.warn)
      return { state: 'pending' }
    }
    // A dialog in a running turn takes the prompt's place, and urgent mail then keeps the agent of that turn.
    if (!agent && !isRunning) throw new Error(UNSEEN_MODE)
    const isOtherAgent = agent && agent !== (await session.get({ sessionID })).agent
    if (isOtherAgent) await session.switchAgent({ sessionID, agent })
    // Before a queued prompt, a waiting note or the news of another agent would get a model request of its own.
    const hasCompany = isOtherAgent || (await session.inbox.list({ sessionID })).some(({ type }) => type === 'synthetic')
    const delivery = urgent || (hasCompany && !this.#isRunning(sessionID)) ? 'steer' : 'queue'
    const prompt = { sessionID, text, metadata: { xmsg: messageId, xmsgWindow: THIS_WINDOW }, delivery }
    await session.prompt(prompt).catch(console.warn) // an error here would promise that nothing was taken
    return { state: 'pending' }
  }
}

async function trace(api, request) {
  const sessionID = request.subagent || request.session
  // The inbox first: a message that leaves it meanwhile is then among the messages.
  const inbox = await api.session.inbox.list({ sessionID })
  const waiting = inbox.find(({ payload }) => payload?.metadata?.xmsg === request.message_id)
  // A note is stored there until the next turn takes it in.
  if (waiting?.type === 'synthetic') return { state: 'ended', text: waiting.payload.text }
  if (waiting && request.withdraw) await api.session.inbox.cancel({ sessionID, inboxID: waiting.id })
  const messages = await messagesSince(api, sessionID, Number(request.mark))
  const notes = Object.values(notesOf(await api.session.get({ sessionID }))).map((text) => ({ kind: 'note', text }))
  const found = traceRows([...notes, ...rowsOf(messages)], request, Boolean(waiting) && !request.withdraw)
  const window = messages.find(({ metadata }) => metadata?.xmsg === request.message_id)?.metadata.xmsgWindow
  const wasOrphaned = found.failure?.outcome === 'interrupted' && window && hasGone(window) // see orphans.mjs
  return wasOrphaned ? { ...found, failure: { outcome: 'exited' } } : found
}

/** Oldest first, from no later than that time. */
async function messagesSince(api, sessionID, time) {
  let page = await api.message.list({ sessionID, limit: PAGE, order: 'desc' })
  const messages = [...page.data]
  while (page.data.length === PAGE && page.cursor.next && page.data.at(-1).time.created >= time) {
    page = await api.message.list({ sessionID, limit: PAGE, cursor: page.cursor.next })
    messages.push(...page.data)
  }
  return messages.reverse()
}

/** The last rule that covers every such action decides. */
function effectOf(rules, kind) {
  return rules.findLast(({ action, resource }) => ['*', kind].includes(action) && resource === '*')?.effect
}
