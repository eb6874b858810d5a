"""Finding parked conversations, at a cost that does not grow with their number."""

from itertools import islice

from xmsg.bus.sessions import Sessions
from xmsg.core import targets
from xmsg.core.addresses import Kind
from xmsg.store.names import Known, Names
from xmsg.system.git import checkout

_SUGGESTED_FROM = 50  # the most recent


class Parked:
    """Titles and ids have indexes. A branch has none, since only its folder can tell it.

    So the harnesses and branches that have been seen are kept, and all folders are read only for one of those words.
    """

    def __init__(self, names: Names, sessions: Sessions) -> None:
        self._names, self._sessions = names, sessions
        self._is_surveyed = False  # not before a word needs it, since on macOS a read may put up a prompt
        self._folders: dict[str, None] = {}  # the one read longest ago first
        self._group_words: set[str] = set()

    def all(self) -> list[Known]:
        """Most recent first."""
        return self._only_parked(self._names.of_kind(Kind.SESSION))

    def candidates(self, word: str) -> list[Known]:
        """All those that `targets.match` needs to see."""
        if called := self._only_parked(self._names.called(word)):
            return called
        if self._is_surveyed:
            self.read_again(2)
        else:
            self._survey()
        return self.all() if word.casefold() in self._group_words else []

    def nearest(self, word: str) -> list[Known]:
        recent = islice((one for one in self._names.latest() if not self._sessions.is_live(one[0])), _SUGGESTED_FROM)
        names = [name for name, *_ in targets.nearest(word, recent, iter)]
        return list(filter(None, map(self._names.get, names)))

    def came_or_went(self, conversation: str) -> None:
        if self._is_surveyed and not self._sessions.is_live(conversation) and (known := self._names.get(conversation)):
            self._group_words.add(known.party.harness)
            self._read(known.cwd)

    def saw_branch(self, branch: str) -> None:
        self._group_words.add(branch.casefold())

    def read_again(self, count: int) -> None:
        """Some of the folders, in turn: each may be on another branch by now."""
        for folder in list(islice(self._folders, count)):
            self._read(folder)

    def _survey(self) -> None:
        places = self._names.places()
        self._group_words.update(harness for harness, _ in places)
        for folder in {folder for _, folder in places}:
            self._read(folder)
        self._is_surveyed = True

    def _read(self, folder: str) -> None:
        self.saw_branch(checkout(folder).branch)
        self._folders[folder] = self._folders.pop(folder, None)

    def _only_parked(self, known: list[Known]) -> list[Known]:
        return [one for one in known if not self._sessions.is_live(one.party.address.name)]
