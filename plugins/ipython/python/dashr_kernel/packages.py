"""The `%pip` layer: a virtual environment for one workspace, on top of the shared one."""

import contextlib
import importlib
import os
import shlex
import site
import sys
import sysconfig
import tempfile
from pathlib import Path

from . import commands

_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
_SHARED = sysconfig.get_path("purelib")


def add_layer(folder: Path, scratch: Path) -> None:
    """Makes the layer's packages importable, and its interpreter `sys.executable`."""
    layer = folder / _VERSION
    packages = layer / "lib" / _VERSION / "site-packages"
    # In a read-only sandbox the layer stays as it is, or absent.
    with contextlib.suppress(OSError):
        _link_to_shared(layer, packages)
    if (layer / "bin" / "python").exists():
        sys.executable = str(layer / "bin" / "python")
        sys.path.insert(sys.path.index(_SHARED), str(packages))
        site.addsitedir(str(packages))
    # Matplotlib warns if it cannot keep its list of fonts in the home folder.
    fonts = layer if _can_write(layer) else scratch
    os.environ.setdefault("MPLCONFIGDIR", str(fonts / "matplotlib"))


def pip(line: str) -> None:
    """Runs pip on this workspace's layer: `%pip install NAME`."""
    arguments = shlex.split(line)
    if arguments[:1] == ["uninstall"]:
        arguments.insert(1, "--yes")
    elif arguments[:1] == ["install"]:
        arguments[1:1] = ["--progress-bar=off", "--no-warn-script-location"]
    options = ["--disable-pip-version-check", "--no-input"]
    # On a Jupyter Server there is no layer, and pip may have to use the user's own packages.
    isolation = "-I" if sys.flags.isolated else "-P"
    status = commands.run([sys.executable, isolation, "-m", "pip", *options, *arguments])
    importlib.invalidate_caches()
    layer = Path(sys.executable).parent.parent
    # An editable install is only a `.pth` file.
    site.addsitedir(str(layer / "lib" / _VERSION / "site-packages"))
    if status:
        raise commands.CommandError(f"pip failed: {commands.describe(status)}")


def _link_to_shared(layer: Path, packages: Path) -> None:
    """Writes what makes a folder a virtual environment. `venv` cannot stack one on another."""
    interpreter = Path(sys.executable).resolve()
    settings = f"home = {interpreter.parent}\ninclude-system-site-packages = false\n"
    _update(layer / "pyvenv.cfg", settings)
    _update(packages / "dashr-shared.pth", f"{_SHARED}\n")
    link = layer / "bin" / "python"
    if link.resolve() != interpreter:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(interpreter)


def _update(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _can_write(folder: Path) -> bool:
    """Only an attempt tells, as `access` does not know of the sandbox."""
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
