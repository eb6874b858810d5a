"""Reading `to`. A target names one recipient or is refused: nothing is guessed."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xmsg.core.addresses import NAME, RESERVED_NAMES, Address, Kind, Recipient
from xmsg.core.errors import Code, Refusal, quoted

SHORTEST_PREFIX = 6
_MOST_CANDIDATES = 10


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
        [one for one in others if one.party.title.strip().casefold() == word]
        or [one for one in others if len(word) >= SHORTEST_PREFIX and one.address.name.casefold().startswith(word)]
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


def not_found(word: str, known: Sequence[Recipient], here: str) -> Refusal:
    """The refusal for a target that matches nobody, with the nearest of `known`."""
    folded = word.casefold()[:200]

    def likeness(one: Recipient) -> float:
        names = [name.casefold() for name in (one.party.title, one.party.harness, str(one.address)) if name]
        return max(1 if folded in name else difflib.SequenceMatcher(None, folded, name).ratio() for name in names)

    near = sorted(known, key=likeness, reverse=True)[:3]
    return Refusal(
        Code.NOT_FOUND,
        f"No recipient matches {quoted(word)}." + (f" Nearest: {_named(near, here)}." if near else ""),
        "Use `list` to see who is there, and send to an address from it.",
        candidates=[one.address.at(here) for one in near],
    )


def _named(recipients: Iterable[Recipient], here: str) -> str:
    def named(one: Recipient) -> str:
        facts = (
            one.party.title and quoted(one.party.title),
            one.cwd and f"in {one.cwd}",
            one.branch and f"on {one.branch}",
        )
        return one.address.at(here) + f" ({' '.join(filter(None, facts))})" * any(facts)

    return ", ".join(map(named, recipients))
