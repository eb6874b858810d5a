// The only plugin of opencode as a consultant. Its own check of a path does not resolve links, so this one does.
import { confined } from '../consult/confine.mjs'

function check(input) {
  for (const name of ['filePath', 'path']) {
    if (input[name]) input[name] = confined(input[name], process.cwd())
  }
}

// `server` is for opencode 1, and `setup` for opencode 2.
export default {
  id: 'xmsg-consultant',
  server: async () => ({ 'tool.execute.before': async (_call, { args }) => check(args) }),
  async setup(ctx) {
    await ctx.tool?.hook('execute.before', ({ input }) => check(input))
  },
}
