"""A request stays open while its receiver waits for the answer to one of its own."""

from tests.rig.claude import subagent
from tests.rig.model import Gate, say
from tests.rig.node import message_id, only
from tests.rig.steps import reply, tool
from tests.rig.world import PATIENCE, wait


def waits_for(node, request):
    return node.show(request).get("obstacle", {}).get("reason", "")


def test_a_question_whose_wait_times_out_keeps_the_request_open(node, world, b):
    asked = node.send(b.id, world.script(reply("Cents?", wait=0.1), say("I will wait.")), from_="lead")
    question = only(node.call("inbox", from_="lead", wait=PATIENCE)["messages"])["message_id"]
    wait(lambda: "a request of its own" in waits_for(node, asked))
    b.settle()  # other mail gets through meanwhile
    node.restart()

    node.call("reply", message_id=question, text=world.script(say("The result.")), from_="lead")
    assert node.wait_state(asked, "answered")["answer"] == "The result."
    assert f"Go on with {asked}: its sender gets your last words." in b.mail(question)[-1]


def test_the_answer_is_that_of_the_turn_which_the_last_of_its_own_requests_wakes(node, world, a, b, claude):
    first, second = claude("First"), claude("Second")
    gates = [Gate(say(world.script(say(words)))) for words in ("One is in.", "Both are in.")]
    asks = [tool("send", to=to.id, text=world.script(gate)) for to, gate in zip((first, second), gates, strict=True)]
    asked = message_id(a.call("send", to=b.id, text=world.script(*asks, say("I will wait."))))
    wait(lambda: "a request of its own" in waits_for(node, asked))

    gates[0].open()
    b.got("is answered")
    b.settle()
    assert node.show(asked)["outcome"] is None
    gates[1].open()
    assert "Both are in." in a.got(asked)
    a.settle()
    assert len(a.mail(asked)) == 1


def test_a_receiver_that_exits_while_it_waits_has_exited(node, world, b):
    asked = node.send(b.id, world.script(reply("Cents?", wait=0.1), say("I will wait.")), from_="lead")
    wait(lambda: "a request of its own" in waits_for(node, asked))
    b.stop()
    assert wait(lambda: node.show(asked)["outcome"]) == "exited"


def test_the_person_may_never_reply_so_the_words_come_at_once_and_more_follow(node, world, b):
    task = world.script(tool("send", to="user", text="May I?"), say("I have asked."))
    result = node.call("send", to=b.id, text=task, from_="lead", wait=PATIENCE)
    question = only(node.call("inbox")["messages"])["message_id"]
    answer = only(result["replies"])
    assert (answer["text"], answer["still_running"]) == ("I have asked.", f"its request {question} to user")

    node.call("reply", message_id=question, text=world.script(say("Done.")))
    later = only(node.call("inbox", from_="lead", wait=PATIENCE)["messages"])
    assert (later["text"], later["reply_to"]) == ("Done.", message_id(result))


def test_a_subagent_s_result_that_goes_into_another_s_turn_still_reaches_the_asker(node, world, a, b):
    helper, other = Gate(), Gate(tool("list"))
    asked = message_id(a.call("send", to=b.id, text=world.script(subagent(world.script(helper)), say("On it."))))
    wait(lambda: "On it." in str(b.transcript()))
    # This mail's script also has the step for the reminder's turn.
    others = node.send(b.id, world.script(other, say("for another sender"), say("The result.")), from_="other")
    wait(other.reached.is_set)
    helper.open()
    wait(b.queue)
    other.open()

    assert node.wait_state(others, "answered")["answer"] == "for another sender"
    assert "The result." in a.got(asked)
    assert f"Go on with {asked}: its sender gets your last words." in b.mail(asked)[-1]
    a.settle()
    assert len(a.mail(asked)) == 1
