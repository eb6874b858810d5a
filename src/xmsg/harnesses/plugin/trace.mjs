// Answers `trace` from a harness's record, once its plugin has put that record into these few kinds of row.
import { readFile } from 'node:fs/promises'

/**
 * @typedef {object} Row
 * @property {'mail' | 'typed' | 'answer' | 'result' | 'end'} kind A delivered message; the person's input; the model's
 *   output; a tool's result; the end of a turn.
 * @property {string} [id] Of the mail.
 * @property {string} [text]
 * @property {{outcome: string, detail?: string, resets_at?: number}} [failure] What caused the end, if not an answer.
 */

const LONGEST_ANSWER = 250_000 // characters; with the message's own text it must fit in one frame

/** @type {Row} */
export const INTERRUPTED = { kind: 'end', failure: { outcome: 'interrupted' } }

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
  const at = rows.findIndex((row) => row.kind === 'mail' && row.id === id)
  if (at < 0) return { state: isHeld ? 'pending' : 'absent' }
  const end = rows.findIndex(({ kind }, index) => index > at && kind === 'end')
  const turn = rows.slice(at, end < 0 ? undefined : end)
  const typed = turn.some(({ kind }) => kind === 'typed')
  const before = rows.findLast(({ kind }, index) => index < at && kind !== 'answer')
  const seen = { text: rows[at].text, typed, joined: Boolean(before && before.kind !== 'end') }
  if (end < 0) return { state: 'seen', ...seen }
  const { failure } = rows[end]
  const answer = failure || typed ? undefined : turn.findLast(({ kind }) => kind === 'answer')?.text
  return { state: 'ended', ...seen, failure, answer: answer?.slice(0, LONGEST_ANSWER) }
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
