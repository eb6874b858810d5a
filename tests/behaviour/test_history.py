"""`xmsg log`, `show` and `replies`: the person can find what was said."""

import json
import subprocess

import pytest

from tests.rig.model import say
from tests.rig.node import message_id, only, refused
from tests.rig.world import read_jsonl, wait


def ids(result):
    return [one["message_id"] for one in result["messages"]]


def test_the_person_reads_a_plain_answer_that_was_given_to_another(node, world, a, b):
    with a.busy():  # so that its notice is still waiting when the person has read the answer
        asked = message_id(a.call("send", to="review", text="Is it safe? " + world.script(say("Yes.\n\x1b[2J"))))
        node.wait_state(asked, "answered")
        for command in (["log", "--text"], ["log", "--grep", "yes."], ["show", asked], ["replies", asked]):
            printed = node.run(*command).stdout
            assert "Yes." in printed, command
            assert "\x1b" not in printed
        assert "Yes." not in node.run("log").stdout
        assert "answered in its own session" in node.run("log").stdout
    a.got("Yes.")


def test_filters_and_pages(node, a, b):
    first = message_id(a.call("send", to="review", text="Größe of the cache?", fyi=True))
    node.wait_state(first)
    other = node.send("user", "the cache is warm", from_="ci")
    answer = message_id(b.call("reply", message_id=first, text="Ten."))
    node.wait_state(answer)
    sequel = message_id(a.call("send", to="review", text="Thanks.", fyi=True))
    node.wait_state(sequel)
    thanks = message_id(node.call("reply", message_id=other, text="Good."))
    b.stop()

    assert ids(node.cli("log", "--with", "review")) == [first, answer, sequel]
    assert ids(node.cli("log", "--with", "user")) == [other, thanks]
    for member in (first, answer, sequel):
        assert ids(node.call("log", thread=member)) == [first, answer, sequel]
    assert ids(node.cli("log", "--thread", thanks)) == [other, thanks]
    assert ids(node.cli("log", "--grep", "CACHE")) == [first, other]
    assert ids(node.call("log", grep="cache GRÖSSE", with_=a.address)) == [first]
    for since, count in (("1h", 5), ("2001-02-03", 5), ("2999-01-01T09:30", 0)):
        assert len(ids(node.cli("log", "--since", since))) == count

    page = node.call("log", limit=3)
    rest = node.cli("log", "--before", page["older"])
    assert (ids(rest) + ids(page), rest.get("older")) == ([first, other, answer, sequel, thanks], None)

    exchanges = node.run("log", env={"COLUMNS": "80"}).stdout.strip().split("\n\n")
    assert [text.splitlines()[0] for text in exchanges] == [
        f"Fix login ({a.id[:8]}) -> Review ({b.id[:8]})",
        "ci@here -> user@here",
    ]
    assert [text.count(" m-") for text in exchanges] == [3, 2]

    assert ids(json.loads(a.shell("xmsg log --grep cache --json").stdout)) == [first]  # an agent finds only its own
    b.transcript_path().unlink()
    found = node.cli("log", "--grep", "cache")
    assert (ids(found), found["unreadable"]) == ([other], [sequel, first])
    assert "cannot be read: 2" in node.run("log", "--grep", "cache").stdout

    for flags, code in (
        (["--since", "yesterday"], "bad_request"),
        (["--with", "nobody"], "not_found"),
        (["--thread", "m-0"], "not_found"),
    ):
        with refused(code):
            node.cli("log", *flags)
    assert node.run("log", "--follow", "--grep", "x").returncode == 2


@pytest.mark.settings(sends_per_minute=0, max_queue=0)
def test_a_search_stops_at_its_bound_and_says_how_to_go_on(node):
    needle = node.send("user", "needle", from_="ci")
    boxes = [f"box-{number}" for number in range(100)]
    with node.connect() as connection:
        for name in boxes:
            connection.call("inbox", from_=name)
        for _ in range(10):
            connection.call("send", to=boxes, text="hay", fyi=True)
    printed = node.run("log", "--grep", "needle").stdout
    assert "No message" not in printed
    assert only(ids(node.cli("log", "--grep", "needle", *printed.split()[-2:]))) == needle


def test_following_one_party(node):
    path = node.world.root / "followed"
    first = node.send("user", "one", from_="ci")
    with path.open("wb") as out:
        argv = ["xmsg", "log", "--follow", "--with", "ci", "--json"]
        node.world.adopt(subprocess.Popen(argv, stdout=out, env=node.world.env))
    wait(lambda: read_jsonl(path))
    node.send("user", "not this", from_="cron")
    second = node.send("user", "two", from_="ci")
    wait(lambda: second in path.read_text())
    assert [one["message_id"] for one in read_jsonl(path)] == [first, second]


def test_a_read_makes_no_mailbox_and_points_to_with(node, b):
    sent = node.send("user", "hello", from_="ci")
    assert "xmsg log --with review" in node.run("log", "--from", "review").stdout
    for command in ("show", "replies", "cancel"):
        with refused("denied"):
            node.cli(command, sent, "--from", "review")
    node.call("events", from_="review")
    node.call("whoami", from_="review")
    assert len(node.cli("list", "--from", "review")["recipients"]) == 2
    assert set(node.recipients()) == {b.address, "ci@here"}


def test_the_hint_after_a_timeout_works_as_printed(node):
    hint = node.run("send", "user", "Anyone?", "--from", "ci", "--wait", "0.1").stdout.split("xmsg ")[-1].split()
    assert hint[-2:] == ["--from", "ci"]
    assert node.run(*hint).returncode == 0
