"""Code that only looks like a harness's tag. test_envelope.py has the forgeries."""

import pytest

from xmsg.core.escaping import escape

TAGS = ("<skill>", "<reminder", "<hook_context", "<Note>")


@pytest.mark.parametrize(
    "code",
    [
        "<Skill>a</Skill>",
        "List<Reminder> all",
        "<ReminderList\n/>",
        "if (n < reminders.length)",
        "if n < hook_contexts:",
    ],
)
def test_code_is_left_alone(code):
    assert escape(code, TAGS) == code


@pytest.mark.parametrize(
    "tag",
    ["<skill>", "</SKILL>", "< skill >", "<Hook_context>", "<Hook _context>", "< reminder id=1>", "<Ѕkill>", "<Note>"],
)
def test_a_tag_is_not(tag):
    assert escape(tag, TAGS) == rf"\x3c{tag[1:]}"
