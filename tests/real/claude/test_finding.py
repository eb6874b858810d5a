"""Sessions of the real Claude Code that are not the usual kind: another account's, in plan mode, or hosted."""

import json

import pytest

from tests.real.claude.observing import result_with
from tests.rig import claude, standin_claude
from tests.rig.model import say
from tests.rig.node import only
from tests.rig.steps import reply, tool
from tests.rig.world import read_jsonl, wait

pytestmark = pytest.mark.real


def test_a_session_of_another_folder_takes_part_and_lists_unasked_in_plan_mode(node, world):
    job = {"CLAUDE_CONFIG_DIR": str(world.home / ".claude-job")}
    world.run("xmsg", "install", "claude", env=job)
    session = claude.start(world, env=job, mode="plan")
    node.wait_status(session.id, "idle")
    session.wait_for_tools()

    session.type(world.script(tool("list")))
    assert result_with(session, "recipients")["recipients"] == []

    asked = node.send(session.id, world.script(reply("approved")))
    assert node.wait_status(session.id, "waiting")["reason"] == "permission prompt"
    session.wait(lambda: session.keys("Enter") or node.show(asked)["outcome"], what="the person's approval")
    assert only(node.call("inbox")["messages"])["from"] == node.address(session.id)


@pytest.mark.settings(passes=2)
@pytest.mark.parametrize("run_by_an_agent", [False, True])
def test_each_prompt_of_a_hosted_session_opens_a_chain_unless_an_agent_sends_it(node, world, run_by_an_agent):
    claude.prepare(world)
    receiver = standin_claude.start(node)
    pipe = world.root / "prompts"
    world.run("mkfifo", str(pipe))
    options = "-p --input-format stream-json --output-format stream-json --verbose"
    command = f"CLAUDE_CODE_ENTRYPOINT=sdk-ts claude {options} <{pipe} >/dev/null"
    if run_by_an_agent:
        standin_claude.start(node).begin_shell(command)
    else:
        world.spawn("sh", "-c", command)
    results = []

    def recorded(request):
        files = world.home.glob(f".claude/projects/*/{request.session_id}.jsonl")
        return [row for file in files for row in read_jsonl(file) if row.get("promptSource") == "sdk"]

    def send(request):
        wait(lambda: len(recorded(request)) > len(results))  # a real model takes longer than the prompt's row does
        return tool("send", to=receiver.id, text=world.unique("news"), fyi=True)

    def note(request):
        results.append(json.loads(request.tool_result).get("error", "sent"))
        return say("ok")

    with pipe.open("w") as prompts:
        for count in range(1, 5):
            prompt = {"type": "user", "message": {"role": "user", "content": world.script(send, note)}}
            print(json.dumps(prompt), file=prompts, flush=True)
            wait(lambda count=count: len(results) == count)
    assert results == ["sent"] * 2 + ["too_many_passes" if run_by_an_agent else "sent"] * 2
