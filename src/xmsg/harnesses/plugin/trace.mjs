// Answers `trace` from a harness's record, once its plugin has put that record into these few kinds of row.
import { readFile } from 'node:fs/promises'

/**
 * @typedef {object} Row
 * @property {'mail' | 'note' | 'typed' | 'answer' | 'result' | 'end' | 'task' | 'woken' | 'done'} kind
 *   `mail`: a delivered message. `typed`: the person's input. `result`: a tool's result. `end`: the end of a turn.
 *   `note`: what was delivered with `quiet` or fetched by `takeNotes`, and so begins no turn. Its text has its ids.
 *   `answer`: words with which the model stopped, calling no tool. If it was made to go on, its turn has several.
 *   `task`: work that it began in the background. `woken`: news of a task, which begins a turn unless one is running.
 *   `done`: the end of a task.
 * @property {string} [id] Of the mail or the task.
 * @property {string} [text] For a task, what it is: "a subagent".
 * @property {boolean} [isCut] The answer stopped at the output limit.
 * @property {boolean} [isEndless] The task may never end, so nobody waits for it.
 * @property {boolean} [isCancelled] The task is done, and no news of that will come.
 * @property {{outcome: string, detail?: string, resets_at?: number}} [failure] What caused the end, if not an answer.
 */

const LONGEST_ANSWER = 1_000_000 // characters; with the message's own text it must fit in one frame
const REST = "\n\n[Cut here by xmsg, at 1,000,000 characters. The rest is in the receiver's own transcript.]"

/** @type {Row} */
export const INTERRUPTED = { kind: 'end', failure: { outcome: 'interrupted' } }

/** @returns {Row} */
export const subagent = (id) => ({ kind: 'task', id, text: 'a subagent' })

/** @returns {Row} */
export const backgroundShell = (id) => ({ kind: 'task', id, text: 'a background shell', isEndless: true })

/** @returns {Row[]} for the news that a task has ended */
export const finished = (id) => [{ kind: 'woken', id }, { kind: 'done', id }]

/** For a record that is not the one that the message went into, and so proves nothing. */
export const UNCONFIRMED = { state: 'ended', confirmed: false }

/**
 * @param {Row[]} rows From the start of a turn, no later than the message's.
 * @param {{message_id: string, via: string}} request
 * @param {boolean} isHeld Whether the harness may yet add the message to the record.
 */
export function traceRows(rows, { message_id: id, via }, isHeld) {
  if (via === 'tool') {
    const result = rows.find(({ kind, text }) => kind === 'result' && text?.includes(id))
    return result ? { state: 'ended', text: result.text } : { state: 'absent' }
  }
  const note = rows.find(({ kind, text }) => kind === 'note' && text.includes(` · ${id} · sent `))
  if (note) return { state: 'ended', text: note.text }
  const at = rows.findIndex((row) => row.kind === 'mail' && row.id === id)
  if (at < 0) return { state: isHeld ? 'pending' : 'absent' }
  const before = rows.findLast(({ kind }, index) => index < at && !['answer', 'done', 'note'].includes(kind))
  const work = new Work()
  for (let index = at + 1; index < rows.length && !work.isOver; index++) work.note(rows[index])
  return { text: rows[at].text, joined: Boolean(before && before.kind !== 'end'), ...work.state() }
}

/** A message's work: the turn that it began, and each later turn that is woken by a task begun in that work. */
class Work {
  isOver = false // no later row can matter
  /** @type {'own' | 'other' | 'none'} whose turn is running */
  #turn = 'own'
  #isTypedIn = false
  /** @type {Row[]} of the running turn */
  #answers = []
  #begun = new Set()
  /** @type {Map<string, Row>} those that still run */
  #tasks = new Map()
  #outcome
  #later = []

  state() {
    if (!this.#outcome) return { state: 'seen', typed: this.#isTypedIn, awaited: this.#awaited?.text }
    return { state: 'ended', ...this.#outcome, later: this.#later, expects_more: !this.isOver }
  }

  /** @param {Row} row */
  note(row) {
    switch (row.kind) {
      case 'typed':
        if (this.#turn === 'own' && !this.#outcome) this.#isTypedIn = true
        else this.#stop({ typed: true })
        break
      case 'mail':
      case 'answer':
        if (this.#turn === 'none') this.#turn = 'other'
        if (this.#turn === 'own' && row.kind === 'answer') this.#answers.push(row)
        break
      case 'task':
        if (this.#turn !== 'own') break
        this.#begun.add(row.id)
        this.#tasks.set(row.id, row)
        break
      case 'woken':
        if (this.#turn === 'none') this.#turn = this.#begun.has(row.id) ? 'own' : 'other'
        // What it said while it waited for this, such as "A helper is on it", is no part of the answer.
        if (this.#tasks.has(row.id) && !this.#tasks.get(row.id).isEndless) this.#answers = []
        break
      case 'done':
        this.#taskDone(row)
        break
      case 'end':
        this.#turnEnded(row)
    }
  }

  get #awaited() {
    return [...this.#tasks.values()].find(({ isEndless }) => !isEndless)
  }

  /** @param {Row} row */
  #taskDone({ id, isCancelled }) {
    if (this.#turn === 'none' && !isCancelled) return // its news is about to begin a turn
    if (!this.#tasks.delete(id) || this.#turn === 'own') return
    const isNothingLeft = this.#outcome ? !this.#tasks.size : !this.#awaited
    // The news went into another's turn, whose words are not the sender's, or else there was none.
    if (isNothingLeft) this.#stop(isCancelled ? { failure: INTERRUPTED.failure } : { joined: true })
  }

  /** @param {Row} row */
  #turnEnded({ failure }) {
    const wasOwn = this.#turn === 'own'
    const answers = this.#answers
    this.#turn = 'none'
    this.#answers = []
    if (failure?.outcome === 'exited' || (wasOwn && (failure || this.#isTypedIn))) {
      return this.#stop({ failure, typed: this.#isTypedIn })
    }
    if (!wasOwn || this.#awaited) return
    const words = wordsOf(answers)
    if (!this.#outcome) this.#outcome = { ...words, running: [...this.#tasks.values()][0]?.text }
    else if (words.answer) this.#later.push(words.answer)
    this.isOver = !this.#tasks.size
  }

  #stop(outcome) {
    this.#outcome ??= outcome
    this.isOver = true
  }
}

/** @param {Row[]} answers One turn's. */
function wordsOf(answers) {
  const isCut = Boolean(answers.at(-1)?.isCut)
  const parts = answers.filter(({ text }) => text.trim())
  if (!parts.length) return isCut ? { failure: { outcome: 'error', detail: 'the output limit' } } : {}
  const whole = parts.map(({ text }, index) => (!index || parts[index - 1].isCut ? text : `\n\n${text}`)).join('')
  return { answer: whole.length > LONGEST_ANSWER ? whole.slice(0, LONGEST_ANSWER) + REST : whole, unfinished: isCut }
}

/** The text of a message's content: a string, or blocks. */
export function textOf(content) {
  if (typeof content === 'string') return content
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n')
}

/** The whole lines of a record of JSON lines. */
export async function readJsonLines(file) {
  return (await readFile(file, 'utf8')).split('\n').slice(0, -1).filter(Boolean).map((line) => JSON.parse(line))
}
