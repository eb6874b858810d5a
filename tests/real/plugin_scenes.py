"""What every harness with a plugin must show beyond conformance/. Each scene leaves its session idle for the next."""

import json
import re
import sys
from pathlib import Path

from tests.rig import claude
from tests.rig.model import Gate, call, cut, fail, say
from tests.rig.node import message_id, only, refused
from tests.rig.steps import framed_id, once_told, reply, tool
from tests.rig.world import PATIENCE, alive, wait


def noting(results, then=None):
    def step(request):
        text = request.tool_result
        results.append(json.JSONDecoder().raw_decode(text, text.index("{"))[0])
        return then or say("ok")

    return step


def ask(node, session, text):
    return node.call("send", to=session.id, text=text, wait=PATIENCE, from_="script")


def outcome(node, message):
    return wait(lambda: node.show(message)["outcome"], what=lambda: f"an outcome in {node.show(message)}")


def live(node, harness):
    rows = node.call("list")["recipients"]
    return [row["address"].partition("@")[0] for row in rows if row.get("harness") == harness]


def held_up(node, session, then, *later):
    """Send a request, and return once its turn waits at a gate."""
    gate = Gate(then)
    message = node.send(session.id, node.world.script(gate, *later), from_="script")
    session.wait(gate.reached.is_set)
    node.wait_status(session.id, "busy")
    return message, gate


def turns_end_with_their_outcomes(node, session, steer):
    """`steer` types into the running turn. It returns once the harness holds that."""
    script = node.world.script
    for step, expected in ((say("done"), "answered"), (say(" "), "empty"), (fail(), "error")):
        asked = ask(node, session, script(step))
        assert (outcome(node, message_id(asked)), bool(asked["replies"])) == (expected, expected == "answered")
    assert "HTTP 400" in node.show(message_id(asked))["reason"]

    message, gate = held_up(node, session, call("xmsg_list"))
    steer(script(say("private")))
    gate.open()
    assert outcome(node, message) == "taken_over"
    assert node.call("replies", message_id=message, from_="script")["replies"] == []

    message, gate = held_up(node, session, say("too late"))
    session.interrupt()
    assert outcome(node, message) == "interrupted"
    gate.open()


def answer_to(node, session, *steps):
    return only(ask(node, session, node.world.script(*steps))["replies"])


def a_long_answer_is_whole(node, session):
    words = "word " * 51_000 + "END"
    assert answer_to(node, session, say(words))["text"] == words


def an_unfinished_answer_says_so(node, session):
    answer = answer_to(node, session, cut("the first half"))
    assert (answer["text"], answer["unfinished"]) == ("the first half", True)


def a_background_shell_is_answered_twice(node, session, in_background, news):
    """`in_background` makes the step that runs a command there, and `news` is how the model hears of its end."""
    flag = node.world.work / node.world.unique("flag")
    waiting = once_told(news, say("Two tests fail."), say("Tests are running."))
    node.call("inbox", from_="script")
    first = answer_to(node, session, in_background(f"until [ -e {flag} ]; do sleep 0.1; done"), *[waiting] * 3)
    assert (first["text"], first["still_running"]) == ("Tests are running.", "a background shell")
    flag.touch()
    assert only(node.call("inbox", wait=PATIENCE, from_="script")["messages"])["text"] == "Two tests fail."


def doctor_says_of_loading(node):
    """No harness is on this PATH, which saves asking each for its version."""
    report = json.loads(node.run("doctor", "--json", env={"PATH": str(Path(sys.executable).parent)}).stdout)
    return [(check["subject"], check["ok"]) for check in report["checks"] if " loaded " in check["detail"]]


def start_waits_for_the_person(node, session, decline):
    """`decline` answers the question with a no."""
    harness = node.wait_status(session.id, "idle")["harness"]
    before = live(node, harness)
    session.type(node.world.script(call("xmsg_start", {"harness": harness, "text": "never"})))
    node.wait_status(session.id, "waiting")
    decline()
    node.wait_status(session.id, "idle")
    assert sorted(live(node, harness)) == sorted(before)


def start_is_asked_about_until_the_person_has_had_enough(node, session):
    """With xmsg's own question. The harness does not exist, so the refusal shows that the call was let through."""

    def start():
        node.wait_status(session.id, "idle")
        session.type(node.world.script(call("xmsg_start", {"harness": "nothing", "text": "never"}), note_result))

    def note_result(request):
        results.append(request.tool_result)
        return say("ok")

    def result_of_choosing(*keys):
        start()
        node.wait_status(session.id, "waiting")
        session.wait_for("Yes, and do not ask again")
        for key in (*keys, "Enter"):
            session.keys(key)
        result = session.wait(lambda: results and results.pop())
        session.wait(lambda: "do not ask again" not in session.screen(), what="the question to close")
        return result

    results = []
    assert "Your user did not allow that" in result_of_choosing()
    assert "not_found" in result_of_choosing("Down")
    assert "not_found" in result_of_choosing("Down", "Down")
    start()
    assert "not_found" in only(session.wait(results.copy))


def a_turn_that_is_left_still_answers(node, session):
    """But no more mail begins one there."""
    asked, gate = held_up(node, session, say("said unseen"))
    node.wait_state(asked)
    later = node.send(session.id, "not while unseen", from_="script")
    session.type("/new")
    node.wait_status(session.id, "unreachable")
    gate.open()
    answer = only(node.call("replies", message_id=asked, wait=PATIENCE, from_="script")["replies"])
    assert answer["text"] == "said unseen"
    node.wait_status(session.id, "parked")
    assert (node.show(later)["state"], session.requests("not while unseen")) == ("queued", [])


