"""An agent's text read as Markdown, the same way for the HUD and the terminal. Nothing in it can hide or load."""

from markdown_it import MarkdownIt
from markdown_it.token import Token

_DEEPEST = 20  # levels of nesting; a text with more has no room to be drawn


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(("http://", "https://"))


# HTML is off in this preset. An image would be a request, an entity could spell a control character, and a link's
# definition would be text that is not shown.
_PARSER = _Parser("js-default", {"maxNesting": _DEEPEST + 2}).disable(["image", "entity", "reference"])


def parse(text: str) -> list[Token]:
    """Line ends are kept, since agents write logs and lists without marking them."""
    blocks = _PARSER.parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    if any(token.level > _DEEPEST for token in (*blocks, *spans)):
        return [Token("fence", "code", 0, content=text, block=True)]
    for span in spans:
        if span.type == "softbreak":
            span.type = "hardbreak"
    return blocks
