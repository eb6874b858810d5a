"""The checks that a message must pass before it is stored. Each raises a Refusal."""

from dataclasses import dataclass, field

from xmsg.bus.adapters import Adapters
from xmsg.bus.context import Context
from xmsg.core import envelope, escaping
from xmsg.core.addresses import USER, Address, Party
from xmsg.core.errors import Code, Refusal
from xmsg.core.messages import LONGEST_NOTE
from xmsg.core.pacing import Bucket, Pace

_FRAME_ROOM = 2000  # characters
_WORST_GROWTH = 6  # an escape, ours or a harness's, is at most this many times as long as the bytes it stands for


@dataclass(slots=True)
class Guards:
    _context: Context
    _adapters: Adapters
    _buckets: dict[Address, Bucket] = field(default_factory=dict)

    def check_switch(self) -> None:
        if not self._context.settings.enabled:
            remedy = "Only the person can switch it on, with `enabled = true` in xmsg's config.toml."
            raise Refusal(Code.DISABLED, "xmsg is switched off.", remedy)

    def check_running(self, sender: Party) -> None:
        if stopped_by := self._context.stopped_by:
            remedy = "Go back to your user's work without replying. Only they can run `xmsg resume`."
            detail = f"All agent traffic was stopped by {stopped_by}."
            raise Refusal(Code.STOPPED, detail, "Run `xmsg resume`." if sender == USER else remedy)

    def check_urgent(self) -> None:
        if not self._context.settings.allow_urgent:
            remedy = "Send it without `urgent`. Only the person can set `allow_urgent = true` in xmsg's config.toml."
            raise Refusal(Code.DISABLED, "Urgent mail is switched off.", remedy)

    def check_text(self, text: str) -> None:
        settings = self._context.settings
        if not text or text.isspace():
            raise Refusal(Code.BAD_REQUEST, "The text is empty.", "Write what the receiver should read.")
        if (size := len(text.encode())) > settings.max_text_bytes:
            raise _too_large(f"The text is {size} bytes, and the limit is {settings.max_text_bytes}.")
        if escaping.starts_with(text, (envelope.OPENER, *settings.reserved_tags)):
            detail = "The text starts with a tag that is reserved for xmsg's frames or for the person."
            raise Refusal(Code.RESERVED_TAG, detail, "Leave the tag out: xmsg adds the sender's name itself.")

    def check_recipient(self, sender: Party, recipient: Party, text: str, *, is_quiet: bool) -> None:
        if USER.address not in (sender.address, recipient.address):  # the person's own mail is held instead
            self.check_running(sender)
        self.check_room(recipient, text, is_quiet=is_quiet)

    def check_room(self, recipient: Party, text: str, *, is_quiet: bool) -> None:
        """Notes never fill a queue against other mail, since they may be waiting for just that."""
        if is_quiet and len(text) > LONGEST_NOTE:
            raise _too_large(f"The text is {len(text)} characters, and with `quiet` the limit is {LONGEST_NOTE}.")
        if is_quiet and recipient.is_consultant:
            raise Refusal(Code.BAD_REQUEST, "A consultant runs only to answer.", "Put it in your next question.")
        limit, address = self._context.settings.max_queue, recipient.address
        if recipient.in_session and not address.node:
            self.check_harness(recipient.harness, text)
        if 0 < limit <= self._context.store.messages.count_open(address.queue, with_notes=is_quiet):
            detail = f"{self._context.show(address)} already has {limit} messages waiting."
            raise Refusal(Code.QUEUE_FULL, detail, "Wait until it has read some, or cancel some with `xmsg cancel`.")

    def check_harness(self, name: str, text: str) -> None:
        settings, harness = self._context.settings, self._adapters.harness(name)
        if not settings.receives(name):
            remedy = f"Only the person can allow it, with `receive.{name} = true` in xmsg's config.toml."
            raise Refusal(Code.DISABLED, f"{harness.label} sessions take no messages here.", remedy)
        if len(text.encode()) * _WORST_GROWTH > min(harness.max_chars, harness.max_bytes) - _FRAME_ROOM:
            body = envelope.disarm(text, harness, settings.reserved_tags)
            if limit := harness.excess(body, _FRAME_ROOM):
                raise _too_large(f"{harness.label} takes at most {limit} in one message, counted as it encodes them.")

    def spend(self, sender: Party) -> None:
        """Count one send against the sender's rate."""
        if not (limit := self._context.settings.sends_per_minute):
            return
        pace, now, address = Pace(limit, limit / 60), self._context.clock.steady(), sender.address
        if address not in self._buckets or self._buckets[address].pace != pace:
            self._buckets[address] = Bucket(pace, now)
        if delay := self._buckets[address].delay(now):
            remedy = f"Wait {delay:.1f} s, and send fewer, fuller messages."
            raise Refusal(Code.RATE_LIMITED, f"You have sent more than {limit} messages in a minute.", remedy)
        self._buckets[address].spend()

    def forget_idle_senders(self) -> None:
        now = self._context.clock.steady()
        self._buckets = {sender: bucket for sender, bucket in self._buckets.items() if not bucket.is_full(now)}


def _too_large(detail: str) -> Refusal:
    return Refusal(Code.TOO_LARGE, detail, "Put the text in a file, and send its path.")
