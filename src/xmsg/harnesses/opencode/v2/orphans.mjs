// Stops the work that mail began in opencode 2, once the window that took that mail has gone.
//
// The server would go on with it where nobody can see, although its asker has been told that the session has exited.
// The person's own turns run on, as they do without xmsg. This is the server's job, since a window may be killed.
import { readFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { LOOK_MS } from '../common.mjs'

/** For window.mjs to put in the metadata of mail. */
export const THIS_WINDOW = { host: hostname(), pid: process.pid }

/** Returns the function that ends this. */
export async function stopOrphanedTurns(ctx) {
  const owners = new Owners()
  const end = new AbortController()
  const listen = async () => {
    for await (const event of ctx.event.subscribe({ signal: end.signal })) owners.note(event)
  }
  listen().catch(console.warn)
  // A subagent that is stopped wakes its parent, whose model may call a tool before the next look.
  await ctx.tool.hook('execute.before', ({ sessionID }) => {
    if (owners.orphans().includes(sessionID)) throw new Error('The window of this session has been closed.')
  })
  const timer = setInterval(() => {
    for (const sessionID of owners.orphans()) ctx.session.interrupt({ sessionID }).catch(console.warn)
  }, LOOK_MS)
  return () => {
    end.abort()
    clearInterval(timer)
  }
}

/** For which window's mail each session is working. Work of the person's has no window. */
class Owners {
  #inputs = new Map() // by id: the prompts in an inbox, and the news of background work
  #working = new Map() // by running session: the window
  #earlier = new Map() // by session: the window of its last prompt, whose background work may yet wake it
  #parents = new Map() // by subagent
  #inTools = new Set() // the sessions whose last step called a tool, so that mail only joins their turn

  orphans() {
    return [...this.#working].filter(([, window]) => window && hasGone(window)).map(([session]) => session)
  }

  note({ type, data }) {
    const session = data?.sessionID
    if (type === 'session.inbox.enqueued') {
      this.#enqueued(session, data.inboxID, data.item)
    } else if (type === 'session.inbox.delivered' && this.#inputs.has(data.inboxID)) {
      this.#entered(session, this.#inputs.get(data.inboxID))
      this.#inputs.delete(data.inboxID)
    } else if (type === 'session.created' && data.parentID) {
      this.#parents.set(session, data.parentID)
    } else if (type === 'session.step.ended') {
      if (data.finish === 'tool-calls') this.#inTools.add(session)
      else this.#inTools.delete(session)
    } else if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type)) {
      this.#working.delete(session)
      this.#inTools.delete(session)
    }
  }

  #enqueued(session, id, { type, payload: { metadata } }) {
    if (type === 'user') {
      // A subagent's task is its parent's work.
      this.#inputs.set(id, { window: metadata?.xmsgWindow ?? this.#working.get(this.#parents.get(session)) })
      this.#earlier.delete(session) // old news may come in along with this prompt
    } else if (['shell', 'subagent'].includes(metadata?.source)) {
      this.#inputs.set(id, { isNews: true })
    }
  }

  #entered(session, { window, isNews }) {
    if (isNews) {
      if (!this.#working.has(session)) this.#working.set(session, this.#earlier.get(session))
    } else if (!window || !this.#inTools.has(session)) {
      this.#working.set(session, window)
      this.#earlier.set(session, window)
    }
  }
}

export function hasGone({ host, pid }) {
  if (host !== THIS_WINDOW.host) return false // its pid means nothing here
  try {
    process.kill(pid, 0) // which sends no signal
    // tmux sometimes misses the end of a pane's process, which then stays as a zombie.
    return process.platform === 'linux' && /^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'))
  } catch ({ code }) {
    return code === 'ESRCH'
  }
}
