"""A short crash run. bench/crash.py makes the long one."""

import pytest

from tests.reliability import crash


@pytest.mark.timeout(900)
def test_kills_under_load_lose_double_and_reorder_nothing(cold_node):
    counts = crash.run(cold_node, kills=20, seed=1)
    assert {fault: counts[fault] for fault in crash.FAULTS} == dict.fromkeys(crash.FAULTS, 0)
    assert counts["arrived in a session"] > 20 < counts["arrived in a mailbox"], counts
