"""`help`, which knows the launcher's topics as well as Python's."""

import inspect
import textwrap
from typing import Any

from . import functions

_pages: list[dict[str, Any]] = []


def define(pages: list[dict[str, Any]]) -> None:
    """Replaces the topics."""
    _pages[:] = pages


def help(*subjects: object) -> None:
    """Explains a topic such as "agents", a function, or anything that Python's own `help` does."""
    if not subjects:
        topics = dict.fromkeys(page["topic"] for page in _pages if _render(page))
        print(f"Call help(f) on a function, or help(topic) on one of: {', '.join(topics)}.")
    elif text := "\n\n".join(filter(None, map(_render, _find(subjects[0])))):
        print(text)
    else:
        # It is slow to import, and seldom needed.
        import pydoc

        pydoc.help(*subjects)


def _find(subject: object) -> list[dict[str, Any]]:
    """Also "Workflow" and "background tasks" name a topic."""
    words = subject.lower().split() if isinstance(subject, str) else []
    return [it for it in _pages if words and it["topic"].rstrip("s") == words[0].rstrip("s")]


def _render(page: dict[str, Any]) -> str:
    tools = page.get("tools", [])
    present = list(filter(None, map(functions.of_tool, tools)))
    parts = [
        f"await {it.__name__}{inspect.signature(it)}\n{textwrap.indent(it.__doc__ or '', '  ')}"
        for it in present
    ]
    if len(present) == len(tools):
        parts.append(page.get("text", "").strip())
    return "\n\n".join(filter(None, parts))
