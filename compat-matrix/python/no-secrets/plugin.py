"""Keeps private keys out of the files that the model writes."""

import re
from pathlib import Path

from dashr_plugin import Call, Plugin, ToolError

KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----")

plugin: Plugin[None] = Plugin(version="0.1.0")


@plugin.wrap("write", "edit")
def refuse_keys(call: Call) -> None:
    if any(KEY.search(str(it)) for it in call.arguments.values()):
        raise ToolError("that is a private key; leave it out of the workspace", "DENIED")


@plugin.tool
def has_key(path: Path, call: Call) -> bool:
    """Says whether a file holds a private key, without showing it."""
    return bool(KEY.search((call.cwd / path).read_text(errors="replace")))
