"""A worker is as if its starter had opened it: its variables, its account, and its tmux server."""

import psutil
import pytest

from tests.rig import workers
from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.world import contents

pytestmark = pytest.mark.needs("tmux")
SECRET = "s3cret-of-the-shop"


@pytest.fixture(autouse=True)
def stand_in(world):
    workers.install_stand_in(world)


def environment_of(world):
    return only(psutil.Process(workers.terminal(world).pid).children()).environ()


def test_it_has_the_callers_variables_and_none_of_the_tmux_servers_or_the_daemons(world, cold_node):
    other = {"DATABASE_URL": "blog", "OF_THE_SERVER": "1", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
    world.run("tmux", "new-session", "-d", "-s", "blog", env=other)
    node = cold_node.start(env={"OF_THE_DAEMON": "1"})
    given = {"DATABASE_URL": SECRET, "ODD": 'it\'s "$HOME"\n;\udcff', "LONG": "x" * 100_000}
    started = node.cli("start", "claude", world.script(say("done")), env=given)

    node.wait_state(message_id(started), "answered")
    env = environment_of(world)
    assert {name: env.get(name) for name in given} == given
    assert not env.keys() & {"OF_THE_SERVER", "OF_THE_DAEMON", "CLAUDE_CODE_ENTRYPOINT"}
    assert workers.terminal(world).server == "default"
    assert SECRET not in str([process.cmdline() for process in world.processes()]) + node.log
    assert [file for file, data in contents(world.root).items() if SECRET.encode() in data] == []


@pytest.mark.parametrize("way", ["tool", "shell"])
def test_an_agent_hands_down_its_variables_but_not_those_of_its_session(world, claude, way):
    lead = claude("Lead", env={"DATABASE_URL": SECRET})
    if way == "tool":
        lead.call("start", harness="claude", text="a task")
    else:
        assert lead.shell("xmsg start claude 'a task'").returncode == 0
    env = environment_of(world)
    assert env["DATABASE_URL"] == SECRET
    assert not env.keys() & {"CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_SOCKET"}


def test_it_uses_the_callers_account_whoever_started_the_daemon(world, cold_node):
    (second := world.home / ".claude-second").mkdir()
    node = cold_node.start(env={"CLAUDE_CONFIG_DIR": str(second)})
    node.wait_state(message_id(node.cli("start", "claude", world.script(say("done")))), "answered")
    assert "CLAUDE_CONFIG_DIR" not in environment_of(world)


def test_the_persons_tmux_server_is_not_started(world, node):
    node.cli("start", "claude", "a task", env={"DATABASE_URL": SECRET})
    assert workers.terminal(world).server == "xmsg"
    world.run("tmux", "new-session", "-d", env={"THEIR_OWN": "1"})
    variables = world.run("tmux", "show-environment", "-g")
    assert "THEIR_OWN=1" in variables
    assert SECRET not in variables


def test_a_caller_with_another_home_is_refused(world, node):
    with refused("bad_request"):
        node.cli("start", "claude", "a task", env={"HOME": str(world.work)})
    assert not workers.terminals(world)


def test_an_agent_resumes_only_what_xmsg_started(world, node, a, b):
    b.prompt()
    b.stop()
    node.wait_status(b.id, "parked")
    with refused("denied"):
        a.call("start", resume=b.id)
    assert node.cli("start", "--resume", b.id)["address"] == b.address
