"""The promises that hold for every harness.

That something did not happen twice is shown with a later message: mail arrives in order, so once the later one is in,
any repeat of the earlier one would be too.
"""

import re

import pytest

from tests.conformance.subject import Promise
from tests.rig import standin_claude
from tests.rig.node import message_id, only
from tests.rig.world import PATIENCE, wait

promises = pytest.mark.promises

ODD_LINES = [
    "/clear",
    "!touch ran",
    "$(touch ran) `touch ran` 'single' \"double\" \\n \\ ; %s {0}",
    "@README.md --help",
    "Grüße 你好 שלום 🙂 👩‍👩‍👧",
    '{"type": "user"}',
]
CODE = """\
--- a/shop/cart.py
+++ b/shop/cart.py
@@ -1,2 +1,2 @@
-@pytest.fixture
+@functools.cache  # ask ann@example.org
 def total(items: list[Item]) -> dict[str, int]: ...
for file in "$@"; do "$xmsg" list | grep -c "${file%.*}" > /dev/null; done
<?php $handlers[$name]($request); ?>
const page = <Skill name={skill.name}><Task done /></Skill>;
if (n < multi_agent_limit) return new HashMap<String, List<Command>>();"""


def conversation(agent):
    return "\n".join(agent.inputs())


def numbers(agent):
    return [int(number) for number in re.findall(r"mail number (\d+)\.", conversation(agent))]


def arrive(agent, text):
    patience = 3 * PATIENCE  # some ways in take one message in ten seconds
    wait(
        lambda: text in conversation(agent), patience, what=lambda: f"{text[:80]!r} in {conversation(agent)[-2000:]!r}"
    )


def settle(node, agent):
    node.send(agent.id, "the last message", from_="script")
    arrive(agent, "the last message")


def result(agent, number):
    return wait(lambda: agent.results()[number:], what=f"the result of call {number}")[0]


def test_it_is_listed_and_gets_mail_once_and_in_order(subject, node, agent):
    row = node.wait_status(agent.id, "idle")
    assert (row["kind"], row["harness"], row["cwd"]) == ("session", subject.harness, str(agent.cwd))

    sent = [node.send(agent.id, f"mail number {number}.", from_="script") for number in range(4)]
    settle(node, agent)

    assert numbers(agent) == [0, 1, 2, 3]
    for message in sent:
        assert node.wait_state(message)["confirmed"] is (Promise.PROOF in subject.promises)
        assert re.search(rf"\[xmsg · from .*script@here · {message}", conversation(agent))


@promises(Promise.TITLE)
def test_its_title_is_listed_and_reaches_it(node, agent):
    wait(lambda: node.wait_status(agent.id)["title"] == agent.title, what=lambda: f"the title in {node.recipients()}")
    sent = node.call("send", to=agent.title.upper(), text="by title")
    assert only(sent["messages"])["address"] == node.address(agent.id)
    arrive(agent, "by title")


