"""Typing into a real readline prompt, on each keyboard. tests/conformance has the promises that all harnesses share."""

import os
import re
import socket
from contextlib import suppress

import psutil
import pytest

from tests.rig.node import message_id, only
from tests.rig.terminal import InTmux, OnPlainTerminal, UnderRun
from tests.rig.world import contents, wait
from xmsg.harnesses.terminal.registrations import Registration

RUN = pytest.param(UnderRun, id="run")
TMUX = pytest.param(InTmux, id="tmux", marks=pytest.mark.needs("tmux"))
TIOCSTI = pytest.param(
    OnPlainTerminal, id="tiocsti", marks=[pytest.mark.root, pytest.mark.settings(terminal={"tiocsti": True})]
)

LONG = "".join(f"{number:04}\tGrüße 🙂 {'x' * (number % 7 * 60)}\n\n" for number in range(170))[:31_997] + "END"
ECHO = r"os.write(1, data.replace(b'\x7f\x7f', b'\b\b  \b\b'))"  # enough of an editor to erase the probe


def tickets(node):
    return [data for path, data in contents(node.state / "terminal").items() if path.suffix == ".ticket"]


def stays_queued(node, agent, text):
    sent = message_id(node.call("send", to=agent.id, text=text, wait=3, from_="script"))
    assert node.show(sent)["state"] == "queued"
    return sent


@pytest.mark.parametrize("keyboard", [RUN, TMUX, TIOCSTI])
def test_32000_characters_are_one_prompt(node, keyboard):
    agent = keyboard(node)
    sent = node.send(agent.id, LONG)

    assert node.wait_state(sent)["confirmed"] is False
    first, _, rest = agent.got("END").partition("\n")
    text, _, last = rest.rpartition("\n")
    assert (len(text), text) == (32_000, LONG)
    assert sent in first
    assert f"xmsg reply {sent}" in last
    assert len(agent.inputs()) == 1
    assert tickets(node)
    assert not any(b"Gr\xc3\xbc" in data for data in contents(node.state / "terminal").values())


def test_nothing_is_typed_over_a_draft(node):
    agent = UnderRun(node)
    agent.draft("half")
    node.wait_status(agent.id, "waiting", reason="draft")
    stays_queued(node, agent, "the mail")
    assert "xmsg" not in agent.terminal.screen()

    agent.terminal.press("\x7f" * 4)
    assert agent.got("the mail").startswith("[xmsg")


def test_keys_pressed_during_typing_come_after_the_message(node):
    agent = UnderRun(node)
    node.send(agent.id, LONG)
    agent.terminal.shows("0001")  # the rest has shown, and Enter is still to come
    agent.terminal.press("my own words\r")
    assert agent.got("my own words") == "my own words"
    assert agent.inputs()[0].endswith("]")


@pytest.mark.needs("tmux")
def test_nor_in_tmux_wherever_the_cursor_is(node):
    agent = InTmux(node)
    agent.draft("half")
    node.wait_status(agent.id, "waiting", reason="draft")
    stays_queued(node, agent, "the mail")
    assert "[xmsg" not in agent.terminal.screen()

    agent.terminal.press("\x01")  # to its start, where it looks like a hint
    node.wait_status(agent.id, "waiting", reason="did not take")
    agent.submit()
    agent.got("the mail")
    assert agent.inputs()[0] == "half"


@pytest.mark.parametrize("keyboard", [RUN, TMUX])
def test_a_question_is_left_to_the_person(node, keyboard):
    agent = keyboard(node)
    agent.type(agent.doing("""for _ in "12": print("answer:", repr(input("Run rm -rf build? [Yes]: ")))"""))
    node.wait_status(agent.id, "waiting", reason="asks its person")
    agent.terminal.press("not this time\r")  # and this does not make it the agent's own prompt
    agent.terminal.shows("answer:")
    stays_queued(node, agent, "the mail")
    assert "[xmsg" not in agent.terminal.screen()

    agent.terminal.press("no\r")
    agent.got("the mail")
    assert "answer: 'no'" in agent.terminal.screen()


