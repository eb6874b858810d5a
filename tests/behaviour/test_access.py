"""Mail lends no permission: an agent's mail to a session with more access waits for the person."""

import shlex

import pytest

from tests.plugin.conftest import new_plugin, plugin  # noqa: F401
from tests.rig.node import message_id, only, refused
from tests.rig.world import PATIENCE, wait


class Flock:
    """A busy session for each kind of access, and one more that is guarded. They take their mail with `inbox`."""

    def __init__(self, link):
        self.plugin, self.node = link, link.node
        kinds = {"reader": "read-only", "asker": "guarded", "twin": "guarded", "root": "full"}
        self.sessions = {name: {"id": name, "status": "busy", "access": access} for name, access in kinds.items()}
        link.attach(*self.sessions.values())

    def change(self, name, **fields):
        self.sessions[name] |= fields
        self.plugin.announce(*self.sessions.values())
        wait(lambda: fields.items() <= self.node.recipients()[f"{name}@here"].items())

    def send(self, sender, to, text="a task", **fields):
        return only(self.plugin.call("send", sender, to=to, text=text, **fields)["messages"])

    def reply(self, sender, to_message, text, **fields):
        return only(
            self.plugin.call("reply", sender, message_id=to_message["message_id"], text=text, **fields)["messages"]
        )

    def inbox(self, name):
        return [one["text"] for one in self.plugin.call("inbox", name)["messages"]]


@pytest.fixture
def flock(plugin):  # noqa: F811
    return Flock(plugin)


def permission_needs(node):
    return [need for need in node.call("needs")["needs"] if need["kind"] == "permission"]


def test_list_shows_access_and_only_mail_that_goes_upwards_is_held(node, flock):
    access = {name: node.recipients()[f"{name}@here"]["access"] for name in flock.sessions}
    assert access == {name: session["access"] for name, session in flock.sessions.items()}
    assert ["root", "bird", "busy", "full"] in [line.split() for line in node.run("list").stdout.splitlines()]
    held = {
        (sender, to)
        for sender in flock.sessions
        for to in flock.sessions
        if sender != to and flock.send(sender, to, fyi=True)["state"] == "held"
    }
    assert held == {("reader", "asker"), ("reader", "twin"), ("reader", "root"), ("asker", "root"), ("twin", "root")}


def test_the_sender_is_told_at_once_and_the_person_lets_the_pair_talk_from_then_on(node, flock):
    result = flock.plugin.call("send", "reader", to="root", text="first", wait=PATIENCE)
    first = only(result["messages"])
    assert (result["ended"], first["state"]) == ("held", "held")
    assert f"`xmsg allow {first['message_id']}`" in first["reason"]
    assert "read-only consultant" in first["note"]
    second = flock.send("reader", "root", "second", urgent=True)
    other = flock.send("asker", "root", "another sender's")
    node.send("root", "the person's")
    node.send("root", "a script's", from_="script")
    assert flock.inbox("root") == ["the person's", "a script's"]

    assert [session["held"] for session in node.call("status")["sessions"]] == [[]] * 4  # or `doctor` sees a fault

    with refused("denied"):
        flock.plugin.call("allow_pair", "reader", message_id=first["message_id"])
    with refused("denied"):
        node.call("allow_pair", message_id=first["message_id"], from_="script")
    needs = {need["message_ids"][0]: need for need in permission_needs(node)}
    need = needs[first["message_id"]]
    assert (len(needs), need["message_ids"]) == (2, [first["message_id"], second["message_id"]])
    command = only([step["command"] for step in need["steps"] if step["action"] == "allow_pair"])
    assert "reader@here and root@here may talk" in node.run(*shlex.split(command)[1:]).stdout
    assert sorted(flock.inbox("root")) == ["first", "second"]
    assert only(permission_needs(node))["message_ids"] == [other["message_id"]]

    node.restart()
    flock.plugin.attach(*flock.sessions.values())
    assert flock.send("reader", "root")["state"] == "queued"
    assert node.show(other["message_id"])["state"] == "held"


