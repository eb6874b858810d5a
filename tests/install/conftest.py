from pathlib import Path

import pytest

from xmsg.install import Installer, descriptions


class Home:
    """A scratch home, and the installer pointed at it."""

    command = Path("/opt/tools/bin/xmsg")

    def __init__(self, root):
        self.path, self.state = root / "home", root / "state"
        self.path.mkdir()
        self.env = {"HOME": str(self.path), "PATH": ""}

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, content):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def installer(self, harness, dry_run=False):
        return Installer(descriptions()[harness], self.env, self.state, dry_run)

    def install(self, harness, command=command, dry_run=False, **options):
        """Each piece's change, by name."""
        return {change.piece: change for change in self.installer(harness, dry_run).install(Path(command), **options)}

    def uninstall(self, harness, dry_run=False):
        return {change.piece: change for change in self.installer(harness, dry_run).uninstall()}

    def snapshot(self):
        return {str(path.relative_to(self.path)): path.is_file() and path.read_bytes() for path in self.path.rglob("*")}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)
