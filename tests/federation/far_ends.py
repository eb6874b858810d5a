"""Real things for a command to lead through: an sshd on loopback, and a container's namespaces. Both need root."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from tests.federation.net import LOOPBACK, command_to, free_port
from tests.rig.node import Node
from tests.rig.world import PATIENCE, World, wait


def cut(node: Node) -> None:
    """Kill the commands that a node's daemon is running, each of which leads a process group."""
    for child in psutil.Process(node.process.pid).children():
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


class Sshd:
    """Logs root in to the World `far`, with no xmsg on the PATH. The client, in `near`, needs an agent for its key."""

    def __init__(self, near: World, far: World) -> None:
        self._near, self._far, self._port = near, far, free_port()
        self._key, host_key = near.root / "id_ed25519", far.root / "host_key"
        for key in (self._key, host_key):
            far.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(key))
        (far.home / ".local/bin").mkdir()
        (far.home / ".local/bin/xmsg").symlink_to(shutil.which("xmsg", path=far.env["PATH"]))  # where pipx puts it
        variables = " ".join(f"{name}={value}" for name, value in far.env.items() if name != "PATH")
        (far.root / "sshd_config").write_text(
            f"ListenAddress {LOOPBACK}:{self._port}\nHostKey {host_key}\nAuthorizedKeysFile {self._key}.pub\n"
            f"PidFile none\nStrictModes no\nPermitRootLogin yes\nPasswordAuthentication yes\nSetEnv {variables}\n"
        )
        (near.root / "known_hosts").write_text(f"desk {host_key.with_suffix('.pub').read_text()}")
        (near.root / "ssh_config").write_text(
            f"Host desk\nHostName {LOOPBACK}\nPort {self._port}\nHostKeyAlias desk\nIdentityFile none\n"
            f"UserKnownHostsFile {near.root}/known_hosts\nRequestTTY force\nRemoteCommand tmux attach\n"
        )
        self.command = f"ssh -F {near.root}/ssh_config desk"
        self.start()

    def start(self) -> None:
        """sshd takes a home folder from /etc/passwd, so it sees one in which root's is the World's."""
        root = self._far.root
        accounts = f"root:*:0:0::{self._far.home}:/bin/bash\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
        (root / "passwd").write_text(accounts)
        Path("/run/sshd").mkdir(0o755, exist_ok=True)
        script = f"mount -n --bind {root}/passwd /etc/passwd && exec {shutil.which('sshd')} -De -f {root}/sshd_config"
        self.log = root / self._far.unique("sshd.log")
        self._process = self._far.spawn("unshare", "--mount", "sh", "-c", script, log=self.log)
        wait(lambda: "Server listening" in self.log.read_text(), what=self.log.read_text)

    def stop(self) -> None:
        """Connections that are open stay."""
        self._process.terminate()
        self._process.wait(PATIENCE)

    def agent(self, socket: Path) -> dict[str, str]:
        """Start an agent that has the key, and return the variable that names it."""
        variables = {"SSH_AUTH_SOCK": str(socket)}
        self._near.spawn("ssh-agent", "-D", "-a", str(socket), log=self._near.root / "agent.log")
        wait(socket.exists)
        self._near.run("ssh-add", "-q", str(self._key), env=variables)
        return variables


class Container:
    """The World `inside`, in pid and mount namespaces of its own, from which `host` cannot be seen."""

    def __init__(self, host: World, inside: World) -> None:
        ready = inside.root / "ready"
        # The tmux server is started here, so that every harness which a driver opens is in the container.
        script = (
            f"mount -n -t tmpfs tmpfs {host.root} && tmux -f /dev/null start-server \\; set-option -g exit-empty off"
            f" && touch {ready} && sleep infinity & wait"
        )
        namespaces = "unshare", "--pid", "--mount", "--fork", "--mount-proc", "--kill-child"
        outer = inside.spawn(*namespaces, "bash", "-c", script)
        wait(ready.exists, what="the container to start")
        (init,) = psutil.Process(outer.pid).children()
        self.command = f"nsenter --target {init.pid} --pid --mount {command_to(inside)}"  # as `docker exec -i` does
        self._inside = inside

    def run(self, *argv: str) -> str:
        return self._inside.run(*shlex.split(self.command), *argv)
