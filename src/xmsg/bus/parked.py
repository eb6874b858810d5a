"""Finding parked conversations, at a cost that does not grow with their number."""

from itertools import islice

from xmsg.bus.sessions import Sessions
from xmsg.core import targets
from xmsg.core.addresses import Kind
from xmsg.store.database import Row
from xmsg.store.names import Known, Names

_SUGGESTED_FROM = 50  # the most recent


class Parked:
    """Each list has the most recent first."""

    def __init__(self, names: Names, sessions: Sessions) -> None:
        self._names, self._sessions = names, sessions

    def all(self) -> list[Known]:
        return self._only_parked(self._names.of_kind(Kind.SESSION))

    def workers(self) -> list[Known]:
        return self._only_parked(self._names.started())

    def called(self, word: str) -> list[Known]:
        """Those with this title, or whose id begins so."""
        return self._only_parked(self._names.called(word))

    def recent_of(self, harness: str) -> list[Known]:
        return self._known([name for name, _, theirs in self._recent() if theirs == harness])

    def nearest(self, word: str) -> list[Known]:
        return self._known([name for name, *_ in targets.nearest(word, self._recent(), iter)])

    def _recent(self) -> list[Row]:
        return list(
            islice((row for row in self._names.latest() if not self._sessions.is_live(row[0])), _SUGGESTED_FROM)
        )

    def _known(self, names: list[str]) -> list[Known]:
        return list(filter(None, map(self._names.get, names)))

    def _only_parked(self, known: list[Known]) -> list[Known]:
        return [one for one in known if not self._sessions.is_live(one.party.address.name)]
