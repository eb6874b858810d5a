"""Whether a harness has its pieces, whichever xmsg they name and whoever put them there."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from xmsg.doctor import versions
from xmsg.doctor.check import Check
from xmsg.install import Installer, formats, template
from xmsg.install.errors import LeftAlone
from xmsg.install.files import TextFile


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
    faults += _obstacles(installer)
    parts = [*pieces, *(f"{key} (provided elsewhere)" for key in skipped)]
    yield from dict.fromkeys(faults) or [Check(name, ", ".join(parts))]
    yield from versions.examine(installer.harness)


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
