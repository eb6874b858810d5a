"""Reading text as people save it, and words that every surface shows."""

import json


def decode(data: bytes) -> str:
    """UTF-8, or whatever a BOM announces. The BOM goes and line ends stay. Raises ValueError, naming the cause."""
    name = (encoding := json.detect_encoding(data)).upper().removesuffix("-SIG")
    if name.endswith(("-LE", "-BE")):  # only a guess, from a NUL among the first bytes
        raise ValueError(f"it looks like {name[:-3]} without a BOM; save it as UTF-8")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise ValueError(f"byte 0x{byte:02x} at offset {error.start} is not {name}; save it as UTF-8") from None


def waiting_for(what: str, seconds: float) -> str:
    return f"Waiting for {what} ({int(seconds // 60)}:{int(seconds % 60):02})"
