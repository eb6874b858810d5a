"""What `xmsg run` makes of the bytes that pass through it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xmsg.harnesses.terminal.run.draft import Draft
from xmsg.harnesses.terminal.run.streams import Keys, Output, is_report

UP, LEFT = "\x1b[A", "\x1b[D"


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


def after(typed):
    """The reads end after every byte, which is the worst that they can do."""
    draft, keys = Draft(), Keys()
    for key in [key for byte in typed.encode() for key in keys.feed(bytes([byte]))] + keys.pause():
        if not is_report(key):
            draft.press(key)
    return draft


@pytest.mark.parametrize(
    "typed",
    [
        "a",
        " ",
        "abc\x7f\x7f",
        "one two\x17",
        f"ab{LEFT}\x7f\x7f",
        f"ab{LEFT}\x15",
        UP,
        f"{UP}\x7f",
        "\t",
        "\x16",
        "line\\\r",
        "line\x1b\r",
        "line\n",
        "line\n\x15",
        "line\x1b[13;2u",
        "line\x1b[27;2;13~",
        "see @READ\r",
        paste("one\rtwo\r"),
        paste("one\rtwo") + "\x15",
        paste("\x03"),
        "sent\rmore",
        "\x1b[97u",
        "\x1b[1072u",
        "abc\x1b",
    ],
)
def test_a_draft(typed):
    assert after(typed).exists


@pytest.mark.parametrize(
    ("typed", "prompts"),
    [
        ("", 0),
        ("\r", 0),
        ("hello\r", 1),
        ("one\rtwo\r", 2),
        (f"{UP}\r", 1),
        ("mail a@b.c\r", 1),
        ("see @READ\r\r", 1),
        ("line\\\rmore\r", 1),
        (paste("one\rtwo") + "\r", 1),
        ("hello\x1b[13u\x1b[13;1:3u", 1),
        ("hello\x1b[13;129u", 1),
        ("ab\x7f\x7f\x7f", 0),
        ("é你\x7f\x7f", 0),
        ("abc\x15", 0),
        ("one two\x17\x17", 0),
        (f"{UP}abc\x03", 0),
        ("abc\x1b[99;5u", 0),
        ("\x1b", 0),
        ("\x1b[27u", 0),
        (f"{LEFT}\x0c\x1b[Z\x1b[5~\x1b[9;2u", 0),
        ("\x1b[I\x1b[O\x1b[12;40R\x1b[?62;22c\x1b[?1u\x1b[<64;10;5M\x1b[M !!\x1b[?2026;2$y\x1b[8;30;100t", 0),
        ("\x1b]11;rgb:0000/0000/0000\x1b\\\x1b]10;rgb:ff/ff/ff\x07\x1bP>|tmux 3.3a\x1b\\", 0),
    ],
)
def test_no_draft(typed, prompts):
    draft = after(typed)
    assert (draft.exists, draft.prompts) == (False, prompts)


def test_a_prompt_that_closes_settles_what_a_line_feed_did():
    submitted, suspended = after("hello\n"), after("hello")
    submitted.prompt_closed()
    suspended.prompt_closed()
    assert (submitted.exists, submitted.prompts, suspended.exists) == (False, 1, True)


@given(st.lists(st.binary() | st.sampled_from([b"\x1b", b"[", b"]", b"200~", b";", b"u", b"M", b"O", b"\\", b"27;"])))
def test_every_byte_of_the_persons_input_is_passed_on(reads):
    keys, draft = Keys(), Draft()
    split = [key for read in reads for key in keys.feed(read)] + keys.pause()
    for key in split:
        draft.press(key)
    assert b"".join(split) == b"".join(reads)


def test_output_is_read_as_text_and_paste_mode():
    output = Output()
    output.watched = bytearray()
    for byte in b"\x1b]0;title\x07\x1b[?25;2004h\x1b[1mm-\x1b(B\x1b[0m12":
        output.feed(bytes([byte]))
    assert (output.watched, output.takes_pastes) == (b"m-12", True)

    changed_at = output.changed_at
    output.feed(b"\x1b[5;3H\x1b[7m \x1b[0m\x1b[?2004l")  # a blinking cursor
    assert (output.changed_at, output.takes_pastes) == (changed_at, False)
