"""Property tests try the same examples on every run. XMSG_EXAMPLES=N tries N times as many, and new ones."""

import os

from hypothesis import HealthCheck, settings

_TIMES = int(os.environ.get("XMSG_EXAMPLES", "0"))


def seeded(examples, **more):
    return settings(
        max_examples=examples * (_TIMES or 1),
        derandomize=not _TIMES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        **more,
    )
