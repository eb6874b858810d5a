"""Starting `agy` in tmux.

It has no conversation, and hands over no token, until it has run a turn. So it starts with a prompt of xmsg's own,
and the task follows as ordinary mail.
"""

from xmsg.bus.ports import Launch
from xmsg.core.envelope import OPENER
from xmsg.core.errors import Code, Refusal
from xmsg.harnesses.antigravity.conversations import Conversation, Conversations
from xmsg.harnesses.antigravity.hooks import register_command
from xmsg.system import processes
from xmsg.system.launch import Blocked, Launcher

_DIALOGS = {r"(?i)do you trust": "whether to trust the folder", r"(?i)select login|sign in with": "you to log in"}


async def start(launch: Launch, known: Conversations) -> tuple[Conversation, str]:
    """The new conversation, and the command that opens it. Raises Refusal."""
    launcher = Launcher(launch.cwd, launch.path)
    if not launcher.has_tmux:
        remedy = "Install tmux, or open the session yourself and send to it."
        raise Refusal(Code.UNAVAILABLE, "Antigravity has no background mode, and there is no tmux.", remedy)
    prompt = (
        f"{OPENER} · xmsg started this session, and its task follows as a message.] "
        f"Run `{register_command()}` once in your shell, then end your turn."
    )
    pane = await launcher.in_tmux("antigravity", [*(launch.command or ["agy"]), "--prompt-interactive", prompt])

    async def opened() -> Conversation | None:
        known.scan()
        return next((one for one in known.values() if pane.process in processes.ancestry(one.process.pid)), None)

    if not isinstance(found := await pane.wait(opened, _DIALOGS), Blocked):
        return found, pane.attach
    await pane.close()  # with no conversation there is no address for the task to wait at
    raise Refusal(
        Code.UNAVAILABLE,
        f"Antigravity opened no conversation: {found.reason.partition(';')[0]}. Nothing was sent.",
        f"Ask your user to run `agy` in {launch.cwd} once and answer it, then start again.",
    )
