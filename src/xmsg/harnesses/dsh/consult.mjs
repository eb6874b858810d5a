// The plugin of dsh as a consultant. It leaves only the tools that read, and keeps those in the project.
import { confined } from '../consult/confine.mjs'

const PATH_ARGUMENTS = { read: 'file_path', read_image: 'file_path', grep: 'path', glob: 'path' }

export const name = 'xmsg-consultant'
export const inject = ['agents', 'tools']

export function apply(ctx) {
  ctx.on('agent/created', ({ agent }) => void agent.ctx.tools.restrict({ allow: Object.keys(PATH_ARGUMENTS) }))
  ctx.tools.guard(objection)
  ctx.provide('xmsgConsultant', {}) // the run waits for this, since dsh would go on without a plugin that is broken
}

function objection({ name: tool, arguments: given }) {
  if (!Object.hasOwn(PATH_ARGUMENTS, tool)) return 'A consultant can only read.'
  try {
    confined(given[PATH_ARGUMENTS[tool]] ?? '.', process.cwd())
    return undefined
  } catch (error) {
    return error.message
  }
}
