"""The quick set, which `scripts/test` runs when no test is named. CI repeats it on Python 3.14 and nixpkgs' versions.

It is the tests that need no World, and those below, which cover the everyday paths.
"""

from fnmatch import fnmatch

CHOSEN = (
    "behaviour/test_cli.py::*",
    "behaviour/test_mcp.py::*",
    "behaviour/test_socket.py::*",
    "behaviour/test_replies.py::*",
    "conformance/*StandInClaude?",
    "conformance/*gets_mail_once_and_in_order?TerminalUnderRun?",
    "federation/test_mail.py::*waits_cross?direct?",
    "harnesses/test_folders.py::*",
    "hud/test_server.py::*",
    "install/test_commands.py::*",
    "plugin/test_protocol.py::*",
    "reliability/test_releases.py::*",
    "system/*",
    "test_docs.py::*",
)
SLOW = ("reliability/test_model.py::*", "reliability/test_crowds.py::*")  # though they need no World

LEFT_OUT = """\
This was the quick set. It left out most tests that start a daemon, and all with a real harness or a browser.
`scripts/test tests` runs all that this machine can. `.ci/run` runs every test, and adds lint, old versions and Nix."""


def is_quick(item):
    def is_in(patterns):
        return any(fnmatch(item.nodeid, f"tests/{pattern}") for pattern in patterns)

    return is_in(CHOSEN) or ("new_world" not in item.fixturenames and not is_in(SLOW))
