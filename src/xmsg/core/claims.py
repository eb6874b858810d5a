"""Who holds a conversation's address when several processes have the conversation open.

The first holds `X`, later ones `X~2`, `X~3`, and so on. A number is never given twice and never changes while its
process lives, so an address that someone has written down cannot come to mean another window.
"""

from collections.abc import Collection


def claim(live: Collection[int], highest: int) -> int:
    """The fork number of a newcomer, given the live ones and the highest ever given out."""
    return max(highest, *live) + 1 if live else 1


def heir(wanted: int, live: Collection[int]) -> int | None:
    """The fork that takes mail addressed to `wanted`; None if that mail parks."""
    return wanted if wanted in live else min(live, default=None)
