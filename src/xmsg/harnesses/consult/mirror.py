"""A stand-in for a harness's own folder, for one that has no option to leave out the person's hooks or plugins."""

import json
from collections.abc import Collection
from pathlib import Path

from xmsg.core.errors import Code, Refusal
from xmsg.harnesses.consult.description import json_in


def mirror(
    folder: Path, place: Path, *, omitted: Collection[str], settings: Collection[str], keys: Collection[str]
) -> Path:
    """Link all in `folder` but the `omitted` into `place`. The `settings` files lose `keys`. Raises Refusal."""
    place.mkdir(parents=True, exist_ok=True)
    for entry in folder.glob("*"):
        if entry.name in settings and _mentions(entry, keys):
            (place / entry.name).write_text(_without(entry, keys))
        elif entry.name not in omitted:
            (place / entry.name).symlink_to(entry)
    return place


def _mentions(file: Path, keys: Collection[str]) -> bool:
    return file.is_file() and any(f'"{key}"'.encode() in file.read_bytes() for key in keys)


def _without(file: Path, keys: Collection[str]) -> str:
    if not (settings := json_in(file)):
        detail = f"xmsg cannot read {file} as JSON, and so cannot keep what it names from running in a consultant."
        raise Refusal(Code.UNAVAILABLE, detail, "Correct that file, or consult another harness.")
    return json.dumps({key: value for key, value in settings.items() if key not in keys})
