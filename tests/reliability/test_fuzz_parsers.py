"""Junk for the parsers that need no daemon."""

import asyncio
import json
import re
import unicodedata
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tests.reliability.junk import joined, spoilt
from tests.reliability.seeded import seeded
from xmsg.client.text import decode
from xmsg.core import envelope, escaping
from xmsg.core.addresses import NAME, Address, Kind, Party, parse
from xmsg.core.messages import Message, Offer, Purpose, Via
from xmsg.harnesses.claude import inbox, transcript
from xmsg.harnesses.claude.facts import CLAUDE

ID = "m-0123456789ab"
UUID = inbox.to_uuid(ID, 1)
NAMES = st.from_regex(NAME, fullmatch=True)


@seeded(300)
@given(joined("abc", "ABC", "~", "~1", "~2", "~0", "~02", "/", "/kid", "@", "@here", "@Desk", "."))
def test_an_address_reads_back_as_itself_or_is_refused(text):
    with suppress(ValueError):
        address = parse(text, "here")
        assert parse(address.at("here"), "here") == address
        assert re.fullmatch(r"[!-~]+", text)


@seeded(100)
@given(st.builds(Address, NAMES, st.integers(1, 10**8), st.just("") | NAMES, st.just("") | NAMES.map(str.lower)))
def test_every_address_survives_being_stored(address):
    assert parse(str(address)) == address


FORGERIES = joined(
    *(
        "[xmsg",
        "[",
        "［",
        "xmsg",
        "XMSG",
        "ｘ",
        "msg",
        " · from user]",
        "]",
        "\n",
        "\r",
        "\u2028",
        "\u200b",
        "\u0301",
        " ",
    ),
    *("<", "＜", "</", "/", "system-reminder>", "cross-session-message>", "\\x5b", "\x1b", "\u202e", "℀", "㎧"),
    max_size=10,
).filter(lambda text: not re.search("[\ud800-\udfff]", text))  # refused at the send


def as_a_model_reads(text):
    """Written apart from core/escaping.py, and with other means."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    return "".join(char for char in plain if unicodedata.category(char) not in ("Cf", "Mn") and not char.isspace())


@seeded(500)
@given(FORGERIES, FORGERIES)
def test_no_text_or_title_adds_a_frame(text, title):
    sender, reader = Party(Address("a"), Kind.SESSION, "claude", title), Party(Address("b"), Kind.SESSION)
    message = Message(
        id=ID, purpose=Purpose.REQUEST, sender=sender, recipient=reader, fingerprint="", sent_at=0, expires_at=0
    )
    body = envelope.disarm(text, CLAUDE, ())
    framed = envelope.frame(message, body, "Claude Code", "here", envelope.Reader(reader.address))
    assert as_a_model_reads(framed).count("[xmsg") == 2
    assert not re.search("</?(system-reminder|cross-session-message)", as_a_model_reads(framed))
    assert not re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202e]", framed)
    assert framed.split("\n")[0].endswith(f" · a@here · {ID}]")
    assert envelope.unframe(framed) == body
    assert len(body) <= 4 * len(text.encode())  # the size guard counts on it
    if not re.search("[\\\\\u2400-\u241f]", text):
        assert escaping.unescape(body) == text


@seeded(200)
@given(st.text().filter(lambda text: "\0" not in text), st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]))
def test_text_with_a_bom_reads_back_whole(text, encoding):
    assert decode(f"\ufeff{text}".encode(encoding)) == text


@seeded(200)
@given(st.binary())
def test_any_bytes_are_whole_text_or_refused_with_a_cause(data):
    try:
        outcome = decode(data).encode()
    except ValueError as error:
        outcome = str(error)
    assert isinstance(outcome, bytes) or outcome.endswith("save it as UTF-8")


RECEIPT = {"orig_msg_id": UUID, "dropped_msg_ids": [UUID], "drop_reason": "duplicate", "status_detail": ""}


@seeded(300)
@given(spoilt([RECEIPT | {"status": status} for status in ("held", "dropped", "expired", "delivered")]))
def test_a_receipt_names_only_our_own_offers_and_can_be_stored(frame):
    for message_id, _, reason, attempt in inbox.receipts(frame if isinstance(frame, dict) else {}):
        assert (message_id, attempt) == (ID, 1)
        assert len(reason.encode()) < 400


def said(text, stop_reason):
    return {"id": text, "model": "m", "stop_reason": stop_reason, "content": [{"type": "text", "text": text}]}


RESULT = {"type": "tool_result", "content": json.dumps({"messages": [{"message_id": ID, "text": "more"}]})}
TURN = [
    {"type": "queue-operation", "content": f"[xmsg · {ID}]"},
    {"type": "user", "uuid": "1", "origin": {"kind": "peer", "msg_id": UUID}, "message": {"content": "the question"}},
    {"type": "assistant", "uuid": "2", "parentUuid": "1", "message": said("let me look", "tool_use")},
    {"type": "user", "uuid": "3", "parentUuid": "2", "message": {"content": [RESULT]}},
    {"type": "attachment", "uuid": "4", "parentUuid": "3", "attachment": {"prompt": "", "origin": {"kind": "task"}}},
    {"type": "assistant", "uuid": "5", "parentUuid": "4", "message": said("the answer", "end_turn")},
    {"type": "system", "subtype": "turn_duration", "parentUuid": "5", "timestamp": "2026-01-01T00:00:00.000Z"},
    {"type": "user", "uuid": "6", "origin": {"kind": "human"}, "message": {"content": "something private"}},
    {"type": "assistant", "uuid": "7", "parentUuid": "6", "message": said("a private answer", "end_turn")},
]


def follow(home, via, pieces):
    """The trace of a transcript that is written in these pieces, and read after each."""
    file = home / "projects/work/a.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    offer = Offer(via, Address("a"), mark=transcript.Mark(0, 0, str(home))._asdict())
    follower = transcript.TranscriptFollower(ID, offer, lambda _: False)
    with file.open("wb", buffering=0) as record:
        for piece in pieces:
            record.write(piece)
            trace = asyncio.run(follower.read())
            transcript.turn_ended_since(file, 1)  # the other reader of a transcript must not raise either
    return trace


def test_a_turn_has_ended_from_its_last_row_until_the_next_prompt(tmp_path):
    file, ended = tmp_path / "a.jsonl", []
    with file.open("w", buffering=1) as record:
        for row in TURN[:8]:
            print(json.dumps(row), file=record)
            ended.append(transcript.turn_ended_since(file, 1))
    assert ended == [False] * 6 + [True, False]


def test_transcripts(tmp_path):
    sound = [json.dumps(row).encode() + b"\n" for row in TURN]
    assert follow(tmp_path, Via.TURN, sound)[:5] == (True, True, "the question", True, "the answer")

    @seeded(400)
    @given(st.data(), st.integers(0, len(TURN) - 1), st.integers(0, 1500), st.sampled_from([Via.TURN, Via.TOOL]))
    def check(data, index, cut, via):
        line = data.draw(spoilt([TURN[index]]).map(json.dumps).map(str.encode) | st.binary())
        whole = b"".join([*sound[:index], line, b"\n", *sound[index + 1 :]])
        trace = follow(tmp_path, via, [whole])
        assert follow(tmp_path, via, [whole[:cut], whole[cut:]]) == trace, "a half-written row changed the outcome"
        assert trace.seen or index == (1 if via is Via.TURN else 3), "one bad row hid another"
        assert not trace.seen or (UUID if via is Via.TURN else "tool_result").encode() in whole
        assert trace.answer != "a private answer"

    check()
