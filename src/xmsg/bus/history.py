"""What was said: one paged query behind `xmsg log` and the HUD.

There is no index of words, because they are erased on delivery. A search reads them back from the receivers' records.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from xmsg.bus.context import Context
from xmsg.bus.directory import Caller
from xmsg.bus.finder import Finder
from xmsg.bus.ledger import Ledger
from xmsg.bus.words import Words
from xmsg.core.addresses import Address, parse
from xmsg.core.messages import Message
from xmsg.core.targets import Target
from xmsg.store.history import Filter

_MOST_SEARCHED = 1000  # messages whose words one search reads
_LONGEST_READ = 10.0  # seconds after which a page begins to read no further record


class Query(NamedTuple):
    limit: int
    party: Address | None = None
    since: float = 0
    thread: str = ""
    before: str = ""  # a page's `older`
    grep: str = ""  # words that must all be in the text, the plain answer or the titles, in any order and case
    has_words: bool = False


class Entry(NamedTuple):
    message: Message
    text: str | None = None
    answer: str | None = None

    @property
    def is_whole(self) -> bool:
        return self.text is not None and (self.answer is not None or not self.message.answer)


@dataclass(slots=True)
class Page:
    entries: list[Entry] = field(default_factory=list)  # oldest first
    older: str = ""  # the last message looked at, if there are more before it
    unreadable: list[str] = field(default_factory=list)  # those that a search passed over for lack of their words


@dataclass(slots=True)
class History:
    _context: Context
    _finder: Finder
    _ledger: Ledger
    _words: Words

    async def party(self, caller: Caller, target: Target) -> Address:
        """Any target, or the address of anyone in the history, however long gone. Raises Refusal."""
        with suppress(ValueError):
            address = parse(str(target))
            if self._context.store.history.latest(Filter((address,)), 1):
                return address
        if target.node:
            return (await self._context.remote.resolve(target, caller.scope.project or "")).address
        return self._finder.resolve_with_workers(target.word, caller).address

    async def page(self, caller: Caller, query: Query) -> Page:
        """The last messages that the caller may see and that fit the query. Raises Refusal."""
        store, wanted, words = self._context.store, self._filter(caller, query), query.grep.casefold().split()
        most = _MOST_SEARCHED if words else query.limit
        ids = await store.database.once_stored(lambda: store.history.latest(wanted, most + 1))
        page, deadline, looked_at = Page(), self._context.clock.steady() + _LONGEST_READ, 0
        while looked_at < min(most, len(ids)) and len(page.entries) < query.limit:
            message = store.messages.get(ids[looked_at])
            looked_at += 1
            if not message:
                continue  # its time ran out meanwhile
            entry = await self.read(caller, message) if words or query.has_words else Entry(message)
            searched = (entry.text, entry.answer, message.sender.title, message.recipient.title)
            said = "\n".join(filter(None, searched)).casefold()
            if all(word in said for word in words):
                page.entries.append(entry)
            elif not entry.is_whole:
                page.unreadable.append(message.id)
            if self._context.clock.steady() > deadline:
                break
        page.older = ids[looked_at - 1] if 0 < looked_at < len(ids) else ""
        page.entries.reverse()
        return page

    async def waiting(self, caller: Caller, query: Query) -> Page:
        """The first messages that wait for the caller."""
        store, queue = self._context.store, caller.address.queue
        found = await store.database.once_stored(lambda: list(islice(store.messages.open_in(queue), query.limit)))
        return Page([await self.read(caller, one) if query.has_words else Entry(one) for one in found])

    async def read(self, caller: Caller, message: Message) -> Entry:
        is_senders = caller.is_user or caller.address.queue == message.sender.address.queue
        if message.is_given_up and not is_senders:
            return Entry(message)  # its words are kept, but not for a receiver that was not to get them
        await asyncio.sleep(0)  # reading a local record never yields, and other calls must be served meanwhile
        return Entry(message, await self._words.text(message), await self._words.answer(message))

    def _filter(self, caller: Caller, query: Query) -> Filter:
        own = None if caller.is_user else Address(caller.address.name)
        return Filter(
            parties=tuple(filter(None, (own, query.party))),
            since=query.since,
            thread=query.thread and self._ledger.get(query.thread).id,
            before=self._ledger.get(query.before).seq if query.before else 0,
        )
