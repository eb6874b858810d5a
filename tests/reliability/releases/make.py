"""Makes this release's database fixture, once for each schema version. The files of a released version never change.

    tests/rig/sandbox python3 -m tests.reliability.releases.make

N.db has mail in every state, claims, subagents, chains and an outbox. N.json is what `xmsg log --text` made of it.
Each message's text says what it is there for.
"""

import json
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from tests.federation.net import Net, texts
from tests.rig import standin_claude
from tests.rig.model import say
from tests.rig.node import Node, message_id
from tests.rig.world import World, wait

FOLDER = Path(__file__).parent
RELEASED = sorted(int(file.stem) for file in FOLDER.glob("*.db"))  # the formats
SETTINGS = {"reply_ttl": "36500d", "keep_text": True}  # so that nothing in it ever expires
LEAD, REVIEWER, PARKED, HOLDER, SILENT = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "12345")
_NO_SUCH_PID = 2**22 + 1


def fill(node, desk):
    def start(title, conversation):
        return standin_claude.start(node, title, session_id=conversation)

    def script_sends(to, text, *states, **fields):
        node.wait_state(message := node.send(to, text, from_="script", **fields), *states)
        return message

    lead, reviewer = start("Fix login", LEAD), start("Review café", REVIEWER)
    parked, holder, silent = start("Parked", PARKED), start("Holder", HOLDER), start("Silent", SILENT)

    script_sends(REVIEWER, "delivered", "delivered", fyi=True)
    script_sends(REVIEWER, f"answered in its turn {node.world.script(say('fine'))}", "answered")
    reviewer.inbound("refuse")
    script_sends(REVIEWER, "failed", "failed")
    parked.stop()
    node.wait_status(PARKED, "parked")
    node.call("cancel", message_id=script_sends(PARKED, "cancelled", "queued"))
    expired = script_sends(PARKED, "expired", "queued")
    script_sends(PARKED, "queued first", "queued", idempotency_key="key")
    script_sends(PARKED, "queued second: Grüße\r\n😀", "queued")
    script_sends("user", "queued for the person", "queued")

    asked = message_id(lead.call("send", to=REVIEWER, text="answered by a reply"))
    reviewer.got("answered by a reply")
    node.wait_state(message_id(reviewer.call("reply", message_id=asked, text="the second pass")))
    lead.hook("SubagentStart", agent_id="a1", agent_type="helper")
    lead.hook("PostToolUse", tool_name="Agent", tool_input={"name": "scout"}, tool_response={"agentId": "a1"})
    script_sends(f"{LEAD}/scout", "queued for a subagent", "queued")
    reviewer.resume()
    node.wait_status(f"{REVIEWER}~2")
    script_sends(f"{REVIEWER}~2", "delivered to a fork", "delivered", fyi=True)

    desk.call("inbox", from_="box")
    desk.send(f"script@{node.name}", "from another node", from_="box")
    node.call("inbox", from_="reader")
    desk.send(f"reader@{node.name}", "delivered to a mailbox", from_="box")
    texts(node, "reader", 1)
    message = node.send("box@desk", "delivered to another node", from_="script")
    texts(desk, "box", 1)
    node.wait_state(message)
    desk.stop()
    script_sends("box@desk", "in the outbox", "queued")

    node.stop()
    with closing(sqlite3.connect(node.state / "xmsg.db")) as database, database:
        database.execute("UPDATE messages SET expires_at = 0 WHERE id = ?", [expired])
    node.start().wait_state(expired, "expired")
    holder.inbound("hold")
    script_sends(HOLDER, "held", "held")
    silent.inbound(then="swallow")
    script_sends(SILENT, "offered", "offered")


def main():
    with ExitStack() as stack:
        net = Net(lambda name, **settings: Node(stack.enter_context(World()), name, **settings), None)
        node, desk = net.node("here", **SETTINGS), net.node("desk", **SETTINGS)
        net.pair(node, desk, own=True)
        net.start(node, desk)
        fill(node, desk)
        # With no address on its card, a daemon that opens the fixture has nowhere to connect to.
        node.configure(federation={"peers": []})
        wait(lambda: not node.call("peer_list")["peers"], what="the settings to reload")
        node.call("peer_add", card=str(net.cards["desk"]._replace(addresses=())), own=True)
        log = node.call("log", limit=1000, text=True)
        node.stop()
        with closing(sqlite3.connect(node.state / "xmsg.db", isolation_level=None)) as database:
            ((version,),) = database.execute("PRAGMA user_version")
            for table, column in (("names", "cwd"), ("messages", "offer_mark")):
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, '/nonexistent')", [str(node.world.root)]
                )
            for table, column in (("instance_claims", "pid"), ("messages", "offer_pid")):
                database.execute(f"UPDATE {table} SET {column} = {column} + {_NO_SUCH_PID}")
            database.execute("VACUUM INTO ?", [str(FOLDER / f"{version}.db")])  # refuses to overwrite
        (FOLDER / f"{version}.json").write_text(json.dumps(log, indent=1) + "\n")


if __name__ == "__main__":
    main()
