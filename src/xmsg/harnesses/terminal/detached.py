"""Types one message into a tmux pane or by TIOCSTI, in a process that finishes even if the daemon does not."""

import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

from xmsg.harnesses.terminal import typist
from xmsg.harnesses.terminal.programs import GONE
from xmsg.harnesses.terminal.registrations import Registration
from xmsg.harnesses.terminal.typist import Order, Ticket


def request(registration: Registration, ticket: Ticket, order: Order) -> bytes:
    """What `main` reads from stdin."""
    return json.dumps([registration.dumps(), str(ticket.file), ticket.message_id, order._asdict()]).encode()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd stops every process of the daemon's unit
    with suppress(ValueError, *GONE):  # the order was cut short, or the agent has gone: the ticket stays unused
        registration, file, message_id, order = json.load(sys.stdin)
        typist.deliver(Registration.loads(registration).keyboard(), Ticket(Path(file), message_id), Order.of(order))


if __name__ == "__main__":
    main()
