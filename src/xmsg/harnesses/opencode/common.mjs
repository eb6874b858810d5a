// What opencode 1 and 2 have in common. opencode calls a mode, such as Build or Plan, an agent.

export const HELLO = {
  harness: {
    name: 'opencode',
    label: 'opencode',
    frames: ['<system-reminder'],
    speaks_as_user: true,
    result_chars: 12_800, // opencode moves a result of more than 51,200 bytes to a file, and a character may be four
    longest_wait: 3600,
    session_variable: 'OPENCODE_SESSION_ID',
  },
  features: ['stored', 'urgent', 'quiet', 'start', 'model', 'resume'],
}

export const titleOf = ({ title = '' }) => (title.startsWith('New session - ') ? '' : title)

export const LOOK_MS = 250 // no event tells of a change on screen

/** For a session that its person has left, as long as it still runs and so may call a tool. */
export const NOT_ON_SCREEN = { status: 'unreachable', reason: 'it is not on screen', one_shot: true }

export const UNSEEN_MODE = 'xmsg cannot see which agent is chosen there; go back to the prompt of that session'

/**
 * The words under the prompt, which start with the chosen agent's name, and then "auto" if all is approved unasked.
 * No API tells of a choice made with Tab until the next prompt is sent.
 * @returns {string[] | undefined}
 */
export function labelsUnder(renderable) {
  if (renderable.getClipboardText) return wordsIn(renderable.parent.getChildren().at(-1)) // only the prompt has this
  // From the end, where the prompt is, so that a long conversation is not searched.
  for (const child of renderable.getChildren().toReversed()) {
    const labels = child.visible && labelsUnder(child)
    if (labels) return labels
  }
}

function wordsIn(renderable) {
  return 'plainText' in renderable ? [renderable.plainText] : renderable.getChildren().flatMap(wordsIn)
}

/**
 * @param {string} name The agent's.
 * @param {(kind: 'edit' | 'shell') => string} effectOf What its rules say of any such action: allow, ask or deny.
 * @param {boolean} isAuto Whether the person has every question approved for them.
 */
export function accessOf(name, effectOf, isAuto) {
  if (effectOf('edit') === 'deny' && (name === 'plan' || effectOf('shell') === 'deny')) return 'read-only'
  return effectOf('shell') === 'allow' || isAuto ? 'full' : 'guarded' // opencode has no sandbox
}
