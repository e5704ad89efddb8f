"""HTML from text. Whatever is not `Markup` already is escaped, so users' text stays text."""

from collections.abc import Callable, Iterable
from typing import Any

from markupsafe import Markup, escape

Block = Callable[[float], Markup]  # renders a piece of a page, given the share of its rows or points that fit


def tag(start: str, *content: Any, **attributes: Any) -> Markup:
    """An HTML element. `start` is its name, with any attributes that never change."""
    own = "".join(f' {name.rstrip("_").replace("_", "-")}="{escape(value)}"' for name, value in attributes.items())
    return Markup(f"<{start}{own}>{''.join(map(escape, content))}</{start.partition(' ')[0]}>")


def optional(start: str, content: Any) -> Markup:
    return tag(start, content) if content else Markup()


def shown(blocks: Iterable[Block], share: float) -> Markup:
    return Markup().join(block(share) for block in blocks)
