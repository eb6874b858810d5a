"""Whose mail needs the person."""

from itertools import product

import pytest

from xmsg.core.access import Access, Clearance, Tie, is_held

STRANGERS = {("stranger", "read-only"), ("stranger", "guarded"), ("stranger", "full")}
UPWARDS = {("read-only", "guarded"), ("read-only", "full"), ("guarded", "full")}


@pytest.mark.parametrize(
    ("tie", "held"),
    [
        (Tie.NONE, STRANGERS | UPWARDS),
        (Tie.OPEN, STRANGERS),
        (Tie.ANSWER, set()),
        (Tie.TEAM, set()),
        (Tie.ALLOWED, set()),
    ],
)
def test_the_whole_table(tie, held):
    assert {
        (sender, receiver) for sender, receiver in product(Clearance, Access) if is_held(sender, receiver, tie)
    } == held
