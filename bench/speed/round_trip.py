"""A question and its answer between two real Claude Code sessions, by xmsg, by Claude Code itself and by hcom.

Each system has a machine to itself, with its default settings, and the scripted model uses it as that system's own
instructions say. The model answers at once, so the time is all the harness's and the system's. Requests and characters
count from the asker's tool call until both sessions are idle again. The characters round a message are those that
reach the model with it, less its text: the system's own, and apart from those what Claude Code wraps round them.
"""

import json
import re
import shlex
import statistics
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from bench.speed.kit import TEXT, Row, medians
from tests.rig import claude
from tests.rig.model import call, say
from tests.rig.session import TerminalSession
from tests.rig.world import PATIENCE, World

ROUNDS = 15
REST = 0.3  # seconds before and after an exchange, in which drawing, hooks and writes finish
NOTE_SHOWS_WITHIN = 3  # seconds, if it starts a turn


class Cost(NamedTuple):
    """Of one exchange. All but the first are characters."""

    requests: int
    characters: int
    round_question: int
    question_wrapper: int
    round_answer: int
    answer_wrapper: int


class Agent(TerminalSession):
    """Claude Code, under whatever wrapper."""

    id = ""

    def prompt(self, *steps):
        """Type a prompt whose turn takes these steps. Returns its first request."""
        self.type(f"{(script := self.world.script(*steps))}.")
        first = self.wait(lambda: self.world.model.requests(f"{script}."))[0]
        self.id = first.session_id
        self.wait(lambda: len([one for one in self.requests() if one.time > first.time]) >= len(steps))
        self.wait_idle()
        return first

    def entry(self):
        for file in self.world.home.glob(".claude/sessions/*.json"):
            with suppress(ValueError):
                if (entry := json.loads(file.read_text()))["sessionId"] == self.id:
                    return entry
        return {}

    def wait_idle(self):
        self.wait(lambda: self.entry().get("status") == "idle", what="status idle")


class Native:
    """Nothing is installed. The model must first load SendMessage, and answers to the message's `from`."""

    launcher = ()
    first_steps = (call("ToolSearch", {"query": "select:SendMessage"}),)
    own_words = r"(?!)"  # matches what the system itself gives the model, with the text. Here all is the wrapper

    def __init__(self, world):
        self.world = world
        self.install()
        self.asker, self.answerer = self.start(), self.start()
        self.wait_until_listed()
        time.sleep(2)  # a first prompt waits for no MCP server or plugin
        self.first_request = self.asker.prompt(*self.first_steps)
        self.answerer.prompt(*self.first_steps)
        self.standing = size(self.asker.requests()[-1])

    def install(self):
        claude.prepare(self.world)

    def listed(self):
        return list(self.world.home.glob(".claude/sessions/*.json"))

    def wait_until_listed(self):
        return self.asker.wait(lambda: len(both := self.listed()) == 2 and both, what="both sessions to be listed")

    def start(self):
        agent = Agent(self.world, [*self.launcher, "claude", "--permission-mode", "manual"], self.world.work, None)
        agent.wait(lambda: "for shortcuts" in agent.screen(), what="its prompt")
        return agent

    def ask(self, text):
        return call("SendMessage", {"to": self.answerer.entry()["name"], "message": text})

    def answer(self, received, text):
        return call("SendMessage", {"to": re.search(r'from="([^"]+)"', received)[1], "message": text})

    def tell(self, text):
        return self.ask(text)

    def added(self, received, text):
        """The characters round `text` that are the system's own, and those that are Claude Code's."""
        own = "".join(re.findall(self.own_words, received)) or text
        assert text in own, received
        return len(own) - len(text), len(received) - len(own)


class Xmsg(Native):
    """After `xmsg install claude` alone. The skill's description says that asking and answering do not need it."""

    first_steps = ()
    own_words = r'(?s:\[xmsg\] .*?(?=\n</cross-session-message>))|\{.*"replies".*\}'

    def __init__(self, world):
        super().__init__(world)
        assert "mcp__xmsg__send" in compact(self.first_request.body["tools"]), "the tools would not be counted"

    def install(self):
        super().install()
        self.world.run("xmsg", "install", "claude")

    def listed(self):
        recipients = json.loads(self.world.run("xmsg", "list", "--json"))["recipients"]
        return [one for one in recipients if one["kind"] == "session"]

    def ask(self, text, **options):
        return call("mcp__xmsg__send", {"to": self.answerer.entry()["name"], "text": text, **options})

    def answer(self, received, text):
        return say(text)  # as the frame asks

    def tell(self, text):
        return self.ask(text, quiet=True)


class Hcom(Native):
    """`hcom claude` brings its hooks, its wrapper and its primer, which gives these commands."""

    launcher = ("hcom",)
    own_words = r"(?s)<hcom>.*</hcom>"
    first_steps = ()

    def __init__(self, world):
        super().__init__(world)
        self.names = {one["session_id"]: one["name"] for one in self.wait_until_listed()}

    def listed(self):
        return [one for one in json.loads(self.world.run("hcom", "list", "--json")) if one["status"] == "listening"]

    def ask(self, text):
        return self.send(self.asker, self.answerer, "--intent request", text)

    def answer(self, received, text):
        number = re.search(r"request #(\d+)", received)[1]
        return self.send(self.answerer, self.asker, f"--intent ack --reply-to {number}", text)

    def tell(self, text):
        return self.send(self.asker, self.answerer, "--intent inform", text)

    def send(self, sender, to, flags, text):
        command = f"hcom send @{self.names[to.id]} {flags} --name {self.names[sender.id]} -- {shlex.quote(text)}"
        return call("Bash", {"command": command})