def test_any_prompt_will_do_once_the_person_has_begun_a_turn_there(node):
    agent = UnderRun(node)
    agent.type(
        agent.doing("""for turn in range(1, 9): print("heard", input(f"Turn {turn}, you: ").count("the mail"))""")
    )
    node.wait_status(agent.id, "waiting", reason="empty prompt")
    agent.terminal.press("fix the login\r")
    node.send(agent.id, "the mail")
    agent.terminal.shows("heard 1")


@pytest.mark.parametrize("keyboard", [RUN, TMUX])
def test_a_question_that_comes_up_during_typing_gets_no_enter(node, keyboard):
    agent = keyboard(node)
    agent.type(
        agent.doing(f"""
            tty.setraw(0); os.write(1, b"\\x1b[?2004h> "); pasted = b""
            while not pasted.endswith(b"answer']\\x1b[201~"):
                pasted += (data := os.read(0, 9999)); {ECHO}
            os.write(1, b"\\r\\nUpdate now? [Yes]: ")
            print("it got", os.read(0, 99).removeprefix(b"\\x1b[201~") or os.read(0, 99), flush=True)
        """)
    )
    node.wait_state(node.send(agent.id, "the mail"), "failed")
    agent.terminal.press("n")
    agent.terminal.shows("it got b'n'")


@pytest.mark.parametrize("keyboard", [RUN, TMUX])
def test_a_dialog_gets_no_enter_and_the_message_follows_it(node, keyboard):
    agent, keys = keyboard(node), node.world.root / "keys"
    swallow = f"__import__('select').select([0], [], [], 0)[0] and open('{keys}', 'ab').write(os.read(0, 9999))"
    with agent.running(swallow, before="print('A dialog', end='\\r\\n> ', flush=True)", after="print(end='\\r\\n')"):
        node.send(agent.id, "the mail")
        node.wait_status(agent.id, "waiting", reason="dialog")
    assert keys.read_bytes().startswith(b"\x1b[200~")
    assert not {*b"\r\n"} & {*keys.read_bytes()}
    assert agent.got("the mail").count("[xmsg · from") == 1


@pytest.mark.needs("tmux")
def test_an_agent_that_takes_a_paste_for_keys_gets_no_line(node):
    agent, lines = InTmux(node), node.world.root / "lines"
    agent.type(
        agent.doing(f"""
            import re
            tty.setraw(0); line = b""
            while True:
                os.write(1, b"\\r\\x1b[K> " + line)
                for key in re.sub(rb"\\x1b.20.~", b"", os.read(0, 9999)):
                    if key in b"\\r\\n": open("{lines}", "ab", 0).write(line + b"|"); line = b""
                    else: line = line[:-1] if key == 127 else line + bytes([key])
        """)
    )
    node.send(agent.id, "one\ntwo")
    node.wait_status(agent.id, "waiting", reason="bracketed paste")
    agent.terminal.press("mine\r")
    assert wait(lambda: lines.exists() and lines.read_bytes()) == b"mine|"


SILENT_WORK = {  # each lasts until the test's server closes the connection
    "`python": "subprocess.run([sys.executable, '-c', 'import sys; sys.stdin.read()'], stdin=connect())",
    "a connection": "connect().recv(1)",
    "computing": "line = connect()\nwhile not select.select([line], [], [], 0)[0]: pass",
}


