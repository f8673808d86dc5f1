"""Where cells import from: the project's environment, the `%pip` layer, and the kernel's packages.

The layer is a virtual environment for one workspace that sees the other two. It is what pip
changes, so that they stay as they are.
"""

import contextlib
import importlib
import os
import shlex
import site
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from . import commands, libraries, patches, sources

_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"


@dataclass
class _Folders:
    project: list[str] = field(default_factory=list)
    layer: str = ""
    own: str = ""
    # When each of the first two last gained or lost a package.
    changed: list[int] = field(default_factory=list)


_folders = _Folders()
# What is on `sys.path` though no cell put it there.
standard_path: list[str] = []


def arrange(own: str, layers: Path, *, is_project: bool) -> None:
    """Puts the folders on `sys.path` in order, and makes the layer's interpreter ours."""
    _folders.own = own
    if is_project:
        user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        _folders.project = [*user, *site.getsitepackages()]
        # The kernel had to start without it.
        asked = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        sys.path[:0] = [os.path.abspath(folder) for folder in asked if folder]
    layer = layers / _VERSION
    packages = layer / "lib" / _VERSION / "site-packages"
    # In a read-only sandbox the layer stays as it is, or absent.
    with contextlib.suppress(OSError):
        _make_layer(layer, packages)
    if (layer / "bin" / "python").exists():
        _folders.layer = str(packages)
        patches.set_executable(str(layer / "bin" / "python"))
        sys.path.insert(sys.path.index(own), _folders.layer)
    refresh()


def refresh() -> list[str]:
    """Takes in what was installed since the last call, and names what is loaded in an older form."""
    watched = [it for it in (*_folders.project, _folders.layer) if os.path.isdir(it)]
    changed = [os.stat(folder).st_mtime_ns for folder in watched]
    if changed == _folders.changed:
        return []
    _folders.changed = changed
    # An editable install is only a `.pth` file, whose folders Python would put last.
    known = sys.path[:]
    for folder in watched:
        site.addsitedir(folder)
    new = [folder for folder in sys.path if folder not in known]
    ours = (at for at, folder in enumerate(known) if folder in (_folders.layer, _folders.own))
    place = next(ours, len(known))
    sys.path[:] = [*known[:place], *new, *known[place:]]
    standard_path.extend(new)
    patches.prefer_editable_installs()
    importlib.invalidate_caches()
    libraries.make_way()
    return sources.changed_libraries()


def pip(line: str) -> None:
    """Runs pip on this workspace's layer: `%pip install NAME`."""
    # On a Jupyter Server there is no layer, and pip may have to use the user's own packages.
    is_local = bool(_folders.own)
    if is_local and not _folders.layer:
        raise commands.CommandError("pip cannot run, as the sandbox is read-only")
    arguments = shlex.split(line)
    if arguments[:1] == ["uninstall"]:
        arguments.insert(1, "--yes")
    elif arguments[:1] == ["install"]:
        arguments[1:1] = ["--progress-bar=off", "--no-warn-script-location"]
    python = [sys.executable, "-I" if is_local else "-P", "-B"]
    options = ["--disable-pip-version-check", "--no-input"]
    status = commands.run([*python, "-m", "pip", *options, *arguments])
    importlib.invalidate_caches()
    if status:
        raise commands.CommandError(f"pip failed: {commands.describe(status)}")
    if hidden := _installed(_folders.layer) & _installed(*_folders.project):
        print(f"[Cells get the project's own copy of {', '.join(sorted(hidden))}.]")


def can_write(folder: Path) -> bool:
    """Only an attempt tells, as `access` does not know of the sandbox."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _installed(*folders: str) -> set[str]:
    records = (path for folder in folders if folder for path in Path(folder).glob("*.dist-info"))
    return {path.name.partition("-")[0].lower() for path in records}


def _make_layer(layer: Path, packages: Path) -> None:
    """Writes what makes a folder a virtual environment. `venv` cannot stack one on another."""
    interpreter = Path(patches.base_executable())
    settings = f"home = {interpreter.parent}\ninclude-system-site-packages = false\n"
    _update(layer / "pyvenv.cfg", settings)
    lines = [_folders.own, *(f"import site; site.addsitedir({it!a})" for it in _folders.project)]
    # The project comes first, as it does in cells.
    lines.append(f"import sys; sys.path.sort(key={[str(packages), _folders.own]!a}.__contains__)")
    _update(packages / "dashr-shared.pth", "\n".join(lines) + "\n")
    link = layer / "bin" / "python"
    if link.resolve() != interpreter:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(interpreter)


def _update(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