def round_trip():
    with ExitStack() as stack:
        xmsg, native, hcom = (system(stack.enter_context(machine())) for system in (Xmsg, Native, Hcom))
        ways = {
            "xmsg, waiting in the call": (xmsg, partial(xmsg.ask, wait=60)),
            "xmsg, ending the turn": (xmsg, xmsg.ask),
            "Claude Code's SendMessage": (native, native.ask),
            "hcom": (hcom, hcom.ask),
        }
        costs = {name: [] for name in ways}
        times = medians([partial(exchange, *way, costs[name]) for name, way in ways.items()], ROUNDS)
        notes = {"xmsg": note(xmsg), "Claude Code's SendMessage": note(native), "hcom": note(hcom)}
    bare = size(native.first_request)
    for (name, (system, _)), seconds in zip(ways.items(), times, strict=True):
        cost = Cost(*map(statistics.median_low, zip(*costs[name], strict=True)))
        once = system.standing - bare
        yield Row(f"Question to answer: {name}", f"{cost.characters:,} characters in all", seconds, " s")
        is_ours, waits = system is xmsg, name.endswith("in the call")
        yield Row(f"Model requests: {name}", "for both", cost.requests, "", 2 if waits else None)
        for what, own, wrapper, target in (
            ("question", cost.round_question, cost.question_wrapper, 180 if is_ours else None),
            ("answer", cost.round_answer, cost.answer_wrapper, 200 if waits else None),
        ):
            yield Row(f"Own characters round the {what}: {name}", f"Claude Code adds {wrapper:,}", own, "", target)
        target = (hcom.standing - bare) / 1000 if is_ours else None
        yield Row(f"Characters that a conversation needs first: {name}", f"{once:,}", once / 1000, "k", target)
    for name, requests in notes.items():
        yield Row(f"Model requests for a note: {name}", "in each receiver", requests, "", 0 if name == "xmsg" else None)


@contextmanager
def machine():
    """Its databases are on disk, as in the other rows."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as disk, World() as world:
        world.env |= {"XMSG_STATE_DIR": f"{disk}/xmsg", "HCOM_DIR": f"{disk}/hcom"}
        yield world


def exchange(system, ask, costs):
    """Seconds from the asker's tool call to its first request with the answer. Notes requests and characters too."""
    world, agents = system.world, (system.asker, system.answerer)
    answer, answered, moments = f"{uuid.uuid4().hex} {TEXT}"[: len(TEXT)], threading.Event(), []
    round_question, round_answer = [], []

    def respond(request):
        round_question.append(request.new_text)
        return system.answer(request.new_text, answer)

    text = f"{world.script(respond)} {TEXT}"[: len(TEXT)]
    question = ask(text)

    def begin(request):
        time.sleep(REST)
        moments.append((request, time.time()))
        return question

    def look(request):
        if holders := [item.text for item in request.items[-6:] if answer in item.text]:
            round_answer.append(request.new_text if answer in request.new_text else holders[-1])
            moments.append((request, request.time))
            answered.set()
        return say("ok")

    before = system.answerer.requests()[-1]
    system.asker.type(world.script(begin, look, look, look))
    assert answered.wait(PATIENCE), "\n\n".join(agent.screen() for agent in agents)
    (prompt, began), (_, ended) = moments[:2]
    time.sleep(REST)
    for agent in agents:
        agent.wait_idle()
    requests = [one for one in world.model.log if one.time > prompt.time and not one.is_side_query]
    last = [next(one for one in reversed(requests) if one.session_id == agent.id) for agent in agents]
    added = *system.added(round_question[0], text.strip()), *system.added(round_answer[0], answer.strip())
    costs.append(Cost(len(requests), sum(map(size, last)) - size(prompt) - size(before), *added))
    return ended - began


def note(system):
    """The model requests that a note costs its receiver. It must be there by that session's next prompt."""
    text, receiver = f"main has moved to {uuid.uuid4().hex}", system.answerer
    before = len(receiver.requests())
    system.asker.prompt(system.tell(text))
    time.sleep(NOTE_SHOWS_WITHIN)
    receiver.wait_idle()
    requests = len(receiver.requests()) - before
    assert any(text in item.text for item in receiver.prompt().items), "the note never arrived"
    return requests


def size(request):
    """The characters that the model reads: instructions, tools and conversation, without the API's own fields."""
    tools = (
        [tool["name"], tool.get("description"), compact(tool.get("input_schema"))] for tool in request.body["tools"]
    )
    return characters([request.body["system"], *tools, request.body["messages"]])


def characters(part):
    if isinstance(part, list):
        return sum(map(characters, part))
    if isinstance(part, dict) and part.get("type") == "tool_use":
        return len(part["name"] + compact(part["input"]))
    if isinstance(part, dict):
        return characters(part.get("text") or part.get("content"))
    return len(part or "")


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
