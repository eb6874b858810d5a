"""A start through a plugin, which is cut off while the plugin opens the session."""

import shutil
from pathlib import Path

import pytest

from tests.plugin.test_features import start
from tests.plugin.test_protocol import IDLE
from tests.rig.node import only, refused
from tests.rig.world import wait
from xmsg.harnesses import plugin as plugins

FEATURES = ["start", "close", "abandon"]
SLOW_PLUGIN = """
import { existsSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client } from './client.mjs'
new Client({
  hello: { harness: { name: 'bird' }, features: ['start', 'close'] },
  sessions: () => [{ id: 'kea', status: 'idle' }],
  async start() {
    writeFileSync('asked', '')
    while (!existsSync('go')) await sleep(20)
    return { session: 'polly' }
  },
  close: ({ session }) => writeFileSync(`closed-${session}`, ''),
})
setInterval(() => {}, 1000)
"""


def start_frame(node):
    return {"action": "start", "harness": "bird", "text": "sing", "context": {"environ": node.world.env}}


def crash_in_start(node, plugin, features):
    plugin.attach(features=features)
    with node.connect() as connection:
        connection.write(start_frame(node) | {"idempotency_key": "k"})
        request = plugin.expect("start")
        node.kill()
    node.start()
    plugin.attach({"id": "orphan", "status": "idle"}, features=features)
    return request


def test_the_next_daemon_has_it_abandoned_and_the_repeat_works(node, plugin):
    request = crash_in_start(node, plugin, FEATURES)

    abandon = plugin.expect("abandon", key=request["key"])
    plugin.announce()
    plugin.answer(abandon)

    repeat, started = start(node, plugin, idempotency_key="k")
    assert repeat["key"] != request["key"]
    assert only(started["messages"])["address"] == "polly@here"


def test_one_that_the_plugin_declines_is_abandoned(node, plugin):
    plugin.attach(IDLE, features=FEATURES)
    with node.connect() as connection:
        connection.write(start_frame(node))
        request = plugin.expect("start")
        plugin.answer(request, error="it opened, but has no such title")
        assert plugin.expect("abandon")["key"] == request["key"]


@pytest.mark.needs("node")
def test_the_javascript_client_closes_a_session_that_opens_after_the_crash(node, world):
    shutil.copy(Path(plugins.__file__).with_name("client.mjs"), world.work)
    (world.work / "bird.mjs").write_text(SLOW_PLUGIN)
    world.spawn("node", "bird.mjs")
    node.wait_status("kea")
    with node.connect() as connection:
        connection.write(start_frame(node))
        wait((world.work / "asked").exists)
        node.kill()
    node.start()
    node.wait_status("kea", "idle")

    (world.work / "go").touch()

    assert [file.name for file in wait(lambda: list(world.work.glob("closed-*")))] == ["closed-polly"]


def test_without_that_feature_the_repeat_is_refused_and_opens_no_second_session(node, plugin):
    crash_in_start(node, plugin, ["start", "close"])

    with refused("conflict") as caught:
        node.call("start", harness="bird", text="sing", idempotency_key="k")
    assert "send it the task" in caught.value.remedy
