"""bench/model.py, with the scripted model in place of a real one."""

import pytest

from bench import model as bench
from tests.rig.model import call, say

pytestmark = [pytest.mark.real, pytest.mark.needs("pi")]


def test_it_scores_the_first_move_in_what_pi_asks(world, capsys):
    cases = bench.HALVES["tuning"]
    recorded = bench.record(cases)
    moves = [
        call("xmsg_send", {"to": "Codex", "text": "Review my changes.", "wait": 3600}),
        call("xmsg_send", {"to": "all", "text": "Main moved."}),  # asks each of them for an answer
        call("xmsg_list"),
        call("xmsg_start", {"harness": "claude", "text": "Test parser.py.", "worktree": "tests"}),
        say("It is 404."),
        call("xmsg_reply", {"message_id": "m-1", "text": "Thanks!"}),
    ]
    for case, move in zip(cases, moves, strict=True):
        system, prompt = recorded[case.text]["messages"]  # and nothing of an earlier case
        assert "xmsg/SKILL.md" in system["content"]
        assert ("[xmsg · from" in str(prompt)) == (case.mail is not None)
        recorded[case.text]["messages"].append({"role": "user", "content": world.script(move)})

    bench.score(recorded, "tuning", f"{world.model.url}/v1", "mock-model")

    *lines, total = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[::2]] == ["right", "WRONG", "right", "right", "right", "WRONG"]
    assert total == "tuning: 4 of 6"
    assert "xmsg_send" in world.model.log[0].tools


@pytest.mark.parametrize(
    "move",
    [
        bench.Move("xmsg_list", {"harness": "pi"}, ""),
        bench.Move("xmsg_start", {"harness": "claude", "text": "Test it.", "worktree": "tests", "model": "full"}, ""),
        bench.Move("", {}, 'xmsg_reply {"message_id": "m-1", "text": "404"}'),
        bench.Move("", {}, '{"name": "bash", "arguments": {"command": "echo 404"}}'),
    ],
    ids=str,
)
def test_a_made_up_argument_or_a_call_in_words_is_right_in_no_case(move):
    assert not any(case.is_right(move) for half in bench.HALVES.values() for case in half)
