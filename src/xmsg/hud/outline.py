"""Markdown as a tree of plain data, from which the page builds elements. No HTML is ever made or parsed."""

from collections.abc import Iterator

from markdown_it.token import Token

from xmsg.core.errors import Json
from xmsg.core.markdown import parse

Node = str | Json  # text, or {tag, children, href?, start?}


def outline(text: str) -> list[Node]:
    top: list[Node] = []
    open_lists = [top]  # the children of each element that is open, the innermost last
    for token in _flattened(parse(text)):
        if token.nesting > 0:
            children: list[Node] = []
            attributes = {name: value for name, value in token.attrs.items() if name in ("href", "start")}
            open_lists[-1].append({"tag": token.tag, "children": children, **attributes})
            open_lists.append(children)
        elif token.nesting < 0:
            open_lists.pop()
        elif token.type == "text":
            open_lists[-1].append(token.content)
        else:
            tag = "pre" if token.type in ("fence", "code_block") else token.tag
            open_lists[-1].append({"tag": tag, "children": [token.content]})
    return top


def _flattened(blocks: list[Token]) -> Iterator[Token]:
    for block in blocks:
        if block.type == "inline":
            yield from block.children or ()
        elif not block.hidden:  # the paragraphs of a tight list are hidden
            yield block
