"""What opencode 2's window tells of its screen, in an order of events that cannot be forced on the real one."""

import json
from pathlib import Path

import pytest

from xmsg import harnesses

pytestmark = pytest.mark.needs("node")

WINDOW = Path(harnesses.__file__).parent / "opencode/v2/window.mjs"
SCENE = """
const label = { plainText: 'Build' }
const prompt = { getClipboardText() {}, parent: { getChildren: () => [label] } }
const rule = (action, effect) => ({ action, resource: '*', effect })
const rules = (edit) => [rule('*', 'allow'), rule('edit', edit)]
const agents = [{ id: 'build', permissions: rules('allow') }, { id: 'plan', permissions: rules('deny') }]
const none = { list: () => [] }
const session = {
  get: () => ({ location: {}, time: {} }),
  root: (id) => id,
  family: (id) => [id],
  status: () => 'idle',
  permission: none,
  form: none,
}
const window = new Window({
  ui: { router: { current: () => ({ sessionID: 'one' }) } },
  renderer: { root: prompt },
  data: { session, location: { agent: { list: () => agents } } },
  client: { plugin: { list: async () => ({ data: [] }) } },
})

const told = []
const announce = async () => told.push((await window.describe())[0].access)
const tick = () => window.hasChanged() && announce()

await tick()
label.plainText = 'Plan'
await announce() // as any event does
label.plainText = 'Build'
await tick()
await tick()
console.log(JSON.stringify(told))
"""


def test_a_mode_that_is_left_again_between_two_looks_is_not_the_last_one_told(world):
    (world.work / "run.mjs").write_text(f"import {{ Window }} from '{WINDOW}'\n{SCENE}")
    assert json.loads(world.run("node", "run.mjs")) == ["full", "read-only", "full"]
