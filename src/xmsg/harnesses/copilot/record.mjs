// Puts a Copilot CLI session's events into the rows that trace.mjs reads.
//
// No stored event says that a turn is over. After an answer, a hook or autopilot may make the model go on, and after a
// rate limit another model may take over. So a turn's end is written only when the next one begins, or nothing runs.
//
// Nor does Copilot store what its model says before the output limit. In a turn that mail began, that *part* is taken as
// it goes by, and added to Copilot's record as a log entry.
import { backgroundShell, finished, INTERRUPTED, subagent } from '../plugin/trace.mjs'

export const SOURCE = 'agent-xmsg-' // and the message's id. It is what tells mail from the person's words
const ANSWERED = { kind: 'end' }
const EXITED = { kind: 'end', failure: { outcome: 'exited' } }
const SHELL_AT_WORK = /^<command [a-z ]*with shellId: ([^\s>]+)/gm
const AGENT_AT_WORK = /^(?:Agent [a-z ]*background[a-z (]*agent_id:|Message delivered to agent) ([\w-]+)/g
const PART = 'xmsg keeps this part of an answer: ' // and its JSON
// Copilot draws a log entry of almost any other type, and the person has seen these words already.
const UNDRAWN = 'ide_autoconnect_skipped'
// Only for a part that went by while this extension was not running.
const LOST_PART = "[Copilot's record may lack an earlier part of this answer.]"

/** One request to the model, and its response. */
class Step {
  hasOutput = false
  isSilent = false // it ended with nothing recorded
  isAtLimit = false // its response stopped at the output limit
  isCut = false // and has been taken as a part
  said = [] // its rows
  tools = [] // the names of those that it calls

  /** @param id Of the event that began it. */
  constructor(id = '') {
    this.id = id
  }
}

export class Record {
  prompted = '' // the id of the person's last prompt
  goesOn = false // Copilot will carry on by itself, although its model is at rest
  #rows = []
  #ending // how the turn ends, unless the model goes on
  #calls = new Map() // the running tool calls
  #hookReason = '' // a hook's reason for going on, which is recorded just like a prompt
  #isForMail = false // the last input was mail
  #step = new Step()
  #storedParts // by step
  #log

  /**
   * @param {any[]} stored
   * @param {(entry: {message: string, type: string}) => void} [log] Adds to the record of a running session.
   */
  constructor(stored, log) {
    const entries = stored.filter(({ type, data }) => type === 'session.info' && data.message.startsWith(PART))
    const parts = entries.map(({ data }) => JSON.parse(data.message.slice(PART.length)))
    this.#storedParts = new Map(parts.map(({ step, text }) => [step, text])) // an entry may come after later steps
    this.#log = log
    for (const event of stored) this.note(event)
    this.prompted = ''
    this.goesOn = false
  }

  /** An end that has been told stays: a session that is woken runs a moment before its events say why. */
  rows(isRunning) {
    if (this.#ending && !isRunning && !this.goesOn) this.#end(this.#ending)
    return this.#rows
  }

  note({ id, type, data, agentId }) {
    if (type === 'tool.execution_start') this.#calls.set(data.toolCallId, data)
    else if (type === 'tool.execution_complete') this.#toolEnded(data, agentId)
    else if (type === 'subagent.completed' && data.cancelled) this.#cancelled(agentId)
    else if (agentId) return
    else if (type === 'user.message') this.#input(id, data)
    else if (type === 'system.notification') this.#news(data.kind)
    else if (type.startsWith('assistant.') || type === 'model.message') this.#output(id, type, data)
    else if (type === 'hook.end' && data.hookType === 'agentStop') this.#hookReason = data.output?.reason ?? ''
    else if (type === 'session.task_complete') this.#taskComplete(data)
    else if (type === 'session.error') this.#failed(data)
    else if (type === 'session.idle' || type === 'session.autopilot_stopped') this.goesOn = false
    else if (type === 'abort') this.#end(INTERRUPTED)
    else if (type === 'session.shutdown' || type === 'session.resume') {
      this.#end(this.#ending ?? EXITED)
      this.#rows.push(EXITED) // its tasks too
    }
  }

  #end(row) {
    this.#rows.push(row)
    this.#ending = undefined
    this.#step.isSilent = false
    this.goesOn = false
  }

  #input(eventId, { source = 'user', content, delivery, agentMode, isAutopilotContinuation }) {
    const isHooks = Boolean(this.#hookReason) && source === 'user' && content.includes(this.#hookReason)
    if (isHooks || isAutopilotContinuation) {
      this.#hookReason = ''
      this.#ending = undefined
      return
    }
    if (source !== 'user' && !source.startsWith(SOURCE)) return
    if (delivery !== 'steering') this.#end(this.#ending ?? INTERRUPTED)
    this.goesOn ||= agentMode === 'autopilot'
    this.#isForMail = source !== 'user'
    if (source === 'user') this.prompted = eventId
    this.#rows.push(source === 'user' ? { kind: 'typed' } : { kind: 'mail', id: source.slice(SOURCE.length), text: content })
  }

  #cancelled(agentId) {
    this.#rows.push({ kind: 'done', id: agentId, isCancelled: true })
  }

  #news({ agentId, shellId }) {
    if (!(agentId ?? shellId)) return
    if (this.#ending && !this.goesOn) this.#end(this.#ending)
    this.#rows.push(...finished(agentId ?? shellId))
  }

  #output(eventId, type, data) {
    if (type === 'assistant.turn_start') {
      if (this.#step.isSilent) this.#rows.push({ kind: 'answer', text: LOST_PART })
      this.#step = new Step(eventId)
      if (this.#storedParts.has(eventId)) this.#cutOff(this.#storedParts.get(eventId))
    } else if (type === 'assistant.turn_end') {
      this.#step.isSilent = !this.#step.hasOutput
    } else if (type === 'assistant.usage') {
      this.#step.isAtLimit = data.finishReason === 'length'
      this.#step.hasOutput = true
    } else if (type === 'model.message') {
      const { role, content: text, tool_calls: calls } = data.message
      if (!this.#step.isAtLimit || role !== 'assistant' || calls?.length || typeof text !== 'string') return
      this.#cutOff(text)
      if (this.#isForMail) this.#log?.({ message: PART + JSON.stringify({ step: this.#step.id, text }), type: UNDRAWN })
    } else if (type === 'assistant.message' && !this.#step.isCut) {
      this.#chunk(data)
    }
  }

  #cutOff(text) {
    this.#step.hasOutput = true
    this.#step.isCut = true
    this.#answer(text, true)
  }

  /** One response may come as several messages, and nothing says that a later one will call a tool. */
  #chunk({ content, phase, toolRequests }) {
    const step = this.#step
    step.hasOutput = true
    step.tools.push(...(toolRequests ?? []).map(({ name }) => name))
    if (phase !== 'commentary') {
      const row = { kind: 'answer', text: content }
      step.said.push(row)
      this.#rows.push(row)
    }
    const isAside = step.tools.length > 0 && !step.tools.includes('task_complete')
    if (isAside) for (const row of step.said) row.text = ''
    this.#ending = step.said.length && !step.tools.length ? ANSWERED : undefined
  }

  #answer(text, isCut = false) {
    this.#rows.push({ kind: 'answer', text, isCut })
    this.#ending = ANSWERED
  }

  #taskComplete({ summary = '', success = true, outcome }) {
    if (success || outcome === 'blocked') this.#answer(summary)
  }

  #failed({ errorType, statusCode, eligibleForAutoSwitch }) {
    const isLimit = ['rate_limit', 'quota'].includes(errorType) || [402, 429].includes(statusCode)
    const detail = statusCode ? `${errorType}, HTTP ${statusCode}` : errorType
    this.#ending = { kind: 'end', failure: { outcome: isLimit ? 'limit' : 'error', detail } }
    this.#step.isSilent = false
    this.#step.hasOutput = true
    this.goesOn = Boolean(eligibleForAutoSwitch)
  }

  #toolEnded({ toolCallId, result, toolTelemetry }, agentId) {
    const { toolName, arguments: args } = this.#calls.get(toolCallId) ?? {}
    this.#calls.delete(toolCallId)
    const text = result?.content ?? ''
    if (text.includes('"message_id"')) this.#rows.push({ kind: 'result', text })
    if (agentId) return
    // A task whose end the model has read, or which it has stopped, wakes nobody.
    const exit = result?.contents?.find(({ type }) => type === 'shell_exit')
    const { status, agent_id: readAgent } = toolTelemetry?.properties ?? {}
    if (exit || toolName === 'stop_bash') this.#rows.push({ kind: 'done', id: exit?.shellId ?? args?.shellId })
    else if (toolName === 'read_agent' && readAgent && status !== 'running') this.#rows.push({ kind: 'done', id: readAgent })
    else if (toolName === 'bash') this.#rows.push(...idsIn(text, SHELL_AT_WORK).map(backgroundShell))
    else if (toolName === 'task' || toolName === 'write_agent') this.#rows.push(...idsIn(text, AGENT_AT_WORK).map(subagent))
  }
}

const idsIn = (text, pattern) => [...text.matchAll(pattern)].map(([, id]) => id)