def test_the_person_takes_a_pairs_permission_back(node, flock):
    waiting, others = (flock.send(sender, "root")["message_id"] for sender in ("reader", "asker"))
    for message in (waiting, others):
        node.cli("allow", message)
    with refused("denied"):
        flock.plugin.call("revoke", "root", target="reader")

    assert node.cli("revoke", "reader") == {"address": "reader@here", "partners": ["root@here"]}
    assert [node.show(message)["state"] for message in (waiting, others)] == ["held", "queued"]
    assert "is in no pair" in node.run("revoke", "reader").stdout


def test_only_a_message_that_waits_for_permission_can_be_allowed(node, flock):
    with refused("conflict"):
        node.cli("allow", flock.send("root", "reader")["message_id"])
    with refused("not_found"):
        node.cli("allow", "m-000000000000")
    held = flock.send("reader", "root")["message_id"]
    assert node.run("allow", held, "5").returncode == 2
    assert node.show(held)["state"] == "held"


def test_the_receivers_access_counts_as_it_is_when_the_mail_could_go(node, flock):
    sent = flock.send("asker", "twin")["message_id"]
    flock.change("twin", access="full")
    node.wait_state(sent, "held")
    flock.change("asker", access="full")  # which is too late for what it has sent
    assert (flock.inbox("twin"), node.show(sent)["state"]) == ([], "held")

    del flock.sessions["twin"]
    flock.plugin.announce(*flock.sessions.values())
    node.wait_status("twin", "parked")
    parked = flock.send("reader", "twin")
    assert parked["state"] == "queued"
    flock.sessions["twin"] = {"id": "twin", "status": "idle", "access": "full"}
    flock.plugin.announce(*flock.sessions.values())
    node.wait_state(parked["message_id"], "held")

    flock.change("twin", access="guarded")
    assert flock.plugin.expect("deliver")["message_id"] == sent
    assert node.show(parked["message_id"])["state"] == "held"


def test_replies_to_the_higher_sides_own_request_are_never_held(flock):
    request = flock.send("root", "reader")
    question = flock.reply("reader", request, "which file?", wait=0.01)
    assert flock.inbox("root") == ["which file?"]
    answer = flock.reply("root", question, "that one")
    flock.reply("reader", answer, "done")
    assert flock.inbox("root") == ["done"]
    assert flock.reply("reader", flock.send("root", "reader", fyi=True), "now do this")["state"] == "held"
    assert flock.reply("reader", flock.send("reader", "root"), "and this")["state"] == "held"


def test_a_worker_and_its_starter_talk_either_way(node, world, new_plugin):  # noqa: F811
    lead = {"id": "lead", "status": "busy", "access": "guarded", "cwd": str(world.work)}
    sessions, link = [lead], new_plugin()
    link.attach(lead, features=["start"])
    for name, access in (("above", "full"), ("below", "read-only")):
        starting = link.connect()
        starting.write({"action": "start", "harness": "bird", "text": "a task", "meta": {"xmsg/session": "lead"}})
        request = link.expect("start")
        sessions.append({"id": name, "status": "busy", "access": access})
        link.announce(*sessions)
        link.answer(request, session=name)
        assert only(starting.read()["messages"])["state"] == "queued"

    def state(sender, to):
        return only(link.call("send", sender, to=to, text="hello")["messages"])["state"]

    assert (state("lead", "above"), state("below", "lead"), state("below", "above")) == ("queued", "queued", "held")


def test_a_setting_opens_a_harness_for_good(node, flock):
    sent = flock.send("reader", "root")["message_id"]
    node.configure(open={"bird": True})
    node.wait_state(sent, "queued")
    assert flock.send("asker", "root")["state"] == "queued"


@pytest.mark.mcp
def test_an_mcp_client_counts_as_guarded(node, flock):
    editor = node.mcp("--name", "editor")
    states = [one["state"] for one in editor.call("send", to=["asker", "root"], text="a task")["messages"]]
    assert states == ["queued", "held"]
    assert [flock.send(sender, "editor")["state"] for sender in ("reader", "asker")] == ["held", "queued"]
    assert only(editor.call("inbox")["messages"])["from"] == "asker@here"


@pytest.mark.root
def test_a_script_in_a_container_is_no_local_script(node, flock):
    contained = ("unshare", "--pid", "--fork", "--mount-proc")
    assert "held" in node.world.run(*contained, "xmsg", "send", "root", "a task", "--from", "build")
    assert node.show(message_id(node.cli("send", "root", "a task", "--from", "build")))["state"] == "queued"
