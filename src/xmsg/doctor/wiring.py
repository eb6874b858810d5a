"""Whether a harness is new enough and has its pieces, whichever xmsg they name and whoever put them there."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from xmsg.doctor.check import Check
from xmsg.install import Description, Installer, formats, template
from xmsg.install.errors import LeftAlone
from xmsg.install.files import TextFile

_TIMEOUT = 20  # seconds for a harness to tell its version


def examine(installer: Installer, is_wanted: bool) -> Iterator[Check]:
    name, skipped = installer.harness.name, installer.receipt.skipped
    pieces = {key: piece for key, piece in installer.harness.pieces.items() if key not in skipped}
    reinstall = f"`xmsg install {name}`" + (" with the same --skip, or `home-manager switch`" if skipped else "")
    missing: list[str] = []
    faults: list[Check] = []
    for key, piece in pieces.items():
        path = installer.path(piece)
        try:
            found = TextFile(path).text if piece.is_whole_file else _document(path)
        except (LeftAlone, OSError) as error:
            faults.append(Check(name, f"{path} cannot be read: {error}", f"Mend it, then run {reinstall}."))
            continue
        if not (found and (piece.is_whole_file or template.fits(found, piece.template))):
            missing.append(key)
        stale = (named for named in template.named_paths(found, piece.template) if not os.path.exists(named))
        faults += (Check(name, f"{path} names {named}, which is gone", f"Run {reinstall}.") for named in stale)

    if missing and len(missing) == len(installer.harness.pieces):
        fix = f"Run {reinstall}. To leave it out on purpose, set `receive.{name} = false`."
        yield Check(name, "xmsg is not installed in it", fix if is_wanted else None)
        return
    if missing:
        faults.append(Check(name, f"it lacks its {', '.join(missing)}", f"Run {reinstall}."))
    faults += (*_obstacles(installer), *_age(installer.harness))
    parts = [*pieces, *(f"{key} (provided elsewhere)" for key in skipped)]
    yield from dict.fromkeys(faults) or [Check(name, ", ".join(parts))]


def _age(harness: Description) -> Iterator[Check]:
    """A program that is not on PATH, or does not tell its version, gets the benefit of the doubt."""
    if not (needed := harness.min_version):
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        argv = [harness.programs[0], "--version"]
        said = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT, check=False)
        found = re.search(r"\d+(\.\d+)+", said.stdout.decode(errors="replace"))
        if found and _numbers(found[0]) < _numbers(needed):
            detail = f"it is version {found[0]}, and xmsg needs {needed} or later"
            yield Check(harness.name, detail, f"Upgrade {harness.title}.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _obstacles(installer: Installer) -> Iterator[Check]:
    for obstacle in installer.harness.obstacles:
        path = installer.root / obstacle.file
        with suppress(LeftAlone, OSError):
            document = _document(path)
            applies, is_lifted = (
                any(template.fits(document, part) for part in parts) for parts in (obstacle.when, obstacle.unless)
            )
            if applies and not is_lifted:
                yield Check(installer.harness.name, f"in {path}, {obstacle.problem}", obstacle.fix)


def _document(path: Path) -> JsonValue:
    return formats.parse(path, TextFile(path).text or "")
