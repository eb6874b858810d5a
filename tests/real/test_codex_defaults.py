"""What the real Codex does only with its default model and provider."""

import json
from dataclasses import replace
from threading import Event

import pytest

from tests.rig import codex, codex_rpc
from tests.rig.model import Gate, call, say
from tests.rig.node import message_id, only
from tests.rig.world import DUMMY_KEY, PATIENCE, merge_json

pytestmark = pytest.mark.real

MODEL = "gpt-6.3-astra"


def test_a_note_is_in_the_first_request_for_a_prompt_that_was_queued_during_a_turn(world, node):
    merge_json(world.home / ".codex/auth.json", {"OPENAI_API_KEY": DUMMY_KEY})
    settings = f'model = "{MODEL}"\nmodel_provider = "openai"\nopenai_base_url = "{world.model.url}/v1"\n'
    (world.home / ".codex/config.toml").write_text(settings)
    session = codex.start(world)
    node.wait_status(session.id, "idle")
    has_reasoned, has_answered = Event(), Event()
    slowly = replace(say("Done."), pauses=(lambda: has_reasoned.wait(PATIENCE), lambda: has_answered.wait(PATIENCE)))
    request = node.send(session.id, task := world.script(slowly))
    session.saw(task)
    with codex_rpc.AppServer(world) as server:
        note = message_id(node.call("send", to=session.id, text="main has moved", quiet=True, from_="other"))
        joined = "thread/goal/cleared"
        session.wait(lambda: server.call("thread/loaded/list") and joined in str(server.notifications), what=joined)
    session.draft("and then this")
    session.submit("Tab")
    session.wait(lambda: "Queued" in session.screen())
    assert node.show(note)["state"] == "queued"

    has_reasoned.set()
    node.wait_state(note, "offered")
    node.recipients()  # a call to Codex that follows the note's
    has_answered.set()

    assert json.dumps(session.saw("and then this").body).count("main has moved") == 1
    assert node.wait_state(note)["confirmed"]
    assert only(node.call("replies", message_id=request, wait=PATIENCE)["replies"])["text"] == "Done."
    node.wait_status(session.id, "idle")
    assert len(session.requests()) == 2


def test_the_asker_gets_the_result_of_a_subagent_that_the_receiver_has_not_heard(world, node, monkeypatch):
    session = codex.start(world, "--model", MODEL)
    node.wait_status(session.id, "idle")
    scripted, gates = world.model.step_for, []

    def step_for(request):
        is_subagents = request.session_id != session.id and not request.is_side_query
        return gates[-1](request) if is_subagents else scripted(request)

    def ask(*steps):
        gates.append(Gate(say("Two faults.")))
        helper = call("collaboration__spawn_agent", {"message": "Look.", "task_name": world.unique("helper")})
        return node.send(session.id, world.script(helper, *steps))

    def answer(request):
        reply = only(node.call("replies", message_id=request, wait=PATIENCE)["replies"])
        assert not reply.get("still_running")
        return reply["text"]

    def end_the_subagent():
        ended = str(session.transcript()).count("subagent-completed")
        gates[-1].open()
        session.wait(lambda: str(session.transcript()).count("subagent-completed") > ended)

    monkeypatch.setattr(world.model, "step_for", step_for)
    result = "\n\nIts subagent then ended with:\n\nTwo faults."

    request = ask(say("On it."))
    session.wait(lambda: "On it." in session.screen())
    session.wait_idle()
    gates[-1].open()
    assert answer(request) == "On it." + result

    assert answer(ask(replace(say("Too soon."), pauses=(lambda: None, end_the_subagent)))) == "Too soon." + result

    waiting = replace(call("collaboration__wait_agent"), pauses=(lambda: None, end_the_subagent))
    assert answer(ask(waiting, say("It found two."))) == "It found two."
