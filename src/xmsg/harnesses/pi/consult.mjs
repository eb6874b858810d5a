// The only extension of pi as a consultant. It keeps the tools in the project: each takes one `path`.
import { pathToFileURL } from 'node:url'
import { confined } from '../consult/confine.mjs'

export default function (pi) {
  pi.on('tool_call', ({ input }, { cwd }) => {
    // An error blocks the call. pi would rewrite `@` and odd spaces in a plain path, but takes a URL as it is.
    input.path = pathToFileURL(confined(input.path || '.', cwd)).href
  })
}
