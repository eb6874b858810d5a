// xmsg's extension for pi. A process has one session at a time, and loads this anew for each.
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { Client, installedConfig, questionBefore } from '../plugin/client.mjs'
import { readJsonLines, traceRows, UNCONFIRMED } from '../plugin/trace.mjs'
import { rowsOf, SETTLED } from './record.mjs'

const HELLO = {
  harness: { name: 'pi', label: 'pi', longest_wait: 3600, session_variable: 'PI_SESSION_ID' },
  features: ['stored', 'urgent', 'quiet'],
  folder: resolve(process.env.PI_CODING_AGENT_DIR || `${homedir()}/.pi/agent`),
}
const DIALOG = 'xmsg' // the first line of its title

export default function (pi) {
  /** @type {Client | undefined} */
  let client
  const state = { prompted: '', dialog: '', isRunning: false, hasMail: false, settledAt: 0 }
  const on = (name, change) =>
    pi.on(name, (event, ctx) => {
      Object.assign(state, change(event, ctx))
      client?.announce()
    })

  on('session_start', (_event, ctx) => {
    const plugin = {
      hello: HELLO,
      sessions: () => [describe(pi, ctx, state)],
      deliver: (request) => deliver(pi, ctx, state, request),
      trace: (request) => trace(ctx, request),
      tools: (tools, instructions) => tools.forEach((tool) => register(pi, client, tool, instructions)),
      warn: (text) => ctx.ui.notify(text, 'warning'),
    }
    client = new Client(plugin, installedConfig())
    return { settledAt: entriesOnDisk(ctx) }
  })
  pi.on('session_shutdown', () => client?.close())
  pi.on('before_agent_start', async () => void (await client?.ready))
  pi.on('input', ({ source }) => {
    if (source === 'interactive') state.prompted = randomUUID()
    if (state.isRunning) client?.announce() // or else once its turn begins, lest mail that this releases overtake it
  })
  pi.on('turn_end', async (event, ctx) => {
    const text = ctx.mode === 'tui' && isTimeForNotes(event) && (await client?.takeNotes(ctx.sessionManager.getSessionId()))
    if (text) send(pi, text, { quiet: true })
  })
  on('agent_start', () => ({ isRunning: true }))
  on('agent_settled', ({ aborted }, ctx) => {
    // The record could not otherwise tell an extension that makes this run go on from one that begins another.
    if (state.hasMail) pi.appendEntry(SETTLED, { aborted })
    return { isRunning: false, hasMail: false, settledAt: entriesOnDisk(ctx) }
  })
  on('ui_prompt_start', ({ kind, title }) => ({ dialog: title?.split('\n')[0] || kind }))
  on('ui_prompt_end', () => ({ dialog: '' }))
  pi.on('session_info_changed', () => client?.announce())
}

function register(pi, client, { name, description, inputSchema }, instructions) {
  pi.registerTool({
    name,
    label: name,
    description,
    parameters: inputSchema,
    promptGuidelines: [instructions], // pi says it once
    async execute(_id, args, signal, _onUpdate, ctx) {
      const question = questionBefore(name, args)
      const session = ctx.sessionManager.getSessionId()
      const choose = (choices, until) => ctx.ui.select(`${DIALOG}\n${question}`, choices, { signal: until })
      if (question) await client.getConsent(session, choose, signal)
      const text = await client.call(name, args, session, signal)
      return { content: [{ type: 'text', text }], details: {} }
    },
  })
}

/** A new session's file is written only once the model has answered. */
function isUnwritten({ sessionManager }) {
  const file = sessionManager.getSessionFile()
  return Boolean(file) && !existsSync(file)
}

const entriesOnDisk = (ctx) => (isUnwritten(ctx) ? 0 : ctx.sessionManager.getEntries().length)

function describe(pi, ctx, { prompted, dialog, isRunning, settledAt }) {
  const { sessionManager } = ctx
  const mark = JSON.stringify([settledAt, sessionManager.getSessionFile()])
  const access = 'full' // pi never asks, and has no sandbox
  const session = { id: sessionManager.getSessionId(), title: pi.getSessionName(), cwd: ctx.cwd, access, prompted, mark }
  if (ctx.mode !== 'tui') {
    const reason = 'a program drives this run, not a person'
    return { ...session, status: 'unreachable', reason, one_shot: ctx.mode !== 'rpc' }
  }
  if (dialog) return { ...session, status: 'waiting', reason: `a dialog is open: ${dialog}` }
  return { ...session, status: isRunning ? 'busy' : 'idle' }
}

function deliver(pi, ctx, state, { session, message_id: id, text, urgent, quiet }) {
  const isReady = (ctx.isIdle() && !state.dialog) || (urgent && state.isRunning)
  if (session !== ctx.sessionManager.getSessionId() || !isReady) throw new Error('it is no longer idle')
  if (!quiet) state.hasMail = true
  send(pi, text, { id, quiet })
  return { state: 'pending' }
}

function send(pi, content, details) {
  pi.sendMessage({ customType: 'xmsg', content, display: true, details }, { deliverAs: 'steer', triggerTurn: !details.quiet })
}

/** The end of a step, which pi calls a turn, is the last chance to add anything ahead of a prompt that was queued. */
function isTimeForNotes({ toolResults, context: { pendingMessages } }) {
  if (pendingMessages.some(({ customType }) => customType === 'xmsg')) return false // they must not overtake mail
  return !toolResults.length || pendingMessages.length > 0
}

async function trace(ctx, request) {
  const [from, file] = JSON.parse(request.mark || '[0]')
  const isOwn = request.session === ctx.sessionManager.getSessionId()
  // Escape throws a waiting message away with no event, so only a running turn can still hold one.
  const isRunning = isOwn && !ctx.isIdle()
  const entries = isOwn ? ctx.sessionManager.getEntries() : (await readJsonLines(file)).slice(1)
  if (from > entries.length) return UNCONFIRMED
  const found = traceRows(rowsOf(entries.slice(from), isRunning), request, isRunning)
  return isRunning && request.via === 'turn' && !from && isUnwritten(ctx) ? { state: 'pending' } : found
}
