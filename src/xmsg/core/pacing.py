"""How fast things may happen: a token bucket for rates, and one back-off for all that is tried again."""

from typing import NamedTuple


class Backoff(NamedTuple):
    """Pauses that double, in seconds."""

    first: float
    longest: float

    def after(self, failures: int) -> float:
        """The pause after so many failures in a row, counted from 1."""
        doublings = min(failures - 1, 32)  # far past any longest pause, and no float overflows
        return min(self.first * 2.0**doublings, self.longest)


class Pace(NamedTuple):
    burst: int
    per_second: float


class Bucket:
    def __init__(self, pace: Pace, now: float) -> None:
        self.pace = pace
        self._tokens, self._at = float(pace.burst), now

    def delay(self, now: float) -> float:
        """Seconds until a token is there."""
        self._tokens = min(self.pace.burst, self._tokens + (now - self._at) * self.pace.per_second)
        self._at = now
        return max(0.0, (1 - self._tokens) / self.pace.per_second)

    def spend(self, tokens: int = 1) -> None:
        self._tokens -= tokens

    def is_full(self, now: float) -> bool:
        return not self.delay(now) and self._tokens == self.pace.burst
