// xmsg's plugin for opencode's terminal UI, which alone can see which session is on screen. It tells plugin.mjs, which
// runs in a worker of the same process, and shows a session when that asks.
const LOOK_MS = 250 // no event tells of a change

export default {
  id: 'xmsg',
  async tui(api) {
    const channel = new BroadcastChannel('xmsg')
    let told = ''
    const timer = setInterval(() => {
      const screen = { directory: api.state.path.directory, session: api.route.current.params?.sessionID ?? '' }
      if (!api.state.ready || JSON.stringify(screen) === told) return
      told = JSON.stringify(screen)
      channel.postMessage({ screen })
    }, LOOK_MS)
    channel.onmessage = ({ data: { show } }) => {
      if (show && api.state.ready) api.route.navigate('session', { sessionID: show })
      told = ''
    }
    api.lifecycle.onDispose(() => {
      clearInterval(timer)
      channel.close()
    })
  },
}
