"""Addresses, claims, states, targets and pacing, as tables of cases."""

import pytest

from xmsg.core import claims, targets
from xmsg.core.addresses import Address, Kind, Party, Recipient, Status, parse
from xmsg.core.errors import Refusal
from xmsg.core.pacing import Bucket, Pace
from xmsg.core.targets import Scope, Target


@pytest.mark.parametrize(
    ("text", "address", "shown"),
    [
        ("x", Address("x"), "x@here"),
        ("x@HERE", Address("x"), "x@here"),
        ("x~2@desk", Address("x", 2, "", "desk"), "x~2@desk"),
        ("x~1", Address("x"), "x@here"),
        ("x~12/scout", Address("x", 12, "scout"), "x~12/scout@here"),
    ],
)
def test_addresses(text, address, shown):
    assert parse(text, "here") == address
    assert address.at("here") == shown


@pytest.mark.parametrize("text", ["", "a b", "x~0", "x~", "x/", "x@", "@x", "x/a/b", "x@a@b", "x\n", "é", "x" * 129])
def test_what_is_no_address(text):
    with pytest.raises(ValueError, match="not an address"):
        parse(text)


@pytest.mark.parametrize(
    ("live", "highest", "fork"), [([], 1, 1), ([], 5, 1), ([1], 1, 2), ([1, 2], 2, 3), ([2], 2, 3), ([1], 4, 5)]
)
def test_a_newcomer_holds_the_plain_address_or_rises_above_all_before_it(live, highest, fork):
    assert claims.claim(live, highest) == fork


@pytest.mark.parametrize(("wanted", "live", "heir"), [(1, [1, 2], 1), (2, [1, 2], 2), (1, [3, 2], 2), (2, [], None)])
def test_mail_goes_to_its_holder_or_the_lowest_one_live(wanted, live, heir):
    assert claims.heir(wanted, live) == heir


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (" @Codex ", Target("Codex")),
        ("@ALL", Target("all")),
        ("Fix login@Here", Target("Fix login")),
        ("x~2@desk", Target("x~2", "desk")),
        ("mail me@example.org", Target("mail me@example.org")),
    ],
)
def test_reading_a_target(text, target):
    assert targets.read_target(text, "here", "desk".__eq__) == target


def session(name, title, harness, repository):
    return Recipient(Party(Address(name), Kind.SESSION, harness, title), Status.IDLE, repository=repository)


SESSIONS = [
    session("aaaaaa11", "Me", "claude", "/app"),
    session("bbbbbb11", "Review", "codex", "/app"),
    session("bbbbbb22", "Docs", "codex", "/site"),
    session("cccccc11", "bbbbbb22", "claude", "/site"),
]


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("REVIEW", "bbbbbb11"),
        ("Rev", None),
        ("bbbbbb1", "bbbbbb11"),
        ("ccccc", None),  # too short for a prefix
        ("bbbbbb22", "cccccc11"),  # a title comes before a prefix
    ],
)
def test_a_title_or_an_id(word, name):
    found = targets.by_title_or_id(word, SESSIONS, "here")
    assert (found and found.address.name) == name


@pytest.mark.parametrize(
    ("scope", "name"),
    [
        (Scope("/app"), "bbbbbb11"),
        (Scope("/site"), "bbbbbb22"),
        (Scope("/elsewhere"), None),
        (Scope("/home/app"), None),
        (Scope("/home/app", is_from_peer=True), "bbbbbb11"),
        (Scope(""), None),  # an agent whose folder is unknown
    ],
)
def test_a_harness_means_the_one_in_scope(scope, name):
    found = targets.in_scope("codex", SESSIONS[1:3], scope, "here")
    assert (found and found.address.name) == name


def test_two_matches_are_never_guessed_between():
    for match in (
        lambda: targets.by_title_or_id("bbbbbb", SESSIONS, "here"),
        lambda: targets.in_scope("codex", SESSIONS[1:3], targets.WHOLE_MACHINE, "here"),
    ):
        with pytest.raises(Refusal) as caught:
            match()
        assert caught.value.code == "ambiguous"
        assert caught.value.extra["candidates"] == ["bbbbbb11@here", "bbbbbb22@here"]


def test_near_misses_come_nearest_first():
    assert targets.near_misses("reveiw", SESSIONS)[0].party.title == "Review"


def test_a_bucket_allows_its_burst_and_then_its_rate():
    bucket = Bucket(Pace(burst=2, per_second=0.5), now=0)
    for _ in range(2):
        assert bucket.delay(0) == 0
        bucket.spend()
    assert [bucket.delay(0), bucket.delay(1), bucket.delay(2)] == [2, 1, 0]
    assert [bucket.is_full(2), bucket.is_full(1000)] == [False, True]
