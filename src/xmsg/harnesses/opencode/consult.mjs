// The only plugin of opencode as a consultant. Its own check of a path does not resolve links, so this one does.
// opencode would go on if this failed to load, so it is also what lets the tools out of their empty folder.
import { confined, PROJECT } from '../consult/confine.mjs'

function check(input) {
  for (const name of ['filePath', 'path']) {
    if (input[name]) input[name] = confined(input[name], PROJECT) // its own folder is empty
  }
}

// `server` is for opencode 1, and `setup` for opencode 2.
export default {
  id: 'xmsg-consultant',
  server: async () => ({
    'tool.execute.before': async (_call, { args }) => check(args),
    async config({ agent }) {
      agent['xmsg-consultant'].permission.external_directory = 'allow'
    },
  }),
  async setup(ctx) {
    if (!ctx.tool) return // opencode 1 calls this too, with a preview of the API
    await ctx.tool.hook('execute.before', ({ input }) => check(input))
    await ctx.permission.hook('evaluate', (evaluation) => {
      if (evaluation.action === 'external_directory') evaluation.effect = 'allow'
    })
  },
}
