"""The process of a consultant's session: `keeper.py FOLDER DEADLINE` prints its pid and goes into the background.

It holds the caller's environment, so that no file has to. For each message that it is offered it runs a script, ends
that at the deadline, and writes down how it ended. None of this needs the daemon.

It runs as a script with no packages, and imports next to nothing, because each consultation waits for it to start.
"""

import os
import signal
import sys
import time

# When two are pending the lower number comes first, so an interrupt that came too late cannot hit the next turn.
INTERRUPT, LOOK_FOR_OFFER = signal.SIGUSR1, signal.SIGUSR2
CAUSES: dict[int, str] = {INTERRUPT: "cancelled", signal.SIGALRM: "deadline", signal.SIGTERM: "closed"}

_SIGNALS = {LOOK_FOR_OFFER, signal.SIGCHLD, *CAUSES}
_PATIENCE = 60.0  # seconds without an offer. A daemon that runs dismisses it far sooner
_GRACE = 3.0  # seconds for a harness to save its conversation and exit


def main(folder: str, deadline: float) -> None:
    signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a signal that has no handler
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # from here on they wait for `sigwait`, and none is missed
    if pid := os.fork():
        os.write(1, f"keeper={pid}\n".encode())
        os._exit(0)
    os.setsid()
    while _wait(_PATIENCE) not in (signal.SIGTERM, signal.SIGALRM):
        turn = _take_offer(folder)
        if turn and _run(folder, turn, deadline) == CAUSES[signal.SIGTERM]:
            return


def _wait(seconds: float) -> int:
    signal.setitimer(signal.ITIMER_REAL, seconds)
    return signal.sigwait(_SIGNALS)


def _take_offer(folder: str) -> str:
    """The daemon withdraws an offer by removing the same file, so only one of the two can succeed."""
    for name in os.listdir(folder):
        turn, _, stage = name.rpartition(".")
        if stage == "offered":
            try:
                os.rename(f"{folder}/{name}", f"{folder}/{turn}.taken")
            except FileNotFoundError:
                continue
            return turn
    return ""


def _run(folder: str, turn: str, deadline: float) -> str:
    """Returns what cut it short, if anything did."""
    began, cause, limit = time.monotonic(), "", deadline
    argv = ["sh", f"{folder}/scratch/{turn}.sh"]
    group = os.posix_spawn("/bin/sh", argv, os.environ, setpgroup=0, setsigmask=(), setsigdef=[signal.SIGPIPE])
    guard, lifeline = _guard(group)
    while not (exited := os.waitpid(group, os.WNOHANG))[0]:
        received = _wait(max(began + limit - time.monotonic(), 0.001))
        if received in CAUSES:
            _signal_group(group, signal.SIGKILL if cause else signal.SIGTERM)
            cause = CAUSES[received] if not cause or received == signal.SIGTERM else cause
            limit = time.monotonic() - began + _GRACE
    os.close(lifeline)  # which ends whatever the harness left running
    os.waitpid(guard, 0)
    with open(draft := f"{folder}/scratch/{turn}.end", "w") as end:
        end.write(f"{os.waitstatus_to_exitcode(exited[1])} {time.monotonic() - began:.3f} {cause}")
    os.rename(draft, f"{folder}/{turn}.end")
    return cause


def _guard(group: int) -> tuple[int, int]:
    """Have the group end when this process does, even by `kill -9`. Returns the guard's pid, and the pipe to it."""
    read_end, write_end = os.pipe()
    argv = ["sh", "-c", f"read _; kill -s KILL -- -{group} 2>/dev/null"]
    guard = os.posix_spawn("/bin/sh", argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, read_end, 0)])
    os.close(read_end)
    return guard, write_end


def _signal_group(group: int, number: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would slow the start)
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # it is empty, or on macOS holds only zombies
        pass


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
