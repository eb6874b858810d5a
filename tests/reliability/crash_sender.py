"""A sender for the crash run: `crash_sender NAME client|relay FOLDER TARGET…` sends until FOLDER/stop exists.

Its journal has a line before each send and one after, so the run knows what was accepted whenever this is killed.
"""

import json
import os
import random
import sys
import threading
import time
from pathlib import Path

from tests.rig import mcp_client
from xmsg.client.calls import Client
from xmsg.client.errors import Refused

READ_INBOX = "RUN:inbox"  # makes the receiver's model take its other mail in a tool's result


def text_of(sender, number):
    """Each tenth one is long enough to need several writes at every hop."""
    padding = "é" * (number % 10 == 0) * 4000
    return f"<{sender} {number} {padding}> {READ_INBOX * (number % 3 == 0)}"


def through_client(name):
    """A script can repeat a send whose outcome it never learnt, under the same key."""
    client = Client(name)
    return lambda to, number: client.send(to, text_of(name, number), fyi=True, key=f"key{number}")


def through_relay(name):
    """A harness cannot, so its last send may or may not have been accepted."""
    relay = mcp_client.McpClient(["xmsg", "mcp", "--name", name])
    # A dying process may close its output before its input, and so take a request that is never answered.
    threading.Thread(target=lambda: (relay.process.wait(), os._exit(1)), daemon=True).start()
    relay.initialize()
    return lambda to, number: relay.call("send", to=to, text=text_of(name, number), fyi=True)


def main(name, way, folder, *targets):
    with Path(folder, f"{name}.journal").open("a+b", buffering=0) as journal:
        journal.seek(0)
        last = json.loads([b'{"number": 0, "refused": ""}', *journal.readall().splitlines()][-1])
        send = {"client": through_client, "relay": through_relay}[way](name)
        while (is_repeat := way == "client" and last.keys() == {"number", "to"}) or not Path(folder, "stop").exists():
            if not is_repeat:
                last = {"number": last["number"] + 1, "to": random.choice(targets)}
                journal.write(json.dumps(last).encode() + b"\n")
            try:
                last |= {"message_id": send(last["to"], last["number"])["messages"][0]["message_id"]}
            except (Refused, mcp_client.Refused) as refusal:
                if refusal.code == "unavailable":
                    return  # no daemon: the outcome is as unknown as after a kill
                last |= {"refused": refusal.code}
                time.sleep(0.02)
            journal.write(json.dumps(last).encode() + b"\n")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (KeyError, BrokenPipeError):  # its relay was killed
        sys.exit(1)
