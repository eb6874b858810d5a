// Stops the work that mail began in opencode 2, once the window that took that mail has gone.
//
// The server would go on with it where nobody can see, although its asker has been told that the session has exited.
// The person's own turns run on, as they do without xmsg. This is the server's job, since a window may be killed.
import { hostname } from 'node:os'
import { LOOK_MS } from '../common.mjs'

/** For window.mjs to put in the metadata of mail. */
export const THIS_WINDOW = { host: hostname(), pid: process.pid }

/** Returns the function that ends this. */
export function stopOrphanedTurns(ctx) {
  const owners = new Owners()
  const end = new AbortController()
  const listen = async () => {
    for await (const event of ctx.event.subscribe({ signal: end.signal })) owners.note(event)
  }
  listen().catch(console.warn)
  const timer = setInterval(() => {
    for (const sessionID of owners.orphans()) ctx.session.interrupt({ sessionID }).catch(console.warn)
  }, LOOK_MS)
  return () => {
    end.abort()
    clearInterval(timer)
  }
}

/** Whose work each session is doing. */
class Owners {
  #prompts = new Map() // those in an inbox, by id: the window, if it is mail
  #windows = new Map() // by session: the window whose mail began its work
  #parents = new Map() // by subagent
  #running = new Set()
  #inTools = new Set() // the sessions whose last step called a tool, so that mail only joins their turn

  orphans() {
    return [...this.#running].filter((session) => this.#windows.has(session) && hasGone(this.#windows.get(session)))
  }

  note({ type, data }) {
    const session = data?.sessionID
    if (type === 'session.inbox.enqueued' && data.item.type === 'user') {
      this.#prompts.set(data.inboxID, data.item.payload.metadata?.xmsgWindow)
    } else if (type === 'session.inbox.delivered' && this.#prompts.has(data.inboxID)) {
      this.#entered(session, this.#prompts.get(data.inboxID))
      this.#prompts.delete(data.inboxID)
    } else if (type === 'session.created' && data.parentID) {
      this.#parents.set(session, data.parentID)
    } else if (type === 'session.step.ended') {
      if (data.finish === 'tool-calls') this.#inTools.add(session)
      else this.#inTools.delete(session)
    } else if (type === 'session.execution.started') {
      this.#running.add(session)
    } else if (type.startsWith('session.execution.')) {
      this.#running.delete(session)
      this.#inTools.delete(session)
    }
  }

  #entered(session, mailsWindow) {
    if (mailsWindow && this.#inTools.has(session)) return
    const window = mailsWindow ?? this.#windows.get(this.#parents.get(session)) // a subagent's task is its parent's work
    if (window) this.#windows.set(session, window)
    else this.#windows.delete(session)
  }
}

export function hasGone({ host, pid }) {
  if (host !== THIS_WINDOW.host) return false // its pid means nothing here
  try {
    process.kill(pid, 0) // which sends no signal
    return false
  } catch ({ code }) {
    return code === 'ESRCH'
  }
}
