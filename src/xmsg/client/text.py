"""Reading text as people save it."""

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """UTF-8, or whatever a BOM announces. The BOM goes and line ends stay. Raises ValueError, naming the cause."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and _is_half_zeros(data):
        raise ValueError("it looks like UTF-16 without a BOM; save it as UTF-8")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        name = encoding.removesuffix("-sig").upper()
        byte = error.object[error.start]
        raise ValueError(f"byte 0x{byte:02x} at offset {error.start} is not {name}; save it as UTF-8") from None


def _is_half_zeros(data: bytes) -> bool:
    """Latin text in UTF-16 is also valid UTF-8, with a NUL beside each letter."""
    fewer, more = sorted((data[0::2].count(0), data[1::2].count(0)))
    return len(data) % 2 == 0 and more > len(data) * 0.4 and fewer < more / 10
