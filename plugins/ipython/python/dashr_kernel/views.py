"""How the results of the common tools print: as the matching command would in a terminal.

Each view removes the keys that it accounts for. Any that are left are printed after it, so that
nothing a tool says goes unseen.
"""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]


def show(tool: str, result: Fields) -> str | None:
    """A result's text, or nothing if it has no view or is not of the shape that its view knows."""
    fields = dict(result)
    try:
        parts = _VIEWS[tool](fields)
    except (AttributeError, KeyError, TypeError):
        return None
    parts += [f"[{key}: {value}]" for key, value in fields.items() if value]
    return "\n".join(part.removesuffix("\n") for part in parts if part) or "[no output]"


def _command(fields: Fields) -> list[str]:
    parts = [fields.pop("stdout")["text"], fields.pop("stderr")["text"]]
    status = fields.pop("exitCode")
    if fields.pop("timedOut"):
        return [*parts, "[timed out, and was stopped; pass a larger `timeout`]"]
    return [*parts, f"[exit code {status}]" if status else ""]


def _job(fields: Fields) -> list[str]:
    job = fields.pop("job")
    status = f"exit code {job['exitCode']}" if job.get("exitCode") is not None else job["status"]
    return [fields.pop("text"), f"[{job['id']}: {status}]"]


def _file(fields: Fields) -> list[str]:
    text, first, total = fields.pop("text"), fields.pop("offset"), fields.pop("totalLines")
    path = fields.pop("path")
    last = first + text.removesuffix("\n").count("\n")
    if not text:
        return [f"[{path} has {total} lines]"]
    return [text, "" if first == 1 and last >= total else f"[lines {first}-{last} of {total}]"]


def _written(fields: Fields) -> list[str]:
    return [f"{fields.pop('operation').capitalize()}d {fields.pop('path')}"]


def _edited(fields: Fields) -> list[str]:
    # The model has just written both sides of it.
    del fields["diff"]
    count = fields.pop("replacements")
    return [f"Edited {fields.pop('path')}" + (f" in {count} places" if count != 1 else "")]


def _matches(fields: Fields) -> list[str]:
    lines = [f"{it['path']}:{it['lineNumber']}:{it['line']}" for it in fields.pop("matches")]
    return lines or ["[no line matches]"]


def _paths(fields: Fields) -> list[str]:
    root = fields.pop("root")
    return list(fields.pop("paths")) or [f"[no file in {root} matches]"]


def _recalled(fields: Fields) -> list[str]:
    parts = []
    for entry in (entries := fields.pop("entries")):
        about = (
            entry["tag"] or "pruned",
            f"seq {entry['seq']}",
            entry["bucket"],
            entry.get("call"),
        )
        parts += [f"[{', '.join(filter(None, about))}]", entry["text"]]
    return [*parts, f"[{len(entries)} of {fields.pop('total')} entries]"]


def _skill(fields: Fields) -> list[str]:
    del fields["name"]
    return [fields.pop("content")]


def _page(fields: Fields) -> list[str]:
    return [fields.pop("text")]


_VIEWS: dict[str, Callable[[Fields], list[str]]] = {
    "bash": _command,
    "edit": _edited,
    "glob": _paths,
    "grep": _matches,
    "job_output": _job,
    "read": _file,
    "recall": _recalled,
    "skill": _skill,
    "web_fetch": _page,
    "write": _written,
}
