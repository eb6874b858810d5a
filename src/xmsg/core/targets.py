"""Reading `to`. A target names one recipient or is refused: nothing is guessed.

An address, a name and a title each belong to one session, and reach it wherever it is. A harness's or a branch's name
fits many, so it means only a live session in the sender's `Scope`.
"""

import heapq
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

from xmsg.core.addresses import NAME, RESERVED_NAMES, Recipient
from xmsg.core.errors import Code, Refusal, quoted

SHORTEST_PREFIX = 6
_MOST_CANDIDATES = 10
_MOST_SUGGESTIONS = 3
_LONGEST_COMPARED = 200  # characters
_MARKS = 1021  # a prime

T = TypeVar("T")


class Target(NamedTuple):
    word: str  # without the outer spaces, a leading `@` or a trailing `@node`
    node: str = ""  # empty for this node

    def __str__(self) -> str:
        return f"{self.word}@{self.node}" if self.node else self.word


class Scope(NamedTuple):
    """Where a sender means when it names no session in particular: a project, or the whole machine."""

    project: str | None = None  # a repository with its worktrees, or else a folder; empty if the folder is unknown
    worktree: str = ""  # the sender's own, which is preferred
    is_from_peer: bool = False  # the path is another machine's, so a project here need only have the same name

    def holds(self, session: Recipient) -> bool:
        if self.project is None:
            return True
        if not self.project or session.address.node:
            return False
        if self.is_from_peer:
            return session.repository.rpartition("/")[2] == self.project.rpartition("/")[2]
        return session.repository == self.project


WHOLE_MACHINE = Scope()


class NoSession(Refusal):
    """A harness's or a branch's name that no live session in the sender's scope has."""

    def __init__(self, word: str, scope: Scope, elsewhere: Sequence[Recipient], here: str, *, is_harness: bool) -> None:
        self.harness = word.casefold() if is_harness else ""
        shown = elsewhere[:_MOST_CANDIDATES]
        which = f"{self.harness} session" if is_harness else f"session on the branch {quoted(word)}"
        where = "on this machine" if scope.project is None else f"in this project ({scope.project or 'unknown'})"
        detail, remedy = f"There is no live {which} to write to {where}.", "Open one, or start one with `start`."
        if shown:
            detail += f" Elsewhere or parked: {_named(shown, here, with_status=True)}."
            remedy += " If one of those is really meant, send to its address."
        super().__init__(Code.NOT_FOUND, detail, remedy, candidates=[one.address.at(here) for one in shown])


def read_target(text: str, here: str, is_peer: Callable[[str], bool]) -> Target:
    """A trailing `@node` counts only if that node is known, because a title may hold an `@` too."""
    word = text.strip().removeprefix("@").strip()
    if not word:
        raise Refusal(Code.BAD_REQUEST, "A target in `to` is empty.", "Name a recipient; `list` shows them.")
    head, _, node = word.rpartition("@")
    node = node.strip().lower()
    if head and NAME.fullmatch(node) and (node == here or is_peer(node)):
        word, node = head.strip(), "" if node == here else node
    else:
        node = ""
    return Target(word.lower() if word.lower() in RESERVED_NAMES else word, node)


def fold(title: str) -> str:
    return title.strip().casefold()


def is_called(word: str, conversation: str, title: str) -> bool:
    """Whether `by_title_or_id` could take this session."""
    return fold(title) == (word := fold(word)) or _is_prefix(word, conversation)


def by_title_or_id(word: str, sessions: Sequence[Recipient], here: str) -> Recipient | None:
    """The one session with this whole title, or else with this beginning of an id."""
    word = fold(word)
    titled = [one for one in sessions if fold(one.party.title) == word]
    return _only(word, titled or [one for one in sessions if _is_prefix(word, one.address.name)], here)


def in_scope(word: str, alike: Sequence[Recipient], scope: Scope, here: str) -> Recipient | None:
    """Of the sessions that have the harness or branch `word`, the one in the sender's worktree, or else its scope."""
    held = [one for one in alike if scope.holds(one)]
    closest = [one for one in held if scope.worktree and one.worktree == scope.worktree]
    return _only(word, closest or held, here)


def _only(word: str, found: Sequence[Recipient], here: str) -> Recipient | None:
    if len(found) > 1:
        shown = found[:_MOST_CANDIDATES]
        raise Refusal(
            Code.AMBIGUOUS,
            f"{quoted(word)} matches {len(found)} sessions: {_named(shown, here)}.",
            "Send to one of them by its address.",
            candidates=[one.address.at(here) for one in shown],
        )
    return found[0] if found else None


def nearest(word: str, known: Iterable[T], names: Callable[[T], Iterable[str]]) -> list[T]:
    """The few with a name most like `word`. Of equals, the earlier come first."""
    folded, marks, count = _spelling(word)

    def likeness(one: T) -> float:
        best = 0.0
        for name, theirs, their_count in map(_spelling, names(one)):
            if folded in name:
                return 1
            if (shared := 2 * (marks & theirs).bit_count() / (count + their_count)) > best:
                best = shared
        return best

    return heapq.nlargest(_MOST_SUGGESTIONS, known, key=likeness)


@lru_cache(maxsize=4096)
def _spelling(name: str) -> tuple[str, int, int]:
    """The name folded, a bit for each of its letters and pairs of letters, and the number of those bits."""
    folded = name.casefold()[:_LONGEST_COMPARED]
    letters = [ord(letter) for letter in f" {folded} "]
    marks = {mark % _MARKS for one, other in pairwise(letters) for mark in (one, one * 131 + other)}
    return folded, sum(1 << mark for mark in marks), len(marks)


def near_misses(word: str, known: Iterable[Recipient]) -> list[Recipient]:
    return nearest(word, known, lambda one: (str(one.address), one.party.title, one.party.harness))


def not_found(word: str, near: Sequence[Recipient], here: str) -> Refusal:
    """The refusal for a target that matches nobody."""
    return Refusal(
        Code.NOT_FOUND,
        f"No recipient matches {quoted(word)}." + (f" Nearest: {_named(near, here)}." if near else ""),
        "Use `list` to see who is there, and send to an address from it.",
        candidates=[one.address.at(here) for one in near],
    )


def _is_prefix(word: str, conversation: str) -> bool:
    return len(word) >= SHORTEST_PREFIX and conversation.casefold().startswith(word)


def _named(recipients: Iterable[Recipient], here: str, *, with_status: bool = False) -> str:
    def named(one: Recipient) -> str:
        facts = (
            one.party.title and quoted(one.party.title),
            one.status if with_status else "",
            one.cwd and f"in {one.cwd}",
            one.branch and f"on {one.branch}",
        )
        return one.address.at(here) + f" ({' '.join(filter(None, facts))})" * any(facts)

    return ", ".join(map(named, recipients))
