// xmsg's plugin for the terminal UI of opencode 1, which alone can see the session and the agent on screen. It tells
// plugin.mjs, which runs in a worker of the same process, and shows a session or a question when that asks.
import { labelsUnder, LOOK_MS } from './common.mjs'

export default {
  id: 'xmsg-screen',
  setup() {}, // opencode 2 takes over the list of plugins in tui.json, but has v2/window.mjs for this
  async tui(api) {
    const channel = new BroadcastChannel('xmsg')
    let told = ''
    const tell = () => {
      const screen = api.state.ready && look(api)
      if (!screen || JSON.stringify(screen) === told) return
      told = JSON.stringify(screen)
      channel.postMessage({ screen })
    }
    const timer = setInterval(tell, LOOK_MS)
    let dialog = '' // the id of the question that is open
    const open = ({ id, question, choices }) => {
      const answer = (choice) => {
        if (dialog === id) dialog = ''
        channel.postMessage({ chosen: { id, choice } })
      }
      const options = choices.map((title) => ({ title, value: title }))
      const onSelect = ({ value }) => {
        answer(value)
        api.ui.dialog.clear()
      }
      api.ui.dialog.replace(() => api.ui.DialogSelect({ title: question, options, onSelect }), () => answer())
      dialog = id
    }
    channel.onmessage = ({ data: { show, ask, dismiss } }) => {
      told = ''
      if (ask) open(ask)
      else if (dismiss === dialog) api.ui.dialog.clear()
      else if (!show) tell()
      else if (api.state.ready) api.route.navigate('session', { sessionID: show })
    }
    api.lifecycle.onDispose(() => {
      clearInterval(timer)
      channel.close()
    })
  },
}

function look({ state, route, renderer }) {
  const session = route.current.params?.sessionID ?? ''
  // The screen takes up a session's own agent only once it has that session's messages.
  const info = session && state.session.get(session)
  const isLoaded = info && (!info.agent || state.session.messages(session).length > 0)
  const labels = (isLoaded && labelsUnder(renderer.root)) || []
  return { directory: state.path.directory, session, labels: labels.slice(0, 2) }
}
