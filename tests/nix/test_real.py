"""What the Home Manager module lays out is all that two real Claude Code sessions need."""

import pytest

from tests.nix.driver import package, switch
from tests.rig import claude
from tests.rig.model import call, say
from tests.rig.steps import framed_id


@pytest.mark.real
@pytest.mark.parametrize(
    ("modules", "prefix"),
    [
        ("", "mcp__xmsg__"),
        (
            'programs.claude-code = { enable = true; settings.permissions.allow = [ "Read" ]; };',
            "mcp__plugin_hm_xmsg__",
        ),
    ],
    ids=["alone", "through-the-module"],
)
def test_two_sessions_exchange_a_message(world, modules, prefix):
    world.program("xmsg", "exit 1")  # only the package's own, by its full path, may be used
    switch(world, "programs.xmsg.harnesses.claude.enable = true;" + modules)
    asker, reviewer = claude.start(world), claude.start(world, "--name", "reviewer")
    asker.wait_for_tools()
    reviewer.wait_for_tools()

    def answer(request):
        message = framed_id(request.new_text)
        return call(prefix + "reply", {"message_id": message, "text": "looks fine"})

    question = world.script(answer, say("replied"))
    asker.type(world.script(call(prefix + "send", {"to": "reviewer", "text": question, "wait": 100}), say("thanks")))
    assert "looks fine" in asker.wait(asker.tool_result, 120)
    assert len(reviewer.requests(question)) >= 1
    assert any(str(package()) in " ".join(it.cmdline()) and "serve" in it.cmdline() for it in world.processes())
