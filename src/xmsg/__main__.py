"""The `xmsg` command. The forms that harnesses run skip the argument parser, which costs eight starts of Python."""

import sys


def main() -> None:
    match sys.argv[1:]:
        case ["register", harness, "--hook", *event] if len(event) <= 1 and event != ["--help"]:
            _run_hook(harness, "".join(event))
        case ["mcp"]:
            _run_relay()
        case ["mcp", "--reply-only"]:
            _run_relay(reply_only=True)
        case ["mcp", "--name", name]:
            _run_relay(name)
        case ["peer", "pipe"]:  # it stays as long as its link, so it should be small
            from xmsg.client import pipe

            pipe.run()
        case arguments:
            from xmsg.cli import entry

            entry.run(arguments)


def _run_relay(name: str = "", reply_only: bool = False) -> None:
    from xmsg.client import relay

    try:
        relay.run(name, reply_only)
    except KeyboardInterrupt:  # how Claude Code ends its servers
        sys.exit(0)


def _run_hook(harness: str, event: str) -> None:
    from xmsg.client import hook

    def without_daemon(payload: bytes) -> bytes:
        """A harness's folder may have an `offline` module for the hooks that matter even then."""
        from importlib import import_module

        output: bytes = import_module(f"xmsg.harnesses.{harness}.offline").answer(payload)
        return output

    hook.run(harness, event, without_daemon)


if __name__ == "__main__":
    main()
