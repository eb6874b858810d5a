"""Strategies for input that is nearly right: purely random input never gets past a parser's first check."""

from hypothesis import strategies as st

_AWKWARD = [
    *("", " ", "\0", "\n", "\ud83d", "\x1b[2J", "é" * 200, "x" * 5000, "İ", "ß", "٣", "²"),
    *("@", "~", "/", "..", "../..", "*", "[", "%s", "{0}", "'", '"', "\\", "-1", "null"),
]
TEXT = st.sampled_from(_AWKWARD) | st.text(st.characters(), max_size=12)
NUMBER = st.sampled_from([0, 1, -1, 2**31, 2**63, 10**400, 0.5, 1e308, float("inf"), float("nan")])
JSON = st.recursive(
    st.none() | st.booleans() | NUMBER | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)


def joined(*pieces, max_size=6):
    """Texts made of these pieces and a little junk."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, piece, TEXT), max_size=max_size).map("".join)


@st.composite
def spoilt(draw, sound, keep=()):
    """A sound JSON value with up to two of its parts dropped, changed or replaced, but for the keys in `keep`."""

    def spoil(value):
        keys = [key for key in value if key not in keep] if isinstance(value, dict) else []
        if keys and draw(st.integers(0, 9)):
            key = draw(st.sampled_from(keys))
            rest = {name: part for name, part in value.items() if name != key}
            return rest | {key: spoil(value[key])} if draw(st.integers(0, 5)) else rest
        if isinstance(value, list) and value and draw(st.booleans()):
            return [spoil(value[0]), *value[1:]]
        return draw(TEXT | TEXT.map(value.__add__) | JSON if isinstance(value, str) else NUMBER | JSON)

    value = draw(st.sampled_from(sound))
    for _ in range(draw(st.integers(0, 2))):
        value = spoil(value)
    return value
