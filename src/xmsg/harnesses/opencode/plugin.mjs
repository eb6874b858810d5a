// xmsg's plugin for the server of opencode 1, which loads it once for each folder. screen.mjs says what is on screen.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { BroadcastChannel } from 'node:worker_threads'
import { Client, installedConfig, questionBefore, TOOL_PREFIX, withInstructions } from '../plugin/client.mjs'
import { traceRows } from '../plugin/trace.mjs'
import { accessOf, HELLO, NOT_ON_SCREEN, titleOf, UNSEEN_MODE } from './common.mjs'
import { isTyped, mailIn, rowsOf } from './record.mjs'

const FIRST_PAGE = 16 // messages; a trace reads further back only if it must
const SCREEN_MS = 5_000 // how long the screen may take to answer

export async function xmsg({ client: api, directory }) {
  const sessions = new Sessions(api, directory, () => client.announce())
  const warn = (trouble) => api.app.log({ body: { service: 'xmsg', level: 'warn', message: String(trouble) } })
  let tools = []
  const client = new Client(
    {
      hello: HELLO,
      readyMs: 20_000, // there is no second chance to give it tools
      sessions: () => sessions.describe(),
      deliver: (request) => sessions.deliver(request),
      trace: (request) => sessions.trace(request),
      start: (request) => sessions.start(request),
      async models() {
        const { providers } = await data(api.config.providers())
        return { models: providers.flatMap(({ id, models }) => Object.keys(models).map((model) => `${id}/${model}`)) }
      },
      // Not in the system prompt, where the instructions would be a second system message, which some providers refuse.
      tools: (listed, instructions) => (tools = withInstructions(listed, instructions)),
      warn,
    },
    installedConfig(),
  )
  const definition = ({ name, description }) => ({
    description,
    args: {}, // each would count as required, so `tool.definition` gives the schema
    async execute(args, { sessionID, agent, abort, ask }) {
      const question = questionBefore(name, args)
      // Where it can, xmsg asks by itself, since `--auto` and a rule for `*` would answer opencode's question.
      if (question && sessions.canAsk(agent, name)) {
        await client.getConsent(sessionID, (choices, until) => sessions.ask(sessionID, question, choices, until), abort)
      } else if (question) await ask({ permission: name, patterns: [question], always: ['*'], metadata: args })
      return client.call(name, args, sessionID, abort)
    },
  })
  return {
    /** opencode reads this once, for the first prompt. */
    get tool() {
      sessions.lacksTools = !tools.length
      client.announce()
      return Object.fromEntries(tools.map((tool) => [tool.name, definition(tool)]))
    },
    async 'tool.definition'({ toolID }, output) {
      output.jsonSchema = tools.find(({ name }) => name === toolID)?.inputSchema ?? output.jsonSchema
    },
    async config(config) {
      config.permission = { [`${TOOL_PREFIX}start`]: 'ask', ...config.permission } // the person's rules come later, and win
    },
    async 'chat.message'({ sessionID }, { parts }) {
      if (isTyped(parts)) sessions.prompted(sessionID)
      await client.ready
    },
    /** Before each request. A prompt that was queued during a turn had no idle moment before it, for notes to come in. */
    async 'experimental.chat.messages.transform'(_input, { messages }) {
      const prompt = messages.at(-1)
      const text = prompt?.info.role === 'user' && (await client.takeNotes(prompt.info.sessionID))
      if (text) await addNotes(api, prompt, text).catch(warn)
    },
    async 'shell.env'({ sessionID }, { env }) {
      if (sessionID) env.OPENCODE_SESSION_ID = sessionID
    },
    event: async ({ event }) => sessions.note(event),
    async dispose() {
      client.close()
      sessions.close()
    },
  }
}

async function data(call) {
  const answer = await call
  if (answer.error) throw new Error(answer.error.data?.message ?? `opencode answered ${answer.response?.status}`)
  return answer.data
}

/** As one more part of the prompt, since a message of their own would get an answer. */
async function addNotes(api, { info: { id: messageID, sessionID }, parts }, text) {
  const id = `${parts.at(-1).id}x` // parts are in the order of their ids
  const body = { id, messageID, sessionID, type: 'text', text, synthetic: true, metadata: { quiet: true } }
  await data(api._client.patch({ url: `/session/${sessionID}/message/${messageID}/part/${id}`, body }))
  parts.push(body)
}

