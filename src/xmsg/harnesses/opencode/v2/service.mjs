// xmsg's plugin for the server of opencode 2, which gives the model its tools. One such server may run for all windows
// and outlive them, so the sessions are announced by window.mjs.
import { Client, installedConfig, questionBefore, withInstructions } from '../../plugin/client.mjs'
import { HELLO } from '../common.mjs'
import { addNotesToRequests } from './notes.mjs'
import { stopOrphanedTurns } from './orphans.mjs'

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
  await addNotesToRequests(ctx, client)
  const stopWatching = await stopOrphanedTurns(ctx)
  await client.ready
  return () => {
    stopWatching()
    client.close()
  }
}

function define(ctx, client, { name, description, inputSchema }) {
  return {
    name,
    description,
    input: inputSchema,
    options: { codemode: false }, // or else it is not offered directly
    async execute(args, call) {
      const { sessionID, agent, messageID, id, signal } = call
      const question = questionBefore(name, args)
      // opencode allows whatever no rule names, and `--auto` answers its questions. So unless the person has a rule for
      // this very tool, xmsg asks by itself.
      const hasRule = question && (await ctx.agent.get({ agentID: agent })).data.permissions.some(({ action }) => action === name)
      const source = { type: 'tool', messageID, id }
      if (hasRule) await ctx.permission.assert({ sessionID, agent, action: name, resources: [question], source })
      try {
        if (question && !hasRule) {
          await client.getConsent(sessionID, (choices, until) => choose(ctx, { ...call, signal: until }, question, choices), signal)
        }
        return { content: await client.call(name, args, sessionID, signal) }
      } catch ({ message }) {
        return { content: message } // a thrown refusal would reach the model as JSON within a JSON string
      }
    },
  }
}

/** A plugin of the server can open a dialog only through the tool `question`, which no subagent may use. */
async function choose(ctx, call, question, choices) {
  let root = await ctx.session.get({ sessionID: call.sessionID })
  while (root.parentID) root = await ctx.session.get({ sessionID: root.parentID })
  const tool = (await ctx.tool.list()).find(({ id }) => id === 'question')
  const questions = [{ header: 'xmsg', question, options: choices.map((label) => ({ label, description: '' })) }]
  const { output } = await tool.execute({ questions }, { ...call, sessionID: root.id, agent: root.agent ?? call.agent })
  return output.answers[0][0]
}
