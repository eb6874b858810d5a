"""What a client tells the daemon of its surroundings."""

import os

# How harnesses name the session to the commands they run, and how people name a harness's folder. None of these is a
# secret. They go by their endings because reading every install.toml would double the time that a relay takes to start.
_ENDINGS = ("_SESSION_ID", "_THREAD_ID", "_CONVERSATION_ID", "_MESSAGING_SOCKET", "_HOME", "_DIR")


def surroundings(*, may_start: bool = False) -> dict[str, object]:
    """A frame's `context`. Only a call that may start a session gives the whole environment, which holds keys."""
    env = {name: value for name, value in os.environ.items() if name == "PATH" or name.endswith(_ENDINGS)}
    env = {name: value for name, value in env.items() if (name + value).isprintable()}  # bytes that are no text
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = ""
    context: dict[str, object] = {"env": env, "cwd": cwd.encode(errors="replace").decode()}
    if may_start:
        context["environ"] = dict(os.environ)
    return context