class Sessions {
  lacksTools = false
  #channel = new BroadcastChannel('xmsg')
  #hasScreen = false
  #onScreen = ''
  #labels = [] // under the prompt
  #onLooked = [] // those who wait for the screen's next word
  #onChosen = new Map() // by dialog: who waits for the person's choice
  #agents // with their rules
  #toShow = ''
  #busy = new Set()
  #dialogs = new Map() // the session of each open dialog
  #prompts = new Map() // by session: a value that is new with each typed prompt
  #models = new Map() // by session: the model for its next message
  #sending = new Set() // the messages whose call is not over
  #cancelled = new Set() // sessions, of which a subagent's then sends its parent no news

  constructor(api, directory, changed) {
    this.api = api
    this.changed = changed
    this.#channel.onmessage = ({ data: { screen, chosen } }) => {
      if (chosen) this.#onChosen.get(chosen.id)?.(chosen.choice)
      if (!screen) return
      this.#hasScreen = true
      this.#onScreen = screen.directory === directory ? screen.session : ''
      this.#labels = screen.labels
      for (const resolve of this.#onLooked.splice(0)) resolve(true)
      if (this.#toShow === this.#onScreen) this.#toShow = ''
      if (this.#toShow) this.#channel.postMessage({ show: this.#toShow })
      changed()
    }
    this.#channel.unref()
    this.#channel.postMessage({}) // the screen answers any message
  }

  close() {
    this.#channel.close()
  }

  /** False if there is no screen, or the person has a rule that allows or denies this very tool. */
  canAsk(agent, tool) {
    const rules = this.#agents?.find(({ name }) => name === agent)?.permission ?? []
    return this.#hasScreen && rules.findLast(({ permission }) => permission === tool)?.action === 'ask'
  }

  async ask(session, question, choices, signal) {
    const id = randomUUID()
    const chosen = new Promise((resolve) => this.#onChosen.set(id, resolve))
    signal.addEventListener('abort', () => this.#onChosen.get(id)?.())
    this.#channel.postMessage({ ask: { id, question, choices } })
    this.#dialogs.set(id, session)
    this.changed()
    const choice = await chosen
    this.#channel.postMessage({ dismiss: id })
    this.#onChosen.delete(id)
    this.#dialogs.delete(id)
    this.changed()
    return choice
  }

  prompted(id) {
    this.#prompts.set(id, randomUUID())
    if (this.#busy.has(id)) this.changed() // or else once its turn begins, lest mail that this releases overtake it
  }

  note({ type, properties: { id, sessionID, requestID, status, error } }) {
    if (type === 'session.status' && status.type !== 'idle') this.#cancelled.delete(sessionID)
    if (type === 'session.error' && error?.name === 'MessageAbortedError') this.#cancelled.add(sessionID)
    else if (type === 'session.status' && status.type === 'idle') {
      this.#busy.delete(sessionID)
      for (const [dialog, session] of this.#dialogs) if (session === sessionID) this.#dialogs.delete(dialog)
    } else if (type === 'session.status') this.#busy.add(sessionID)
    else if (/^(permission|question)\.asked$/.test(type)) this.#dialogs.set(id, sessionID)
    else if (/^(permission|question)\.(replied|rejected)$/.test(type)) this.#dialogs.delete(requestID)
    else if (type !== 'session.updated') return
    this.changed()
  }

  /** The one on screen, and any that still runs unseen and so may call a tool. */
  async describe() {
    const ids = [...new Set([this.#onScreen, ...this.#busy])].filter(Boolean)
    const lines = await Promise.all(ids.map((id) => this.#lineage(id).catch(() => []))) // it may have been deleted
    if (lines.length) this.#agents ??= await data(this.api.app.agents())
    const access = (id, name) => {
      const agent = (id === this.#onScreen && this.#chosen) || this.#agents.find((one) => one.name === name)
      return agent && accessOf(agent.name, (kind) => effectOf(agent, kind), this.#labels[1] === 'auto')
    }
    const families = Map.groupBy(lines.filter((line) => line.length), (line) => line.at(-1).id)
    return [...families.values()].map((family) => {
      const root = family[0].at(-1)
      const { id, directory, agent } = root
      const members = family.map(([session]) => session)
      const running = members.filter((one) => one.parentID && this.#busy.has(one.id))
      return {
        id,
        title: titleOf(root),
        cwd: directory,
        prompted: this.#prompts.get(id),
        access: access(id, agent),
        subagents: running.map((one) => ({ id: one.id, type: one.agent })),
        ...(this.lacksTools && { has_tools: false }),
        ...this.#status(id, members.map((one) => one.id)),
      }
    })
  }

  #status(id, members) {
    if (!members.includes(this.#onScreen)) return NOT_ON_SCREEN
    const isAsking = [...this.#dialogs.values()].some((session) => members.includes(session))
    if (isAsking) return { status: 'waiting', reason: 'it has asked its user something' }
    return { status: this.#busy.has(id) ? 'busy' : 'idle' }
  }

  get #chosen() {
    return this.#agents?.find(({ name }) => name.toLowerCase() === this.#labels[0]?.toLowerCase())
  }

  /** The agent that this session has on screen at this moment. */
  async #agentOnScreen(id) {
    const looked = new Promise((resolve) => this.#onLooked.push(resolve))
    this.#channel.postMessage({})
    const hasLooked = await Promise.race([looked, sleep(SCREEN_MS, false, { ref: false })])
    if (!hasLooked || id !== this.#onScreen) throw new Error('it is no longer on screen')
    if (!this.#chosen) throw new Error(UNSEEN_MODE)
    return this.#chosen.name
  }

  /** A session, its parent, and so on. */
  async #lineage(id) {
    const session = await data(this.api.session.get({ path: { id } }))
    return [session, ...(session.parentID ? await this.#lineage(session.parentID) : [])]
  }

  async start({ title, model, resume }) {
    const { id } = await data(
      resume ? this.api.session.get({ path: { id: resume } }) : this.api.session.create({ body: title ? { title } : {} }),
    )
    const [providerID, ...rest] = model.split('/')
    if (model) this.#models.set(id, { providerID, id: rest.join('/') })
    this.#channel.postMessage({ show: (this.#toShow = id) })
    return { session: id }
  }

  async deliver({ session: id, message_id: messageId, text, urgent, quiet }) {
    const session = await data(this.api.session.get({ path: { id } }))
    // A dialog in a running turn takes the prompt's place, and urgent mail then keeps the agent of that turn.
    const agent = this.#busy.has(id) && !this.#chosen ? session.agent : await this.#agentOnScreen(id)
    if (this.#busy.has(id) && !urgent) throw new Error('it is no longer idle')
    const model = this.#models.get(id) ?? session.model
    if (!quiet) this.#models.delete(id)
    const body = {
      noReply: quiet,
      agent,
      model: model && { providerID: model.providerID, modelID: model.id },
      variant: model?.variant === 'default' ? undefined : model?.variant,
      parts: [{ type: 'text', text, metadata: { xmsg: messageId, joins: this.#busy.has(id), quiet } }],
    }
    this.#sending.add(messageId)
    const sent = () => this.#sending.delete(messageId)
    this.api.session.prompt({ path: { id }, body }).then(sent, sent) // it lasts as long as the turn
    return { state: 'pending' }
  }

  async trace(request) {
    const id = request.subagent || request.session
    const isSending = this.#sending.has(request.message_id)
    for (let limit = FIRST_PAGE; ; limit *= 8) {
      const messages = await data(this.api.session.messages({ path: { id }, query: { limit } }))
      const stored = messages.find(({ parts }) => mailIn(parts)?.metadata.xmsg === request.message_id)
      const cancelled = [...this.#cancelled].map((task) => ({ kind: 'done', id: task, isCancelled: true }))
      const found = traceRows([...rowsOf(messages), ...cancelled], request, isSending || Boolean(stored))
      if (found.state === 'pending' && stored && request.withdraw && !isSending) {
        // After an interrupt it would go along with the next prompt. This client has no method for the route.
        await data(this.api._client.delete({ url: `/session/${id}/message/${stored.info.id}` }))
        return { state: 'absent' }
      }
      const isSettled = stored && request.via === 'turn' ? stored !== messages[0] : found.state === 'ended'
      if (isSettled || messages.length < limit) return found
    }
  }
}

/** The last rule that covers every such action decides. */
function effectOf({ permission: rules }, kind) {
  const names = ['*', kind === 'shell' ? 'bash' : kind]
  return rules.findLast(({ permission, pattern }) => names.includes(permission) && pattern === '*')?.action
}
