"""Stands in for cloudpickle, which a Jupyter Server's machine may lack.

It saves data and functions. Snapshots name the `make_*` and `fill_*` functions, so those are part
of the stored format.
"""

import builtins
import contextlib
import copyreg
import dis
import marshal
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__")
_DEFAULTS = ("__defaults__", "__kwdefaults__")


class Pickler(pickle.Pickler):
    """Pickles by value the functions that cannot be imported."""

    def __init__(self, file: Any, protocol: int) -> None:
        self.dispatch_table: Any = {
            **copyreg.dispatch_table,
            types.CodeType: lambda code: (marshal.loads, (marshal.dumps(code),)),
            # A cell is filled with its function, which it may hold.
            types.CellType: lambda _: (make_cell, ()),
        }
        super().__init__(file, protocol)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ == "__main__":
            raise TypeError("a class from a cell needs cloudpickle, which this kernel lacks")
        if type(value) is not types.FunctionType or _is_importable(value):
            return NotImplemented
        code, known = value.__code__, value.__globals__
        slots = {name: getattr(value, name) for name in _ATTRIBUTES + _DEFAULTS}
        slots["__globals__"] = {name: known[name] for name in _names(code) if name in known}
        contents = {}
        for index, cell in enumerate(value.__closure__ or ()):
            with contextlib.suppress(ValueError):
                contents[index] = cell.cell_contents
        state = vars(value), slots, contents
        return make_function, (code, value.__closure__), state, None, None, fill_function


def make_cell() -> types.CellType:
    """An empty cell of a closure."""
    return types.CellType()


def make_function(code: types.CodeType, closure: Any) -> types.FunctionType:
    """A function with globals of its own."""
    return types.FunctionType(code, {"__builtins__": builtins}, None, None, closure)


def fill_function(function: Any, state: tuple[dict[Any, Any], ...]) -> None:
    """Gives a function all that may refer back to it."""
    attributes, slots, contents = state
    vars(function).update(attributes)
    function.__globals__.update(slots.pop("__globals__"))
    for name, value in slots.items():
        setattr(function, name, value)
    for index, value in contents.items():
        function.__closure__[index].cell_contents = value


def _is_importable(function: types.FunctionType) -> bool:
    found: object = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function and function.__module__ != "__main__"


def _names(code: types.CodeType) -> Iterator[str]:
    """The globals that some code may read."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _names(constant)
