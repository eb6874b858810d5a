"""Puts one harness's pieces in place, or takes them away. A piece that cannot be placed does not stop the others."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pydantic import JsonValue

from xmsg.core.errors import Code, Refusal
from xmsg.install import formats, fragment, template
from xmsg.install.description import Description, Piece
from xmsg.install.errors import LeftAlone
from xmsg.install.files import TextFile, folder_lock
from xmsg.install.receipt import Placed, Receipt


class Outcome(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    REMOVED = "removed"
    UNCHANGED = "unchanged"
    KEPT = "kept"  # the user's own version of a file of xmsg's
    LEFT_ALONE = "left_alone"


@dataclass(frozen=True)
class Change:
    harness: str
    piece: str
    file: Path
    outcome: Outcome
    reason: str | None = None
    snippet: str | None = None  # what to add or remove by hand


class _TheirVersion(Exception):
    pass


class Installer:
    """For the folder that `env` points the harness to. `state` is where receipts are kept."""

    def __init__(self, harness: Description, env: Mapping[str, str], state: Path, dry_run: bool = False) -> None:
        self.harness = harness
        self._env = env
        self._dry_run = dry_run
        self.root = harness.root(env)
        self._receipt_path = Receipt.path(state, harness.name, self.root)
        self.receipt = Receipt.load(self._receipt_path)

    def path(self, piece: Piece) -> Path:
        return self.harness.root(self._env, piece) / piece.file

    def install(self, command: Path, reply_only: bool | None = None, skip: Collection[str] = ()) -> list[Change]:
        """Unless told, `reply_only` stays as it was, so that a repair never widens what an agent may do."""
        if reply_only is not None:
            self.receipt.reply_only = reply_only
        wanted = {name: piece for name, piece in self.harness.pieces.items() if name not in skip}
        self.receipt.skipped = [name for name in self.harness.pieces if name in skip]
        changes = [self._remove(name) for name in list(self.receipt.pieces) if name not in wanted]
        # A file that has become read-only belongs to whatever now provides the skipped piece.
        changes = [change for change in changes if change.piece not in skip or not change.snippet]
        self.receipt.pieces = {name: placed for name, placed in self.receipt.pieces.items() if name not in skip}
        changes += [self._add(name, piece, command) for name, piece in wanted.items()]
        self._finish()
        return changes

    def uninstall(self) -> list[Change]:
        names = [name for name in self.harness.pieces | self.receipt.pieces if name not in self.receipt.skipped]
        changes = [self._remove(name) for name in names]
        self.receipt.skipped, self.receipt.reply_only = [], False
        self._finish()
        return changes

    def vacate(self, names: Collection[str]) -> None:
        """Delete the files of these pieces, if xmsg made them and they hold nothing else. Edits none."""
        placed = {name: one for name, one in self.receipt.pieces.items() if name in names}
        for path in {one.file for one in placed.values() if not one.file.is_symlink()}:
            with suppress(LeftAlone, OSError, _TheirVersion):
                text = TextFile(path).text
                for name, one in placed.items():
                    text = self._without(name, one, text) if one.file == path else text
                if text is None:
                    path.unlink()

    def _add(self, name: str, piece: Piece, command: Path) -> Change:
        path = self.path(piece)
        # A harness gets copies of the package's files: an upgrade may move the package, and Nix then deletes it.
        content = template.fill(piece.template, command, self.root / "xmsg", self.receipt.reply_only)
        placed = self.receipt.pieces.get(name)
        earlier = [piece.template, *([placed.content] if placed else [])]

        def edit(text: str | None) -> str | None:
            if isinstance(content, str):
                _check_ours(text, earlier)
                self.receipt.pieces[name] = Placed(file=path, content=content)
                return content
            document = formats.parse(path, text or "")
            result = fragment.add(document, content, earlier)
            if placed:
                theirs = placed.theirs
            else:  # a complete copy is xmsg's, whose receipt is lost or on another machine
                theirs = None if template.fits(document, piece.template) else fragment.overlap(document or {}, content)
            new = text if result == document else formats.rewrite(path, text or "", result)
            self.receipt.pieces[name] = Placed(file=path, content=content, theirs=theirs)
            return new

        return self._apply(name, path, edit, Outcome.UPDATED if placed else Outcome.ADDED, content)

    def _remove(self, name: str) -> Change:
        piece, placed = self.harness.pieces.get(name), self.receipt.pieces.get(name)
        if placed is None:
            assert piece is not None
            placed = Placed(file=self.path(piece), content=piece.template)

        def edit(text: str | None) -> str | None:
            self.receipt.pieces.pop(name, None)
            return self._without(name, placed, text)

        return self._apply(name, placed.file, edit, Outcome.REMOVED, placed.content)

    def _without(self, name: str, placed: Placed, text: str | None) -> str | None:
        piece = self.harness.pieces.get(name)
        path, copies = placed.file, [placed.content, *([piece.template] if piece else [])]
        if isinstance(placed.content, str):
            _check_ours(text, copies)
            return None
        document = formats.parse(path, text or "")
        theirs = placed.theirs
        if theirs is None and fragment.OWN_KEY in str(placed.content) and template.fits(document, placed.content):
            theirs = {}  # a complete copy that names xmsg is its own, scalars and all
        result = fragment.remove(document, copies, theirs)
        if result == document:
            return text
        new = formats.rewrite(path, text or "", result)
        is_bare = new.strip() in ("", "{}", "[]")  # not even a comment
        return None if is_bare and path.resolve() in self.receipt.created else new

    def _apply(
        self, name: str, path: Path, edit: Callable[[str | None], str | None], done: Outcome, content: JsonValue
    ) -> Change:
        """`edit` maps the file's text to its new text, where None is no file, and brings the receipt up to date."""
        before = self.receipt.model_copy(deep=True)
        try:
            with ExitStack() as stack:
                piece = self.harness.pieces.get(name)
                if piece and piece.lock and path.exists() and not self._dry_run:
                    stack.enter_context(folder_lock(path.with_name(piece.lock)))
                file = TextFile(path)
                if (text := edit(file.text)) == file.text:
                    return Change(self.harness.name, name, path, Outcome.UNCHANGED)
                file.check_writable()
                self._write(file, text)
                return Change(self.harness.name, name, path, done)
        except _TheirVersion:
            return Change(self.harness.name, name, path, Outcome.KEPT, "it is not xmsg's text, or you have edited it")
        except (LeftAlone, OSError) as error:
            self.receipt = before
            reason = f"{error.strerror}: {error.filename or path}" if isinstance(error, OSError) else str(error)
            snippet = content if isinstance(content, str) else formats.dump(path, content)
            return Change(self.harness.name, name, path, Outcome.LEFT_ALONE, reason, snippet)

    def _write(self, file: TextFile, text: str | None) -> None:
        if self._dry_run:
            return
        if text is None:
            file.target.unlink()
            return
        self.receipt.created += [path for path in file.missing_paths() if path not in self.receipt.created]
        self.receipt.save(self._receipt_path)  # first, so that a crash leaves nothing unaccounted for
        file.write(text)

    def _finish(self) -> None:
        if self._dry_run:
            return
        for path in sorted(self.receipt.created, reverse=True):
            with suppress(OSError):
                path.rmdir()  # only if it is an empty folder
        self.receipt.created = [path for path in self.receipt.created if self.receipt.pieces and path.exists()]
        try:
            self.receipt.save(self._receipt_path)
        except OSError as error:
            remedy = "Make that folder writable, or choose another with XMSG_STATE_DIR."
            raise Refusal(Code.UNAVAILABLE, f"The receipt cannot be saved: {error}.", remedy) from error


def _check_ours(text: str | None, copies: list[JsonValue]) -> None:
    if text and not any(template.fits(text, copy) for copy in copies):
        raise _TheirVersion
