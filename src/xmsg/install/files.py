"""Reading and replacing files that belong to someone else: their links, modes, marks and line ends all stay."""

import codecs
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xmsg.install.errors import LeftAlone

_BOM = "\ufeff"
STALE_LOCK_SECONDS = 10  # Claude Code's rule: a live holder touches its lock more often than this


class TextFile:
    """A file as it was when opened. `text` has no byte-order mark and plain line ends, and is None if there is none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.target = Path(os.path.realpath(path))
        raw = self._read()
        self._bom = _BOM if raw and raw.startswith(_BOM) else ""
        self._newline = "\r\n" if raw and 0 < raw.count("\n") == raw.count("\r\n") else "\n"
        self.text = raw and raw.removeprefix(_BOM).replace(self._newline, "\n")

    def missing_paths(self) -> list[Path]:
        """What a write would create."""
        return [path for path in (self.target, *self.target.parents) if not path.exists()]

    def check_writable(self) -> None:
        """A rename could replace a read-only file, and root can write any, so the mode bits are heeded as well."""
        folder = next(parent for parent in self.target.parents if parent.exists())
        if self.text is None and self.path.is_symlink() and folder != self.target.parent:
            raise LeftAlone(f"it is a link to {self.target}, whose folder is missing")
        for path in (folder,) if self.text is None else (self.target, folder):
            if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
                raise LeftAlone("it is read-only" if path == self.path else f"{path} is read-only")

    def write(self, text: str) -> None:
        replace(self.target, (self._bom + text.replace("\n", self._newline)).encode())

    def _read(self) -> str | None:
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise LeftAlone("it is not a regular file")
            data = self.path.read_bytes()
        except FileNotFoundError:
            return None
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise LeftAlone("it is UTF-16, and should be saved as UTF-8")
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise LeftAlone(f"it is not UTF-8 (byte {error.start})") from None


def replace(target: Path, data: bytes) -> None:
    """Atomically, keeping the owner and mode. A new file is private, as harnesses keep keys in theirs."""
    target.parent.mkdir(parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(handle, "wb") as file:
            with suppress(FileNotFoundError):
                old = target.stat()
                with suppress(PermissionError):
                    os.fchown(handle, old.st_uid, old.st_gid)
                os.fchmod(handle, stat.S_IMODE(old.st_mode))
            file.write(data)
            file.flush()
            os.fsync(handle)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)


@contextmanager
def folder_lock(lock: Path) -> Iterator[None]:
    """Hold a lock that is taken by making a folder."""
    deadline = time.monotonic() + 1.5 * STALE_LOCK_SECONDS
    while True:
        try:
            lock.mkdir()
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise LeftAlone(f"another program holds {lock}") from None
            with suppress(FileNotFoundError):
                if time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS:
                    lock.rmdir()
            time.sleep(0.05)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()
