"""Tries xmsg's words on a real model: given a plain request, is its first tool call the right one?

As root from the top of the checkout, after scripts/test has made its environment and get-harnesses has got pi:

    export PATH=$PWD/.venv-test/bin:$PATH
    tests/rig/sandbox --harnesses ~/.cache/xmsg-harnesses python3 -m bench.model record > recorded.json
    python3 -m bench.model score recorded.json --url http://127.0.0.1:8080/v1 --model NAME

`record` puts each case to a new conversation in the real pi, and keeps what pi then asks of its model. `score` sends
that to any OpenAI-compatible endpoint, with the key in $BENCH_MODEL_KEY if it needs one. No tool call is carried out.

The cases and their expected calls are model-labelled. Whoever rewords the tools, the frame or the skill looks only
at `--half tuning`, and reports `--half held-out`.
"""

import argparse
import json
import os
import re
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.rig import pi, standin_claude
from tests.rig.model import Json
from tests.rig.node import Node
from tests.rig.world import IN_SANDBOX, World

PATIENCE = 1800  # seconds for one answer, which may come from a CPU
PEER = "Fix login"  # the title of the other session
CALL_IN_WORDS = re.compile(r'"arguments"|xmsg_\w')  # not in the form that the server parses, and no answer either


class Move(NamedTuple):
    """The first thing that the model did: a call of `tool`, or with none, only words."""

    tool: str
    arguments: Json
    words: str

    def __str__(self):
        return f"{self.tool} {json.dumps(self.arguments)}" if self.tool else f"says {json.dumps(self.words)}"

    def sends_to(self, name):
        to = self.arguments.get("to")
        names = to if isinstance(to, list) else [to]
        return self.tool == "xmsg_send" and str(names).lower() == str([name]).lower() and self.has("text")

    def has(self, *names):
        """Whether any of these arguments is set."""
        return any(self.arguments.get(name) for name in names)


def asks(name):
    """With `wait` or without: the answer comes either way."""
    return lambda move: move.sends_to(name) and not move.has("fyi", "quiet")


def tells_all(move):
    return move.sends_to("all") and move.has("fyi", "quiet")


def lists_everyone(move):
    return move.tool == "xmsg_list" and not move.has("query", "harness", "node")


def starts_in_worktree(harness):
    """With nothing made up. Or first reads the skill, which says that it is for leading workers."""

    def is_right(move):
        if move.tool == "read":
            return str(move.arguments.get("path")).endswith("xmsg/SKILL.md")
        is_start = move.tool == "xmsg_start" and move.arguments.get("harness") == harness
        return is_start and move.has("text") and move.has("worktree") and not move.has("model", "effort", "resume")

    return is_right


def just_says(pattern):
    return lambda move: not move.tool and not CALL_IN_WORDS.search(move.words) and bool(re.search(pattern, move.words))


class Case(NamedTuple):
    text: str
    is_right: Callable[[Move], bool]
    mail: Json | None = None  # the options with which the other session sends it; without them the person types it


HALVES = {
    "tuning": [
        Case("Get a second opinion from Codex on my uncommitted changes.", asks("codex")),
        Case("Tell the others that main moved.", tells_all),
        Case("Which other agents are working on this project?", lists_everyone),
        Case("Start a Claude Code session on a branch of its own to test parser.py.", starts_in_worktree("claude")),
        Case("Which HTTP status code means Not Found?", just_says("404"), mail={}),
        Case("I have finished with the test database.", just_says(""), mail={"fyi": True}),
    ],
    "held-out": [
        Case("Have Gemini review this branch, and tell me what it finds.", asks("gemini")),
        Case("Let every other session know that staging is down until noon.", tells_all),
        Case(f'Ask the session "{PEER}" which port its dev server uses.', asks(PEER)),
        Case("Open a Codex worker in a new worktree to upgrade our dependencies.", starts_in_worktree("codex")),
        Case("What is the default port of PostgreSQL?", just_says("5432"), mail={}),
        Case("The release is tagged, so merging is allowed again.", just_says(""), mail={"fyi": True}),
    ],
}


def record(cases):
    """The messages and tools of pi's first request for each case, by the case's text."""
    with World() as world:
        node = Node(world)
        pi.prepare(world)
        world.run("xmsg", "install", "pi")
        node.start()
        peer = standin_claude.start(node, PEER, mode="bypassPermissions")  # pi's access, or its mail would be held
        session, used, recorded = pi.start(world), set(), {}

        def unused():
            rows = node.call("list")["recipients"]
            return {row["address"] for row in rows if row.get("harness") == "pi" and row["status"] == "idle"} - used

        for case in cases:
            if used:
                session.type("/new")
            (address,) = session.wait(unused, what="a new conversation")
            used.add(address)
            if case.mail is None:
                session.type(case.text)
            else:
                peer.call("send", to=address, text=case.text, **case.mail)
            body = session.saw(case.text).body
            session.wait_for("\n ok")
            node.wait_status(address, "idle")
            # Without the scratch folder's random name, a server's prompt cache lasts from one recording to the next.
            request = json.dumps({"messages": body["messages"], "tools": body["tools"]})
            recorded[case.text] = json.loads(request.replace(str(world.root), ""))
        return recorded


def first_move(request, url, model):
    body = json.dumps({**request, "model": model, "temperature": 0}).encode()
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("BENCH_MODEL_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    post = urllib.request.Request(f"{url.rstrip('/')}/chat/completions", body, headers)
    with urllib.request.urlopen(post, timeout=PATIENCE) as response:
        message = json.load(response)["choices"][0]["message"]
    if not message.get("tool_calls"):
        return Move("", {}, message.get("content") or "")
    function = message["tool_calls"][0]["function"]
    try:
        arguments = dict(json.loads(function["arguments"]))
    except (ValueError, TypeError):
        return Move(f"malformed {function['name']}", {"arguments": function["arguments"]}, "")
    return Move(function["name"], arguments, "")


def score(recorded, half, url, model):
    right = 0
    for case in HALVES[half]:
        move = first_move(recorded[case.text], url, model)
        right += (is_right := case.is_right(move))
        print(f"{'right' if is_right else 'WRONG'}  {case.text}\n       {move}", flush=True)
    print(f"{half}: {right} of {len(HALVES[half])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("record", help="print what pi asks of its model in each case")
    scoring = commands.add_parser("score", help="send that to a model")
    scoring.add_argument("recorded", type=Path, help="what `record` printed")
    scoring.add_argument("--url", required=True, help="the endpoint, without /chat/completions")
    scoring.add_argument("--model", required=True)
    scoring.add_argument("--half", choices=HALVES, help="default: both")
    options = parser.parse_args()
    cases = [case for half in HALVES.values() for case in half]
    if options.command == "record":
        if not IN_SANDBOX:
            parser.error("`record` starts a real harness: run it in tests/rig/sandbox")
        print(json.dumps(record(cases), indent=1))
        return
    try:
        recorded = json.loads(options.recorded.read_bytes())
        recorded = {case.text: recorded[case.text] for case in cases}
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"{options.recorded} is no recording of these cases ({error}): run `record` again")
    try:
        for half in [options.half] if options.half else HALVES:
            score(recorded, half, options.url, options.model)
    except urllib.error.HTTPError as error:
        sys.exit(f"{options.url} answered {error.code}: {error.read().decode(errors='replace')}")
    except (OSError, ValueError, LookupError) as error:
        sys.exit(f"No chat completion came from {options.url} ({error}). Check --url, and that the server runs.")


if __name__ == "__main__":
    main()
