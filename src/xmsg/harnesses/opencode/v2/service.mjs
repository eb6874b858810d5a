// xmsg's plugin for the server of opencode 2, which gives the model its tools. One such server may run for all windows
// and outlive them, so the sessions are announced by window.mjs.
import { Client, installedConfig, questionBefore, TOOL_PREFIX, withInstructions } from '../../plugin/client.mjs'
import { HELLO } from '../common.mjs'
import { addNotesToRequests } from './notes.mjs'

const START = `${TOOL_PREFIX}start`

export async function setup(ctx) {
  if (!ctx.tool) return undefined // opencode 1 calls this too, with a preview of the API
  let tools = []
  const client = new Client(
    {
      hello: { harness: HELLO.harness, features: ['service'] },
      sessions: () => [],
      tools(listed, instructions) {
        tools = withInstructions(listed, instructions)
        ctx.tool.reload().catch(console.warn)
      },
    },
    installedConfig(),
  )
  await ctx.tool.transform((editor) => tools.forEach((tool) => editor.add(define(ctx, client, tool))))
  await ctx.permission.hook('evaluate', async (evaluation) => {
    if (evaluation.action !== START || evaluation.effect !== 'allow') return
    // opencode allows whatever no rule names, so only a rule of the person's for this very tool spares the question.
    const { data: agent } = await ctx.agent.get({ agentID: evaluation.agent })
    if (!agent.permissions.some(({ action }) => action === START)) evaluation.effect = 'ask'
  })
  await addNotesToRequests(ctx, client)
  await client.ready
  return () => client.close()
}

function define(ctx, client, { name, description, inputSchema }) {
  return {
    name,
    description,
    input: inputSchema,
    options: { codemode: false }, // or else it is not offered directly
    async execute(args, { sessionID, agent, messageID, id, signal }) {
      const question = questionBefore(name, args)
      const source = { type: 'tool', messageID, id }
      if (question) await ctx.permission.assert({ sessionID, agent, action: name, resources: [question], source })
      // A thrown refusal would reach the model as JSON within a JSON string.
      return { content: await client.call(name, args, sessionID, signal).catch(({ message }) => message) }
    },
  }
}
