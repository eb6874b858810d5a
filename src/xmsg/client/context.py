"""What a client tells the daemon of its surroundings, so that the daemon never reads another process's environment."""

import os

# How harnesses name the session to the commands they run. None of these is a secret.
_SESSION_VARIABLES = ("_SESSION_ID", "_THREAD_ID", "_CONVERSATION_ID", "_MESSAGING_SOCKET")


def surroundings() -> dict[str, object]:
    """A frame's `context`."""
    env = {name: value for name, value in os.environ.items() if name == "PATH" or name.endswith(_SESSION_VARIABLES)}
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = ""
    return {"env": env, "cwd": cwd.encode(errors="replace").decode()}