@pytest.mark.parametrize("is_the_persons_turn", [False, True])
@pytest.mark.parametrize("keyboard", [RUN, TMUX])
def test_an_agent_that_works_in_silence_at_its_empty_prompt_is_not_interrupted(node, keyboard, is_the_persons_turn):
    agent = keyboard(node)
    for sign, work in SILENT_WORK.items():
        is_online = sign == "a connection"
        if is_the_persons_turn and not is_online:
            continue  # only this sign depends on who began the turn
        address = ("127.0.0.1", 0) if is_online else str(node.world.root / node.world.unique("server"))
        with socket.socket(socket.AF_INET if is_online else socket.AF_UNIX) as server:
            server.bind(address)
            server.listen()
            deed = f"""
import select, socket
def connect():
    line = socket.socket({int(server.family)}); line.connect({server.getsockname()!r}); return line
modes = termios.tcgetattr(0); tty.setraw(0); os.write(1, b"\\x1b[?2004h> ")
{work}
termios.tcsetattr(0, termios.TCSANOW, modes); print()
"""
            if is_the_persons_turn:
                agent.type(agent.doing(deed))
            else:
                node.wait_state(node.send(agent.id, agent.doing(deed)))
            node.send(agent.id, mail := f"mail after {sign}")
            node.wait_status(agent.id, "waiting", reason=sign)
            assert mail not in agent.terminal.screen()
            server.accept()[0].close()
        agent.got(mail)


@pytest.mark.parametrize("keyboard", [RUN, TMUX, TIOCSTI])
def test_enter_waits_while_the_agent_works_on_the_paste_in_silence(node, keyboard):
    """Gemini CLI takes an Enter for a new line until it has finished with a paste."""
    agent = keyboard(node)
    agent.type(
        agent.doing(f"""
            import select
            tty.setraw(0); os.write(1, b"\\x1b[?2004h> "); pasted = b""
            while not pasted.endswith(b"answer']\\x1b[201~"):
                pasted += (data := os.read(0, 9999)); {ECHO}
            until = time.monotonic() + 1.5
            while time.monotonic() < until: pass
            early = select.select([0], [], [], 0)[0]
            print("it got", os.read(0, 9), "too early" if early else "in the end", flush=True); os.read(0, 1)
        """)
    )
    node.send(agent.id, "the mail")
    agent.terminal.shows("it got")
    assert r"it got b'\r' in the end" in agent.terminal.screen()


@pytest.mark.parametrize("keyboard", [RUN, TMUX, TIOCSTI])
def test_nothing_reaches_the_shell_after_the_agent_exits(node, keyboard):
    agent = keyboard(node, shell=True)
    agent.terminal.press("\x04")
    node.wait_status(agent.id, "parked")
    stays_queued(node, agent, "\ntouch ran\n")

    agent.terminal.shows("shell$", 2)
    agent.terminal.press("echo $((6 * 7))done\r")
    agent.terminal.shows("42done")
    assert "[xmsg" not in agent.terminal.screen()
    assert not (agent.cwd / "ran").exists()


@pytest.mark.parametrize("keyboard", [RUN, TMUX, TIOCSTI])
def test_the_shell_runs_and_keeps_nothing_if_the_agent_dies_in_mid_paste(node, keyboard):
    agent = keyboard(node, shell=True)
    read_a_little = f"data = os.read(0, 4); {ECHO}; left -= data.count(b'\\n'); left > 0 or os._exit(1)"
    agent.type(
        agent.doing(f"""
            tty.setraw(0); os.write(1, b"\\x1b[?2004h> "); left = 5
            while True: {read_a_little}
        """)
    )
    sent = node.send(agent.id, "touch ran\n" * 2000)
    node.wait_status(agent.id, "parked")
    node.wait_state(sent, "queued")

    agent.terminal.shows("shell$", 2)
    agent.terminal.press("echo $((6 * 7))done >own-command\r")
    wait(lambda: (agent.cwd / "own-command").exists() and (agent.cwd / "own-command").read_text())
    assert (agent.cwd / "own-command").read_text() == "42done\n"
    assert not (agent.cwd / "ran").exists()


