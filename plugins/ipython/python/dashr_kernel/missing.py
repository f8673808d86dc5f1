"""What to do about a module that was not found.

On PyPI, the name of a project's own package may be a stranger's. So installing a name is advised
only once the project has been searched for it.
"""

import os
import re
import sys
from collections import deque
from pathlib import Path

_MAX_FOLDERS = 5000
_MANIFESTS = ("Cargo.toml", "pyproject.toml", "setup.cfg", "setup.py")
_SKIPPED = ("__pycache__", "node_modules", "site-packages", "target")
_HOME = Path.cwd()


def remedy(module: str) -> str:
    """Advice for the model."""
    package = module.partition(".")[0]
    if package in sys.modules or package in sys.stdlib_module_names:
        return ""
    spellings = "[-_.]".join(map(re.escape, package.split("_")))
    declaration = re.compile(rf"""name["']?\s*[=:]\s*["']?{spellings}(?![\w.-])""", re.IGNORECASE)
    root = next((it for it in (_HOME, *_HOME.parents) if (it / ".git").exists()), _HOME)
    waiting, declared_in = deque(dict.fromkeys([_HOME, root])), None
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            break
        folder = waiting.popleft()
        _, folders, files = next(os.walk(folder), ("", list[str](), list[str]()))
        if f"{package}.py" in files or (package in folders and _has_python(folder / package)):
            return (
                f"The project has its own `{package}`. To import that, first run "
                f"`sys.path.append({str(folder)!r})`."
            )
        manifests = [folder / name for name in _MANIFESTS if name in files]
        if any(it.is_file() and declaration.search(_text(it)) for it in manifests):
            declared_in = declared_in or folder
        waiting.extend(folder / it for it in folders if it[0] != "." and it not in _SKIPPED)
    if declared_in:
        return f"It is the project's own, so begin the cell with `%pip install -e {declared_in}`."
    name = "NAME" if waiting else package
    return (
        "Run another cell. Use the standard library or, if this is a third-party library, "
        f"begin the cell with `%pip install {name}` (its name on PyPI may differ)."
    )


def _has_python(folder: Path) -> bool:
    return any(folder.glob("*.py")) or any(folder.glob("*/*.py"))


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
