"""Whether an agent may consult a harness without asking the person: it sends the code to that harness's provider."""

from pathlib import Path

from xmsg import paths
from xmsg.client import shipped
from xmsg.harnesses.consult import briefing
from xmsg.harnesses.consult.description import Description
from xmsg.system.git import checkout


def is_wired(harness: str, home: Path) -> bool:
    """`xmsg install` leaves a receipt. Home Manager leaves none, but places the same files."""
    if any(Path(paths.state_dir()).glob(f"installed/{harness}-*.json")):
        return True
    pieces = shipped.table(harness)["pieces"].values()
    return any((home / piece["file"]).exists() for piece in pieces if "source" in piece)


def is_known_in(description: Description, home: Path, cwd: Path) -> bool:
    """By the harness's own files. Trust in a folder above the project says nothing of this project."""
    repository, _, worktree = checkout(str(cwd))
    return description.knows(home, [Path(repository), *briefing.folders(cwd, Path(worktree or cwd))])
