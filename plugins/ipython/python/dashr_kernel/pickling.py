"""How one variable becomes bytes.

Snapshots name the `restore_*` functions, so those are part of the stored format.
"""

# cloudpickle has no type stubs.
# mypy: disable-error-code="import-untyped,import-not-found"

import contextlib
import functools
import importlib
import io
import linecache
import mmap
import pkgutil
import sys
import types
from typing import Any

from . import functions, sources, suspects

try:
    from cloudpickle import Pickler as _Base
except ImportError:
    from .plain_pickler import Pickler as _Base

_CACHED_FUNCTION = type(functools.cache(len))


class Pickler(_Base):  # type: ignore[misc]
    """Pickles a variable for a kernel that will have all the others too, or for one that won't."""

    def __init__(self, file: object, root: object, *, alone: bool) -> None:
        super().__init__(file, protocol=5)
        # Bytecode loads only in the version of Python that made it.
        self.has_code = False
        # Whether it has met only the built-in types, for which no reducer is asked.
        self.is_plain = True
        self._namespace = None if alone else _namespace()
        # Definitions load first and hold each other whole. Other values refer to them by name.
        self._names_definitions = not alone and not is_definition(root)

    def reducer_override(self, value: Any) -> Any:
        kind, self.is_plain = type(value), False
        if issubclass(kind, io.IOBase) and kind not in (io.StringIO, io.BytesIO):
            raise TypeError("it holds a file")
        if _is_mapped(value):
            raise TypeError("it is mapped to a file, and a copy would not be")
        if kind is types.ModuleType and (value.__name__ in sys.modules or sources.is_old(value)):
            return restore_module, (value.__name__, _submodules(value.__name__))
        if not is_definition(value):
            return NotImplemented
        if sources.is_old(value) and "<" not in value.__qualname__:
            # By its name, so that it comes back with the code that the project has then.
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        if name := functions.name_of(value):
            return restore_tool, (name,)
        if self._names_definitions and _is_variable(value):
            return restore_variable, (value.__name__,)
        if kind is _CACHED_FUNCTION and value.__module__ == "__main__":
            return restore_cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if kind is not types.FunctionType or reduced is NotImplemented:
            return reduced
        self.has_code = True
        if value.__globals__ is not self._namespace:
            return reduced
        # The function must see later assignments, and not the copies that cloudpickle takes.
        _, (code, *_, closure), state, *rest = reduced
        state[1]["__globals__"] = {}
        source = code.co_filename, linecache.getlines(code.co_filename)
        return restore_function, (code, closure, *source), state, *rest


def is_definition(value: object) -> bool:
    """Whether a value is a class, a function or a module."""
    return issubclass(type(value), type | types.FunctionType | types.ModuleType | _CACHED_FUNCTION)


def restore_module(name: str, submodules: list[str]) -> types.ModuleType:
    """`import a.b` binds only `a`, so its submodules are imported again too."""
    module = importlib.import_module(name)
    for submodule in submodules:
        with contextlib.suppress(Exception):
            importlib.import_module(submodule)
    return module


def restore_tool(name: str) -> object:
    """A tool's function."""
    return functions.named(name)


def restore_variable(name: str) -> object:
    """A definition that has been restored already."""
    try:
        return _namespace()[name]
    except KeyError:
        raise NameError(f"it needs `{name}`, which is not back") from None


def restore_cached(function: Any, parameters: dict[str, Any]) -> object:
    """A function under `functools.cache`, with nothing cached."""
    return functools.lru_cache(**parameters)(function)


def restore_function(code: types.CodeType, closure: Any, file: str, lines: list[str]) -> object:
    """A function whose globals are the kernel's own, with its source for tracebacks."""
    suspects.note_function(code)
    if lines:
        linecache.cache.setdefault(file, (0, None, lines, file))
    return types.FunctionType(_in_file(code, file), _namespace(), None, None, closure)


def _in_file(code: types.CodeType, file: str) -> types.CodeType:
    """Puts back the name of the file, which cloudpickle drops."""
    constants = (_in_file(it, file) if type(it) is types.CodeType else it for it in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


def _namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _is_mapped(value: Any) -> bool:
    """Whether a value is a NumPy array, or a view of one, over a file or shared memory."""
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    while issubclass(type(value), array):
        value = value.base
    return type(value.obj if type(value) is memoryview else value) is mmap.mmap


def _is_variable(value: Any) -> bool:
    is_ours = getattr(value, "__module__", None) == "__main__"
    return is_ours and _namespace().get(getattr(value, "__name__", "")) is value


def _submodules(name: str) -> list[str]:
    return sorted(it for it in sys.modules if it.startswith(f"{name}.") and "._" not in it)
