"""Markdown on a terminal. It imports rich, so it is itself imported only when there is something to draw."""

from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.padding import Padding
from rich.table import Table

from xmsg.core.escaping import escape
from xmsg.core.markdown import parse


class _WholeTable(TableElement):
    """rich would cut a long word, such as a path, to fit its column."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _AgentsMarkdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {**Markdown.elements, "table_open": _WholeTable}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # so that a link shows where it leads
        self.parsed = parse(escape(text.replace("\r\n", "\n")))  # rich's own parser drops the <T> of Vec<T>


def print_markdown(text: str, margin: int = 0) -> None:
    Console().print(Padding(_AgentsMarkdown(text), (0, 0, 0, margin), expand=False))