def has_access(node, session, access):
    session.wait(lambda: node.wait_status(session.id)["access"] == access, what=f"{access} access")


def a_limit_holds_later_mail(node, session, limit):
    limited, gate = held_up(node, session, limit, limit)
    later = node.send(session.id, "after the limit", from_="script")
    gate.open()
    assert outcome(node, limited) == "limit"
    node.wait_state(later, "held")
    session.type(node.world.script(say("it works again")))
    assert outcome(node, later) == "answered"
    return node.show(limited)["reason"]


def a_kill_is_an_exit(node, session):
    message, gate = held_up(node, session, say("too late"))
    node.wait_state(message)
    session.kill()
    assert outcome(node, message) == "exited"
    gate.open()


def urgent_mail_joins_the_turn_once(node, session):
    def send_urgently(text):
        message = node.send(session.id, text, urgent=True, from_="script")
        node.wait_state(message, "offered")
        node.call("show", message_id=first)  # its words come from the plugin, which takes requests in order
        return message

    first, gate = held_up(node, session, call("xmsg_list"))
    node.send(session.id, "ordinary mail", from_="script")
    urgent = send_urgently(f"change of plan {node.world.script(say('changed'))}")
    gate.open()
    joined = session.saw("change of plan")
    assert [item.kind for item in joined.items if item.kind != "input"][-1] == "result"
    assert "ordinary mail" not in joined.new_text
    assert node.wait_state(urgent)["confirmed"] is True
    assert only(node.call("replies", message_id=first, wait=PATIENCE, from_="script")["replies"])["text"] == "changed"
    session.saw("ordinary mail")

    # The turn is interrupted before its next step.
    _, gate = held_up(node, session, call("xmsg_list"))
    send_urgently("second thoughts")
    session.interrupt()
    session.saw("second thoughts")
    gate.open()
    ask(node, session, "the last")
    assert (session.times_seen("change of plan"), session.times_seen("second thoughts")) == (1, 1)


def notes_are_read_with_a_prompt_that_was_queued(node, session, queue):
    """`queue` types a prompt for after the running turn. It returns once the harness holds that."""

    def note(text):
        return node.send(session.id, text, quiet=True, from_="script")

    _, gate = held_up(node, session, say("done"))
    earlier = len(session.requests())
    notes = [note("note number 0.")]
    queue(prompt := node.world.script(call("xmsg_list"), say("read them")))
    notes.append(note("note number 1."))
    gate.open()
    assert re.findall(r"note number (\d)", session.saw(prompt).new_text) == ["0", "1"]
    assert all(node.wait_state(one)["confirmed"] for one in notes)
    assert node.show(notes[1])["text"] == "note number 1."
    ask(node, session, "one more turn")
    assert (len(session.requests()) - earlier, session.times_seen("note number")) == (3, 2)


def it_exchanges_mail_with_claude_code(node, session):
    world = node.world
    assert node.run("install", "claude").returncode == 0
    node.configure(open={node.wait_status(session.id)["harness"]: True})  # it may have more access than Claude Code
    other = claude.start(world)
    other.wait_for_tools()
    node.wait_status(other.id, "idle")

    def answer(request):
        return call("xmsg_reply", {"message_id": framed_id(request.new_text), "text": "pong"})

    there = {"to": other.id, "text": world.script(reply("pong")), "wait": 100}
    back = {"to": session.id, "text": world.script(answer), "wait": 100}
    for sender, receiver, step in ((session, other, call("xmsg_send", there)), (other, session, tool("send", **back))):
        results = []
        node.wait_status(sender.id, "idle")
        sender.type(world.script(step, noting(results)))
        got = only(sender.wait(results.copy, 2 * PATIENCE)[0]["replies"])
        assert (got["from"], got["text"]) == (node.short(receiver.id), "pong")
        assert node.wait_state(got["message_id"])["confirmed"] is True
    other.stop()


def a_worker_is_started_closed_and_resumed(node, harness, model, shell=None):
    """`shell` makes the step that runs a command, if the harness can run one here."""
    world = node.world

    def result_of(started):
        answer = node.call("replies", message_id=message_id(started), wait=4 * PATIENCE)
        return only(answer["replies"])["text"]

    with refused("bad_request"):
        node.cli("start", harness, "never", "--model=--help")
    started = node.cli("start", harness, task := world.script(say("one")), "--title", "Worker", "--model", model)
    address = only(started["messages"])["address"]
    assert result_of(started) == "one"
    assert world.model.requests(task)[0].body["model"] == model.rpartition("/")[2]
    row = node.wait_status(address, "idle")
    assert (row["harness"], row["title"], row["cwd"]) == (harness, "Worker", str(world.work))

    gate, pid_file = Gate(), world.work / "pid"
    running = node.send(address, world.script(shell(f"echo $$ > {pid_file}; exec sleep 600") if shell else gate))
    wait(lambda: pid_file.exists() and pid_file.read_text() if shell else gate.reached.is_set())
    node.wait_state(running)
    node.call("close", target=address)
    assert node.recipients()[address]["status"] == "parked"
    assert outcome(node, running) == "exited"
    gate.open()
    if shell:
        wait(lambda: not alive(int(pid_file.read_text())), what="its command to end")

    parked = node.send(address, "parked mail")
    resumed = node.cli("start", harness, last := world.script(say("two")), "--resume", address)
    assert (only(resumed["messages"])["address"], result_of(resumed)) == (address, "two")
    inputs = "".join(item.text for item in world.model.requests(last)[0].items if item.kind == "input")
    assert re.findall(f"{task}\\b|parked mail", inputs) == [task, "parked mail"]
    node.wait_state(parked)