def test_large_and_odd_text_arrives_whole_and_runs_nothing(subject, node, agent):
    large = " ".join(f"{number:07}" for number in range(subject.large // 8 - 1)) + " END"
    for text in ("\n".join(ODD_LINES), large):
        node.send(agent.id, text, from_="script")
    settle(node, agent)

    seen = conversation(agent)
    assert seen.count(large) == 1
    for line in ODD_LINES:
        assert line.lstrip("/!@") in seen  # a leading sign may be escaped
    assert not (agent.cwd / "ran").exists()
    assert node.wait_status(agent.id)  # the same conversation: /clear did not run


def test_ordinary_code_arrives_as_written(node, agent):
    node.send(agent.id, CODE, from_="script")
    settle(node, agent)

    seen = conversation(agent)
    assert CODE in seen
    assert seen.count("shop/cart.py") == 2  # once, with no preview


@promises(Promise.BUSY)
def test_a_busy_receiver_is_not_interrupted(node, agent):
    with agent.busy():
        node.wait_status(agent.id, "busy")
        sent = node.call("send", to=agent.id, text="mail number 0.", wait=1, from_="script")
        assert sent["ended"] == "timeout"
        assert only(sent["messages"])["recipient_status"] == "busy"
        assert node.show(message_id(sent))["state"] == "queued"
        assert node.call("cancel", message_id=node.send(agent.id, "mail number 1."))["outcome"] == "undelivered"
        assert numbers(agent) == []
    settle(node, agent)
    assert numbers(agent) == [0]


@promises(Promise.DRAFTS)
def test_a_draft_is_untouched(node, agent):
    agent.draft("half a thought")
    node.call("send", to=agent.id, text="mail number 0.", wait=1, from_="script")
    assert "half a thought" not in conversation(agent)
    agent.submit()  # by now the message has had its turn, or it waits for the draft to go

    arrive(agent, "half a thought")
    arrive(agent, "mail number 0.")
    assert "xmsg ·" not in only([text for text in agent.inputs() if "half a thought" in text])


@promises(Promise.ANSWERS)
def test_the_answer_is_read_from_its_record(node, agent):
    asked = node.call("send", to=agent.id, text=agent.answering("forty-two\n\nfor sure"), wait=PATIENCE, from_="script")

    assert asked["ended"] == "turn_ended"
    answer = only(asked["replies"])
    assert (answer["text"], answer["source"]) == ("forty-two\n\nfor sure", "transcript")
    assert answer["from"] == node.address(agent.id)

    node.wait_state(node.send(agent.id, agent.answering("something else"), from_="script"), "answered")
    node.restart()
    again = node.call("replies", message_id=message_id(asked), from_="script")
    assert (again["state"], only(again["replies"])["text"]) == ("answered", "forty-two\n\nfor sure")


@promises(Promise.GOES_ON)
def test_a_turn_that_goes_on_is_answered_by_its_result(node, agent):
    asked = node.call("send", to=agent.id, text=agent.going_on("the result"), wait=PATIENCE, from_="script")
    assert (asked["outcome"], only(asked["replies"])["text"]) == ("answered", "the result")


@promises(Promise.PARTS)
def test_an_answer_in_parts_is_whole(node, agent):
    word = agent.answering_in_parts("the first half,", "and the second")
    asked = node.call("send", to=agent.id, text=word, wait=PATIENCE, from_="script")
    assert asked["outcome"] == "answered"
    assert re.fullmatch(r"the first half,\s*and the second", only(asked["replies"])["text"])


@promises(Promise.CALLS)
def test_its_call_is_traced_to_it_and_the_reply_comes_once(node, agent):
    node.call("inbox", from_="script")
    agent.type(agent.calling("send", to="script", text="a question", wait=PATIENCE))

    question = only(node.call("inbox", wait=PATIENCE, from_="script")["messages"])
    assert (question["from"], question["text"]) == (node.address(agent.id), "a question")
    reply = message_id(node.call("reply", message_id=question["message_id"], text="mail number 0.", from_="script"))

    waited = result(agent, 0)
    assert (waited["ended"], only(waited["replies"])["text"]) == ("reply", "mail number 0.")
    node.wait_state(reply)
    settle(node, agent)
    assert numbers(agent) == []


@promises(Promise.CALLS | Promise.PROMPTS)
@pytest.mark.settings(passes=2)
def test_only_a_typed_prompt_resets_the_passes(node, agent):
    peer = standin_claude.start(node)
    agent.type(agent.calling("send", to=peer.id, text="pass one", fyi=True))
    assert "messages" in result(agent, 0)
    peer.saw("pass one")

    second = peer.call("send", to=agent.id, text=agent.calling("send", to=peer.id, text="pass three"), fyi=True)
    if node.wait_status(agent.id)["access"] == "full":
        node.call("allow_pair", message_id=only(second["messages"])["message_id"])
    assert result(agent, 1)["error"] == "too_many_passes"

    node.wait_status(agent.id, "idle")
    agent.type(agent.calling("send", to=peer.id, text="pass one again", fyi=True))
    assert "messages" in result(agent, 2)


@promises(Promise.RESUMES)
def test_mail_waits_while_it_is_dead(node, agent):
    node.wait_state(node.send(agent.id, "mail number 0.", from_="script"))
    node.wait_status(agent.id, "idle")
    agent.kill()
    node.wait_status(agent.id, "parked")

    waiting = [node.send(agent.id, f"mail number {number}.", from_="script") for number in (1, 2)]
    assert [node.show(message)["state"] for message in waiting] == ["queued", "queued"]
    agent.resume()
    settle(node, agent)

    assert numbers(agent) == [0, 1, 2]
    assert re.search(rf"{waiting[0]} · sent \d{{4}}-", conversation(agent))


def test_killing_the_daemon_loses_and_repeats_nothing(node, agent):
    for number in range(4):
        node.send(agent.id, f"mail number {number}.", from_="script")
    arrive(agent, "mail number 0.")  # the others are queued, offered or delivered by now
    node.restart()
    node.wait_status(agent.id)
    settle(node, agent)
    assert numbers(agent) == [0, 1, 2, 3]


@promises(Promise.NOTES | Promise.RESUMES)
def test_a_note_starts_no_turn_and_is_in_the_first_request_of_the_next_whoever_begins_it(subject, node, world, agent):
    def first_request(script):
        return "\n".join(item.text for item in wait(lambda: world.model.requests(script))[0].items)

    def note(text):
        sent = only(node.call("send", to=agent.id, text=text, quiet=True, from_="script")["messages"])
        assert "note" not in sent  # which would say that it needs other mail
        if not subject.fetches_notes:
            node.wait_state(sent["message_id"])
        return sent["message_id"]

    earlier = len(agent.session.requests())
    notes = [note("mail number 0."), note("mail number 1.")]
    agent.type(typed := agent.answering("read them"))
    assert re.findall(r"mail number (\d)", first_request(typed)) == ["0", "1"]
    assert all(node.wait_state(one)["confirmed"] for one in notes)
    node.wait_status(agent.id, "idle")

    notes.append(note("mail number 2."))
    agent.kill()
    node.wait_status(agent.id, "parked")
    agent.resume()
    node.wait_status(agent.id, "idle")
    asked = node.call("send", to=agent.id, text=(mailed := agent.answering("yes")), wait=PATIENCE, from_="script")
    assert only(asked["replies"])["text"] == "yes"
    assert re.findall(r"mail number (\d)", seen := first_request(mailed)) == ["0", "1", "2"]
    assert all(re.search(rf"{one} · sent \d{{4}}-", seen) for one in notes)
    assert node.wait_state(notes[2])["confirmed"]
    assert node.show(notes[1])["text"] == "mail number 1."
    requests = ["".join(item.text for item in one.items) for one in agent.session.requests()]
    assert all(typed in one for one in requests[earlier:])
    assert all(mailed in one for one in requests if "mail number 2." in one)
