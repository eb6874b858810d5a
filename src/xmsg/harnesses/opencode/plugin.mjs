// xmsg's plugin for opencode's server, which loads it once for each folder. screen.mjs says which session is on screen.
import { randomUUID } from 'node:crypto'
import { BroadcastChannel } from 'node:worker_threads'
import { Client, installedConfig } from '../plugin/client.mjs'
import { INTERRUPTED, traceRows } from '../plugin/trace.mjs'

const HELLO = {
  harness: {
    name: 'opencode',
    label: 'opencode',
    frames: ['<system-reminder'],
    speaks_as_user: true,
    result_chars: 12_800, // opencode moves a result of more than 51,200 bytes to a file, and a character may be four
    session_variable: 'OPENCODE_SESSION_ID',
  },
  features: ['stored', 'urgent', 'start', 'model', 'resume'],
}
const FIRST_PAGE = 16 // messages; a trace reads further back only if it must

export async function xmsg({ client: api, directory }) {
  const sessions = new Sessions(api, directory, () => client.announce())
  let tools = []
  let instructions = ''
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
      tools(listed, text) {
        tools = listed
        instructions = text
      },
      warn: (message) => api.app.log({ body: { service: 'xmsg', level: 'warn', message } }),
    },
    installedConfig(),
  )
  const definition = ({ name, description }) => ({
    description,
    args: {}, // each would count as required, so `tool.definition` gives the schema
    execute: (args, { sessionID, abort }) => client.call(name, args, sessionID, abort),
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
    async 'experimental.chat.system.transform'(_input, { system }) {
      if (instructions && !sessions.lacksTools) system.push(instructions)
    },
    async 'chat.message'({ sessionID }, { parts }) {
      if (isTyped(parts)) sessions.prompted(sessionID)
      await client.ready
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

const mailIn = (parts) => parts.find((part) => part.metadata?.xmsg)
const isTyped = (parts) => !mailIn(parts) && parts.some((part) => part.type === 'text' && !part.synthetic)

class Sessions {
  lacksTools = false
  #channel = new BroadcastChannel('xmsg')
  #onScreen = ''
  #toShow = ''
  #busy = new Set()
  #dialogs = new Map() // the session of each open dialog
  #prompts = new Map() // by session: a value that is new with each typed prompt
  #models = new Map() // by session: the model for its next message
  #sending = new Set() // the messages whose call is not over

  constructor(api, directory, changed) {
    this.api = api
    this.changed = changed
    this.#channel.onmessage = ({ data: { screen } }) => {
      if (!screen) return
      this.#onScreen = screen.directory === directory ? screen.session : ''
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

  prompted(id) {
    this.#prompts.set(id, randomUUID())
    if (this.#busy.has(id)) this.changed() // or else once its turn begins, lest mail that this releases overtake it
  }

  note({ type, properties: { id, sessionID, requestID, status } }) {
    if (type === 'session.status' && status.type === 'idle') {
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
    const families = Map.groupBy(lines.filter((line) => line.length), (line) => line.at(-1).id)
    return [...families.values()].map((family) => {
      const { id, title, directory } = family[0].at(-1)
      const members = family.map(([session]) => session)
      const running = members.filter((one) => one.parentID && this.#busy.has(one.id))
      return {
        id,
        title: title.startsWith('New session - ') ? '' : title,
        cwd: directory,
        prompted: this.#prompts.get(id),
        subagents: running.map((one) => ({ id: one.id, type: one.agent })),
        ...(this.lacksTools && { has_tools: false }),
        ...this.#status(id, members.map((one) => one.id)),
      }
    })
  }

  #status(id, members) {
    if (!members.includes(this.#onScreen)) return { status: 'unreachable', reason: 'it is not on screen', one_shot: true }
    const isAsking = [...this.#dialogs.values()].some((session) => members.includes(session))
    if (isAsking) return { status: 'waiting', reason: 'it has asked its user something' }
    return { status: this.#busy.has(id) ? 'busy' : 'idle' }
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

  async deliver({ session: id, message_id: messageId, text, urgent }) {
    const session = await data(this.api.session.get({ path: { id } }))
    if (this.#busy.has(id) && !urgent) throw new Error('it is no longer idle')
    const model = this.#models.get(id) ?? session.model
    this.#models.delete(id)
    const body = {
      agent: session.agent, // with none named, a session in plan mode would run the message as `build`
      model: model && { providerID: model.providerID, modelID: model.id },
      variant: model?.variant === 'default' ? undefined : model?.variant,
      parts: [{ type: 'text', text, metadata: { xmsg: messageId, joins: this.#busy.has(id) } }],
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
      const found = traceRows(rowsOf(messages), request, isSending || Boolean(stored))
      if (found.state === 'pending' && stored && request.withdraw && !isSending) {
        // After an interrupt it would go along with the next prompt. This client has no method for the route.
        await data(this.api._client.delete({ url: `/session/${id}/message/${stored.info.id}` }))
        return { state: 'absent' }
      }
      const isSettled = request.via === 'turn' ? stored && stored !== messages[0] : found.state !== 'absent'
      if (isSettled || messages.length < limit) return found
    }
  }
}

/** A message is stored at once, but the model has seen only those up to the parent of its latest step. */
function rowsOf(messages) {
  const parent = messages.findLast(({ info }) => info.role === 'assistant')?.info.parentID
  const lastSeen = messages.findIndex(({ info }) => info.id === parent)
  return messages.flatMap(({ info, parts }, index) => {
    if (info.role === 'assistant') return info.summary ? [] : stepRows(info, parts)
    if (index > lastSeen) return []
    const mail = mailIn(parts)
    if (!mail) return isTyped(parts) ? [{ kind: 'typed' }] : []
    // A turn that a refused permission or a kill ends leaves no sign of that.
    const earlier = mail.metadata.joins ? [] : [INTERRUPTED]
    return [...earlier, { kind: 'mail', id: mail.metadata.xmsg, text: mail.text }]
  })
}

function stepRows({ time, finish, error }, parts) {
  const calls = parts.filter(({ type }) => type === 'tool')
  const results = calls.map(({ state }) => ({ kind: 'result', text: state.output }))
  if (error) return [...results, { kind: 'end', failure: failureOf(error) }]
  if (!time.completed || !finish || finish === 'unknown' || calls.length) return results
  const text = parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n')
  return [{ kind: 'answer', text }, { kind: 'end' }]
}

function failureOf({ name, data: { statusCode = 0 } = {} }) {
  if (name === 'MessageAbortedError') return { outcome: 'interrupted' }
  const detail = statusCode ? `${name}, HTTP ${statusCode}` : name
  return { outcome: [402, 429].includes(statusCode) ? 'limit' : 'error', detail }
}
