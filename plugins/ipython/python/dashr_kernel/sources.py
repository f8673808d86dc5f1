"""Loads modules, and knows which of their files have changed since.

Python trusts bytecode whose source has the same size and second, so it can miss a quick edit. The
project's modules are checked against their content instead. Their bytecode goes to a folder of
ours, as does that of a library which was installed without any.
"""

import contextlib
import hashlib
import importlib.util
import marshal
import os
import sys
import time
import types
import weakref
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from . import patches

# A file this young could change again and keep its times, which are coarse on some systems.
_YOUNG_NANOSECONDS = 2 * 10**9
_NOT_THE_PROJECTS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


@dataclass
class _File:
    module: str
    stamp: tuple[int, ...]
    # Only a source of the project has one, and only those can be imported anew.
    digest: bytes | None = None


_bytecode = Path()
_project: dict[str, _File] = {}
_installed: dict[str, _File] = {}
# The top-level names of all project modules that have been imported.
packages: set[str] = set()
# The names in `sys.modules` that have been looked at.
_seen: set[str] = set()
_old_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
# By package, the native modules that stayed loaded when it was unloaded.
_stayed: dict[str, dict[str, types.ModuleType]] = {}


def load_through(bytecode: Path) -> None:
    """Takes over the loading of modules, and keeps their bytecode in this folder."""
    global _bytecode
    _bytecode = bytecode
    patches.load_modules_with(_get_code, _note_native)


def forget_loaded() -> None:
    """What the kernel has imported for itself is no cell's concern."""
    _installed.clear()
    note_others()


def note_others() -> None:
    """Watches the project modules that came by another loader, such as pytest's."""
    if len(sys.modules) == len(_seen):
        return
    modules = sys.modules.copy()
    for name in modules.keys() - _seen - {"__main__"}:
        path = _attributes(modules[name]).get("__file__")
        if isinstance(path, str) and path.endswith(".py") and _is_the_projects(path):
            with contextlib.suppress(OSError):
                _watch(name, path)
    _seen.clear()
    _seen.update(modules)


def changed_in_project() -> list[str]:
    """The project's files that are not as they were imported. Each is reported once."""
    changed = [path for path, file in list(_project.items()) if _has_changed(path, file)]
    for path in changed:
        if _project[path].digest is None:
            del _project[path]
    return changed


def changed_libraries() -> list[str]:
    """The installed packages that are not as they were imported. Each is reported once."""
    changed = [path for path, file in list(_installed.items()) if _has_changed(path, file)]
    return sorted({_installed.pop(path).module.partition(".")[0] for path in changed})


def unload_project() -> dict[str, types.ModuleType]:
    """Forgets all of the project's modules, since any may hold a part of one that has changed."""
    names = [_project.pop(path).module for path, file in list(_project.items()) if file.digest]
    old = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    _seen.difference_update(old)
    for name, module in old.items():
        classes = (it for it in _attributes(module).values() if issubclass(type(it), type))
        _old_classes.update((id(it), it) for it in classes if it.__module__ == name)
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
    for name, module in list(sys.modules.items()):
        parent, _, child = name.rpartition(".")
        if parent in old:
            _stayed.setdefault(parent, {})[child] = module
    return old


def module_of(value: Any) -> str | None:
    """The project module that a value is, or that defines it as a function or a class."""
    if type(value) is types.FunctionType:
        name = value.__globals__.get("__name__")
    elif issubclass(type(value), types.ModuleType):
        name = _attributes(value).get("__name__")
    else:
        name = vars(value).get("__module__") if issubclass(type(value), type) else None
    return name if isinstance(name, str) and name.partition(".")[0] in packages else None


def is_old(value: Any) -> bool:
    """Whether a value is a project module, function or class that has been unloaded."""
    if (name := module_of(value)) is None:
        return False
    if type(value) is types.FunctionType:
        return getattr(sys.modules.get(name), "__dict__", None) is not value.__globals__
    return id(value) in _old_classes if isinstance(value, type) else sys.modules.get(name) != value


def _get_code(loader: SourceFileLoader, name: str) -> types.CodeType | None:
    path = os.fspath(loader.path)
    # A file that is run by its path is no module that could be imported anew.
    if name in sys.modules and name != "__main__" and _is_the_projects(path):
        vars(sys.modules[name]).update(_stayed.pop(name, {}))
        return _compile(loader, path, _watch(name, path))
    if "-packages" in path:
        _installed[path] = _File(name, _stamp(path))
    if not _is_the_projects(path) and os.path.exists(importlib.util.cache_from_source(path)):
        return patches.stock_get_code(loader, name)
    return _compile(loader, path, loader.get_data(path))


def _watch(name: str, path: str) -> bytes:
    """Notes how a source of the project is now, unless it is watched already, and returns it."""
    stamp, source = _unless_young(_stamp(path)), Path(path).read_bytes()
    _project.setdefault(path, _File(name, stamp, importlib.util.source_hash(source)))
    packages.add(name.partition(".")[0])
    return source


def _attributes(module: object) -> dict[str, Any]:
    """Asking a lazy module for them in the usual way would load it."""
    is_module = issubclass(type(module), types.ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _compile(loader: SourceFileLoader, path: str, source: bytes) -> types.CodeType:
    header = importlib.util.MAGIC_NUMBER + importlib.util.source_hash(source)
    name = hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
    kept = _bytecode / f"{name}.{sys.implementation.cache_tag}"
    with contextlib.suppress(OSError, EOFError, ValueError):
        if (data := kept.read_bytes()).startswith(header):
            code: types.CodeType = marshal.loads(data[len(header) :])
            return code
    code = loader.source_to_code(source, path)
    # This is atomic, and gives up in silence where it may not write.
    loader.set_data(str(kept), header + marshal.dumps(code))
    return code


def _note_native(name: str, path: str) -> None:
    if _is_the_projects(path):
        _project[path] = _File(name, _stamp(path))
        packages.add(name.partition(".")[0])
    elif "-packages" in path:
        _installed[path] = _File(name, _stamp(path))


def _is_the_projects(path: str) -> bool:
    is_installed = "/site-packages/" in path or "/dist-packages/" in path
    return not is_installed and not path.startswith(_NOT_THE_PROJECTS)


def _has_changed(path: str, file: _File) -> bool:
    if (stamp := _stamp(path)) and stamp == file.stamp:
        return False
    with contextlib.suppress(OSError):
        if file.digest and file.digest == importlib.util.source_hash(Path(path).read_bytes()):
            file.stamp = _unless_young(stamp)
            return False
    return True


def _unless_young(stamp: tuple[int, ...]) -> tuple[int, ...]:
    return stamp if stamp and time.time_ns() - stamp[0] > _YOUNG_NANOSECONDS else ()


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    # uv links one file into many environments, and each new link changes its `ctime`.
    changed = status.st_ctime_ns if _is_the_projects(path) else status.st_mtime_ns
    return changed, status.st_mtime_ns, status.st_size, status.st_ino
