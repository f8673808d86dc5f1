"""Keeps the libraries that the kernel runs on apart from a project's copies of them.

`sys.modules` has the project's copy, where there is one. The kernel's then lives in a table here,
and only the kernel's own libraries import from that.
"""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import patches

# Cells must have the kernel's copies of these, or `display` and figures would reach no shell.
_SHARED = frozenset({"IPython", "ipykernel", "matplotlib_inline"})
# The other modules of `requirements.txt` that the kernel may import.
_PRIVATE = frozenset(
    {"appnope", "asttokens", "cloudpickle", "comm", "dateutil", "executing"}
    | {"ipython_pygments_lexers", "jupyter_client", "jupyter_core", "nest_asyncio2", "packaging"}
    | {"pexpect", "platformdirs", "prompt_toolkit", "psutil", "ptyprocess", "pure_eval", "pygments"}
    | {"stack_data", "tornado", "traitlets", "typing_extensions", "wcwidth", "zmq"}
)
# What cloudpickle imports are the modules of a cell's values.
_IMPORTERS = (_SHARED | _PRIVATE) - {"cloudpickle"}

_folder = ""
# The libraries that the project has too, and the kernel's modules of them.
_doubled: set[str] = set()
_own_modules: dict[str, ModuleType] = {}
# Those of them for which `sys.modules` holds the kernel's modules at this moment.
_swapped: set[str] = set()
_swapping = threading.RLock()


@contextlib.contextmanager
def only_own(folder: str) -> Iterator[None]:
    """While the kernel starts, it can import the standard library and this folder alone."""
    global _folder
    _folder = folder
    # A `.pth` file may have imported some.
    _take(_SHARED | _PRIVATE)
    patches.add_finder(_find_own)
    path = sys.path[:]
    sys.path[:] = [*itertools.takewhile(lambda it: not it.endswith("-packages"), path), folder]
    yield
    sys.path[:] = [*(it for it in path if os.path.realpath(it) != os.path.realpath(folder)), folder]


def make_way() -> None:
    """Lets cells import each library that the project has come to have too."""
    if new := {name for name in _PRIVATE - _doubled if _is_found_elsewhere(name)}:
        _own_modules.update(_take(new))
        _doubled.update(new)
        patches.import_with(_import)


@contextlib.contextmanager
def own_copies(names: AbstractSet[str]) -> Iterator[None]:
    """Puts the kernel's copies of these libraries in `sys.modules` for a moment."""
    with _swapping:
        names = (_doubled & names) - _swapped
        theirs = _take(names)
        sys.modules.update(it for it in _own_modules.items() if _top(it[0]) in names)
        _swapped.update(names)
        try:
            yield
        finally:
            _swapped.difference_update(names)
            _own_modules.update(_take(names))
            sys.modules.update(theirs)


def _import(
    name: str,
    globals: dict[str, Any] | None = None,
    locals: dict[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if level or _top(name) in _doubled:
        importer = sys._getframe(1).f_globals
        library = _top(importer.get("__name__") or "")
        if library in _IMPORTERS and str(importer.get("__file__")).startswith(_folder):
            known = None if level else _own_modules.get(name)
            if known and all(hasattr(known, it) for it in fromlist or ()):
                return known if fromlist else _own_modules[_top(name)]
            if (wanted := library if level else _top(name)) in _doubled:
                with own_copies({wanted}):
                    return patches.stock_import(name, globals, locals, fromlist, level)
    return patches.stock_import(name, globals, locals, fromlist, level)


def _find_own(name: str, *_: object) -> ModuleSpec | None:
    return PathFinder.find_spec(name, [_folder]) if name in _SHARED or name in _swapped else None


def _is_found_elsewhere(name: str) -> bool:
    spec = next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    return bool(spec and spec.origin and not spec.origin.startswith(_folder))


def _take(libraries: AbstractSet[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if _top(name) in libraries] if libraries else []
    return {name: sys.modules.pop(name) for name in names}


def _top(module: str) -> str:
    return module.partition(".")[0]
