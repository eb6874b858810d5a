"""Which threads a person can see.

Codex keeps a thread loaded, and runs its queue, after its terminal has quit or has moved on to another. It does not say
which thread is on screen, so xmsg goes by *sightings*, each of which says that some terminal showed a thread then:

- A terminal loads the thread. `windows.py` finds out which.
- Someone joins a thread that is loaded already. Codex does not say who, but it took a key to do it.
- The person types a prompt into it.

A sighting holds until a terminal that it may be of quits, or may have turned to another thread. So in doubt a thread
counts as left, and nothing runs unseen.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xmsg.core.messages import Process

Terminals = frozenset[Process]  # one of these, where xmsg cannot tell which


class Signs(NamedTuple):
    """What is known of one thread. A time is 0 for what has not happened since it was loaded."""

    loader: Process | None
    loaded_at: float
    joined_at: float = 0
    shown_at: float = 0  # its last typed prompt, or other proof in its rollout

    def is_of(self, other: "Signs") -> bool:
        """Whether both are of the same loading."""
        return (self.loader, self.loaded_at) == (other.loader, other.loaded_at)


@dataclass(slots=True)
class Screens:
    _in_use: Callable[[float], Terminals]  # those that may have had a key at this time
    _is_alive: Callable[[Process], bool]
    _signs: dict[str, Signs] = field(default_factory=dict)
    _sightings: dict[str, dict[Terminals, float]] = field(default_factory=dict)

    def update(self, threads: dict[str, Signs]) -> None:
        """Take in the signs of all loaded threads."""
        before = {key: old for key, old in self._signs.items() if key in threads and old.is_of(threads[key])}
        self._signs = threads
        self._sightings = {key: self._sightings[key] if key in before else {} for key in threads}
        for key, signs in threads.items():
            if signs.loader and key not in before:
                self._sight(key, frozenset([signs.loader]), signs.loaded_at)
        for key, signs in threads.items():
            old = before.get(key, Signs(signs.loader, signs.loaded_at))
            if signs.joined_at > old.joined_at:
                self._sight(key, self._in_use(signs.joined_at) - self._sure_of(key), signs.joined_at)
            # A prompt from before xmsg first looked proves nothing if the terminal that loaded the thread has quit.
            is_stale = key not in before and not (signs.loader and self._is_alive(signs.loader))
            if signs.shown_at > max(old.shown_at, signs.loaded_at) and not is_stale:
                for terminals in self.showing(key, signs.shown_at) or self._guess(key, signs.shown_at):
                    self._sight(key, terminals, signs.shown_at)

    def showing(self, thread: str, until: float = math.inf) -> Sequence[Terminals]:
        """The thread's sightings that still hold, or that held until then. It is on screen if there is one."""
        others = [seen for key, sightings in self._sightings.items() if key != thread for seen in sightings.items()]
        return [
            terminals
            for terminals, at in self._sightings[thread].items()
            if all(map(self._is_alive, terminals))
            and not any(at < then <= until and terminals & those for those, then in others)
        ]

    def _sure_of(self, thread: str) -> Terminals:
        return frozenset().union(*(terminals for terminals in self.showing(thread) if len(terminals) == 1))

    def _guess(self, thread: str, at: float) -> Sequence[Terminals]:
        """Where a thread that counts as left was typed into: a terminal with no other, or else where it last was."""
        if free := self._in_use(at).difference(*map(self._sure_of, self._sightings)):
            return [free]
        sightings = self._sightings[thread]
        return sorted(sightings, key=sightings.__getitem__)[-1:]

    def _sight(self, thread: str, terminals: Terminals, at: float) -> None:
        if terminals:
            self._sightings[thread][terminals] = max(at, self._sightings[thread].get(terminals, 0))
