"""Running git for a caller."""

from pathlib import Path

from xmsg.core.errors import Code, Refusal, quoted
from xmsg.system.launch import Launcher, Output

# git sets these for its hooks. They would point a command, or a worker, at the checkout of the hook that called xmsg.
OF_ONE_CHECKOUT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_TIMEOUT = 600.0  # seconds; a checkout may fetch large files


class Git:
    def __init__(self, launcher: Launcher, folder: Path) -> None:
        self.launcher, self.folder = launcher, folder

    def at(self, folder: Path | str) -> "Git":
        return Git(self.launcher, self.folder / folder)

    async def attempt(self, *args: str) -> Output:
        """Nobody can be asked for a password, and a file monitor would be left running."""
        env = {**dict.fromkeys(OF_ONE_CHECKOUT), "GIT_TERMINAL_PROMPT": "0"}
        argv = ["git", "-c", "core.fsmonitor=false", *args]
        return await self.launcher._replace(cwd=self.folder).run_tied(argv, env, _TIMEOUT)

    async def run(self, *args: str) -> str:
        """Its output. Raises Refusal if it fails."""
        output = await self.attempt(*args)
        if output.status:
            detail = f"git failed in {self.folder}: {last_words(output)}."
            raise Refusal(Code.CONFLICT, detail, "Mend what it names, and try again.")
        return output.text

    async def entries(self, *args: str) -> list[str]:
        """For a command that has been given `-z`."""
        return (await self.run(*args)).split("\0")[:-1]


def last_words(output: Output) -> str:
    return quoted(" ".join(output.text.split())[-300:], 300)
