"""Whom a word in `to` means on this node. The order of the steps in `find` is that of docs/messages.md."""

from contextlib import suppress

from xmsg.bus.context import Context
from xmsg.bus.directory import Caller, Directory, as_parked, located
from xmsg.bus.parked import Parked
from xmsg.bus.sessions import Sessions
from xmsg.core import targets
from xmsg.core.addresses import USER, Address, Kind, Recipient, parse
from xmsg.core.errors import Code, Refusal, quoted
from xmsg.core.targets import NoSession, Scope


class Finder:
    def __init__(self, context: Context, sessions: Sessions, directory: Directory) -> None:
        self._context = context
        self._names = context.store.names
        self._sessions = sessions
        self._directory = directory
        self._parked = Parked(self._names, sessions)

    def resolve(self, word: str, sender: Address, scope: Scope, *, with_folders: bool = True) -> Recipient:
        """The one local recipient that `word` names. Raises Refusal, which for a harness or a branch is `NoSession`."""
        if found := self.find(word, sender, scope, with_folders=with_folders):
            return found
        here, is_harness = self._context.settings.node, self._directory.is_harness(word)
        elsewhere = self._alike(word, sender) if is_harness or with_folders else []
        if is_harness:
            elsewhere += map(as_parked, self._parked.recent_of(word.casefold()))
        if is_harness or elsewhere:
            raise NoSession(word, scope, _shown(elsewhere, with_folders), here, is_harness=is_harness)
        others = [self._directory.of_session(session) for session in self._sessions if session.address != sender]
        others += map(as_parked, self._parked.nearest(word))
        near = targets.near_misses(
            word, [*others, *(one for one in self._directory.mailboxes() if one.address != sender)]
        )
        raise targets.not_found(word, _shown(near, with_folders), here)

    def resolve_with_workers(self, word: str, caller: Caller) -> Recipient:
        """For acting on a session, not writing to it: a branch also names a parked worker, and a caller itself."""
        sender = Address("") if word == str(caller.address) else caller.address
        if found := self.find(word, sender, caller.scope):
            return found
        workers = located([as_parked(one) for one in self._parked.workers()])
        worker = targets.in_scope(word, _on_branch(word, workers), caller.scope, self._context.settings.node)
        return worker or self.resolve(word, sender, caller.scope)

    def find(self, word: str, sender: Address, scope: Scope, *, with_folders: bool = True) -> Recipient | None:
        """As `resolve`, but None if `word` names nobody."""
        here = self._context.settings.node
        if named := self.anywhere(word, sender):
            return named
        if self._directory.is_harness(word):  # before titles, which anyone can choose
            return targets.in_scope(word, _shown(self._alike(word, sender), with_folders), scope, here)
        called = [
            self._directory.of_session(session)
            for session in self._sessions
            if session.address != sender and targets.is_called(word, session.address.name, session.info.title)
        ]
        if called:
            return targets.by_title_or_id(word, _shown(called, with_folders), here)
        if with_folders and (on_branch := targets.in_scope(word, self._alike(word, sender), scope, here)):
            return on_branch
        parked = [as_parked(one) for one in self._parked.called(word)]
        return targets.by_title_or_id(word, _shown(parked, with_folders), here)

    def anywhere(self, word: str, sender: Address) -> Recipient | None:
        """Whom an address or a name means, which is the same in every project. Raises Refusal."""
        named = self._by_address_or_name(word)
        if named and named.address == sender != USER.address:
            raise Refusal(Code.NOT_FOUND, f"{quoted(word)} is you.", "Name someone else; `list` shows them.")
        return named

    def _by_address_or_name(self, word: str) -> Recipient | None:
        """A stored mailbox or name may be older than the name or harness that it clashes with, and then gives way."""
        addressed = None
        with suppress(ValueError):
            if not (address := parse(word.lower())).node:
                addressed = self._directory.lookup(address)
        if addressed and addressed.party.kind is not Kind.MAILBOX:
            return addressed
        if self._directory.is_harness(word):
            return None
        known = self._names.with_alias(word)
        return self._directory.lookup(known.party.address) if known else addressed

    def _alike(self, word: str, sender: Address) -> list[Recipient]:
        """The other live sessions of this harness, or else on this branch.

        A one-shot run will never read mail, and a consultant is at work on someone's own question.
        """
        others = [
            session
            for session in self._sessions
            if session.address != sender and not (session.info.is_one_shot or session.party.is_consultant)
        ]
        if not self._directory.is_harness(word):
            return _on_branch(word, located([self._directory.of_session(session) for session in others]))
        of_harness = [session for session in others if session.info.harness.name == word.casefold()]
        return located([self._directory.of_session(session) for session in of_harness])


def _shown(recipients: list[Recipient], with_folders: bool) -> list[Recipient]:
    return [one if with_folders else one._replace(cwd="", branch="") for one in located(recipients)]


def _on_branch(branch: str, sessions: list[Recipient]) -> list[Recipient]:
    return [one for one in sessions if one.branch.casefold() == branch.casefold()]
