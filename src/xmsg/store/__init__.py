"""All SQL. One `Store` holds a table class for each subject, over one `Database`."""

import hmac
import secrets
from pathlib import Path

from xmsg.store.chains import Chains
from xmsg.store.database import Batch, Database
from xmsg.store.history import History
from xmsg.store.launches import Launches
from xmsg.store.messages import Messages
from xmsg.store.names import Names
from xmsg.store.pairs import Pairs


class Store:
    def __init__(self, file: Path) -> None:
        self.database = Database(file)
        self.messages = Messages(self.database)
        self.history = History(self.database)
        self.names = Names(self.database)
        self.pairs = Pairs(self.database)
        self.chains = Chains(self.database)
        self.launches = Launches(self.database)
        self._facts: dict[str, str] = self.database.new_cache()
        if not (key := self.fact("fingerprint_key")):
            self.set_fact("fingerprint_key", key := secrets.token_hex(32))
        self._keyed = hmac.new(key.encode(), digestmod="sha256")

    @property
    def batch(self) -> Batch:
        """The transaction that holds this event-loop turn's writes."""
        return self.database.batch

    def fact(self, name: str) -> str:
        if name not in self._facts:
            self._facts[name] = self.database.value("SELECT value FROM facts WHERE name = ?", name) or ""
        return self._facts[name]

    def set_fact(self, name: str, value: str) -> None:
        """An empty value removes it."""
        if value:
            self.database.write("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)
        else:
            self.database.write("DELETE FROM facts WHERE name = ?", name)
        self._facts.pop(name, None)

    def fingerprint(self, text: str) -> str:
        """Keyed, so that a fingerprint seen in a log cannot be checked against guesses."""
        keyed = self._keyed.copy()
        keyed.update(text.encode(errors="replace"))
        return keyed.digest()[:16].hex()
