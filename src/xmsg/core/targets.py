"""Reading `to`. A target names one recipient or is refused: nothing is guessed."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

from xmsg.core.addresses import NAME, RESERVED_NAMES, Address, Kind, Recipient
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
    """Whether `match` would take this session before any that only has that harness or branch."""
    return fold(title) == (word := fold(word)) or _is_prefix(word, conversation)


def match(
    word: str, sessions: Iterable[Recipient], sender: Address, here: str, repository: str = "", worktree: str = ""
) -> Recipient | None:
    """The one session with this title, else this id prefix, else this harness, else on this branch.

    The last two prefer the sender's own worktree, and then its repository.
    """
    word = word.casefold()
    others = [one for one in sessions if one.party.kind is Kind.SESSION and one.address != sender]
    alike = [one for one in others if one.party.harness == word] or [
        one for one in others if one.branch.casefold() == word
    ]
    found = (
        [one for one in others if fold(one.party.title) == word]
        or [one for one in others if _is_prefix(word, one.address.name)]
        or [one for one in alike if worktree and one.worktree == worktree]
        or [one for one in alike if repository and one.repository == repository]
        or alike
    )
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


def _named(recipients: Iterable[Recipient], here: str) -> str:
    def named(one: Recipient) -> str:
        facts = (
            one.party.title and quoted(one.party.title),
            one.cwd and f"in {one.cwd}",
            one.branch and f"on {one.branch}",
        )
        return one.address.at(here) + f" ({' '.join(filter(None, facts))})" * any(facts)

    return ", ".join(map(named, recipients))