@pytest.mark.needs("tmux")
def test_a_suspended_agent_is_not_typed_into(node):
    agent = InTmux(node, shell=True)
    agent.terminal.press("\x1a")
    node.wait_status(agent.id, "unreachable", reason="suspended")
    stays_queued(node, agent, "the mail")
    assert "[xmsg" not in agent.terminal.screen()

    agent.terminal.press("fg\r")
    assert agent.got("the mail").startswith("[xmsg")


@pytest.mark.needs("tmux")
def test_keys_for_a_pane_that_has_just_died_harm_nothing_and_are_not_kept(node, world):
    agent = InTmux(node)
    keyboard = Registration.loads(only(list(node.state.glob("terminal/*.json"))).read_text()).keyboard()
    world.tmux("new-session", "-d", "-s", "other", "cat")
    agent.kill()
    wait(lambda: "1" in world.tmux("list-panes", "-a", "-F", "#{pane_dead}"))
    keyboard.press(b"secret")

    world.tmux("kill-session", "-a", "-t", "other")
    with pytest.raises(OSError, match="tmux"):
        keyboard.press(b"secret")
    assert world.tmux("list-buffers", ";", "capture-pane", "-p", "-t", "other:").strip() == ""


@pytest.mark.parametrize("keyboard", [RUN, TMUX])
def test_it_is_typed_once_and_whole_if_the_daemon_is_killed_meanwhile(node, keyboard):
    agent = keyboard(node)
    sent = node.send(agent.id, LONG)
    # A starved test may look too late for `typing`.
    wait(lambda: any(re.search(b"typing|entered", ticket) for ticket in tickets(node)))
    node.kill()
    assert LONG in agent.got("END")
    agent.type("it works without the daemon")

    node.start()
    node.wait_state(sent)
    node.send(agent.id, "the last message")
    agent.got("the last message")
    assert len(agent.inputs()) == 3


@pytest.mark.needs("tmux")
def test_the_sender_is_told_if_typing_is_cut_off(node):
    agent = InTmux(node)
    sent = node.send(agent.id, "line\n" * 20_000)
    agent.terminal.shows(sent)
    for child in psutil.Process(node.process.pid).children():
        with suppress(psutil.NoSuchProcess):  # a look at the pane, which has ended by itself
            child.kill()
    assert "cut off" in node.wait_state(sent, "failed")["reason"]
    assert agent.inputs() == []


@pytest.mark.parametrize("keyboard", [RUN, TMUX])
def test_an_agent_that_reports_itself_busy_is_left_alone_also_after_a_restart(node, keyboard):
    agent = keyboard(node)
    report = "subprocess.run(['xmsg', 'register', 'terminal', '--status', '{}'], check=True); print('told', 'xmsg')"
    agent.type(agent.doing(report.format("busy")))
    agent.terminal.shows("told xmsg")
    node.restart()
    assert node.wait_status(agent.id, "busy")["title"] == agent.title
    stays_queued(node, agent, "the mail")

    agent.type(agent.doing(report.format("idle")))
    agent.got("the mail")


@pytest.mark.settings(send_as_me=True)
def test_send_as_me_is_typed_bare(node):
    asker, agent = UnderRun(node, "asker"), UnderRun(node, "")
    asker.type(asker.calling("send", to=agent.id, text="\n🙂\r\nsee @file"))
    assert agent.got("see") == "\n🙂\nsee @file "  # the space keeps Enter from completing a file name


def test_tiocsti_is_off_until_the_person_turns_it_on(node):
    agent = OnPlainTerminal(node)
    node.wait_status(agent.id, "unreachable", reason="terminal.tiocsti")
    assert "Nothing will be typed" in agent.terminal.screen()


@pytest.mark.settings(terminal={"tiocsti": True})
def test_tiocsti_says_so_if_the_kernel_forbids_it(cold_node):
    node = cold_node.start(prefix=("setpriv", "--bounding-set", "-sys_admin") if os.geteuid() == 0 else ())
    node.wait_status(OnPlainTerminal(node).id, "unreachable", reason="the kernel does not let")
