"""Which variables the cells since a snapshot may have changed. The others are not pickled again.

A variable is cleared in two ways. An *idle* cell can reach no object that could change, so it
changes only the names that it assigns. And a *sealed* value is plain data that nothing but its
name refers to, so only code that holds that name can change it.
"""

import ast
import builtins
import gc
import re
import sys
import types
from collections.abc import Iterator
from itertools import compress
from typing import Any

from . import functions

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = frozenset({list, tuple, dict, set, frozenset, bytearray})
_HARMLESS_BUILTINS = frozenset(
    {"abs", "all", "any", "bool", "dict", "enumerate", "float", "format", "int", "len", "list"}
    | {"max", "min", "open", "print", "range", "repr", "round", "set", "sorted", "str", "sum"}
    | {"tuple", "zip"}
)
_NEVER_IDLE = (
    *(ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
    *(ast.Lambda, ast.GeneratorExp, ast.Match, ast.ExceptHandler),
)
# By these, code can reach a variable without naming it.
_BACK_DOORS = frozenset(
    {"globals", "locals", "vars", "eval", "exec", "modules", "import_module", "__import__"}
    | {"__main__", "__globals__", "__builtins__", "f_globals", "f_locals", "user_ns"}
    | {"get_objects", "get_referrers", "ev", "ex", "run_cell"}
)

# Cells are numbered from 1.
_begun = 0
finished = 0
_last_active = 0
_named_in: dict[str, int] = {}
# What code that may run at any later time has named.
_named_for_good: set[str] = set()


def begin_cell() -> None:
    """Notes that a cell begins. In a fork, the one that its parent was running has never ended."""
    global _begun, finished
    finished = _begun
    _begun += 1


def end_cell(*, runs_on: bool) -> None:
    """Notes that it has ended. What tasks and threads do from now on counts as the next one's."""
    global finished, _last_active
    finished = _begun
    if runs_on:
        _last_active = _begun + 1


def note_code(module: list[ast.stmt], code: types.CodeType, namespace: dict[str, Any]) -> None:
    """Notes what the present cell is about to run."""
    global _last_active
    names = _assigned_if_idle(module, namespace)
    if names is None:
        _last_active = max(_last_active, _begun)
        names = set()
        _note_names(code, names)
    _named_in.update(dict.fromkeys(names, _begun))


def note_function(code: types.CodeType) -> None:
    """Notes code that has the kernel's globals and comes from no cell of this process."""
    _note_names(code, _named_for_good)


def note_assignment(name: str) -> None:
    """Notes that the launcher has set a variable."""
    _named_in[name] = _begun


def is_unchanged(name: str, since: int, *, is_sealed: bool) -> bool:
    """Whether the value that a name had after some cell, and still has, is as it was then."""
    if since > finished or _named_in.get(name, 0) > since:
        return False
    has_back_door = not (
        _BACK_DOORS.isdisjoint(_named_in) and _BACK_DOORS.isdisjoint(_named_for_good)
    )
    is_out_of_reach = is_sealed and name not in _named_for_good and not has_back_door
    return _last_active <= since or is_out_of_reach


def is_sealed(namespace: dict[str, Any], name: str) -> bool:
    """Whether nothing else refers to a value or to a part of it. It must be of built-in types."""
    (alone,) = set(map(sys.getrefcount, _containers([*{"probe": []}.values()])))
    level = _containers([namespace[name]])
    # The probe had no owner left, and each of these has one.
    while level:
        if set(map(sys.getrefcount, level)) != {alone + 1}:
            return False
        level = _containers(gc.get_referents(*level))
    return True


def _containers(values: list[Any]) -> list[Any]:
    return list(compress(values, map(_CONTAINERS.__contains__, map(type, values))))


def _note_names(code: types.CodeType, names: set[str]) -> None:
    names.update(code.co_names)
    if "get_ipython" in code.co_names:
        # A magic's code is a string, and may define functions. `%run` has more in a file.
        words = {word for text in _strings(code) for word in re.findall(r"\w+", text)}
        _named_for_good.update(words, ["exec"] if "run" in _strings(code) else [])
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            _note_names(inner, _named_for_good)


def _strings(code: types.CodeType) -> Iterator[str]:
    return (it for it in code.co_consts if type(it) is str)


def _assigned_if_idle(module: list[ast.stmt], namespace: dict[str, Any]) -> set[str] | None:
    assigned: set[str] = set()
    pending: list[ast.AST] = list(module)
    while pending:
        match node := pending.pop():
            case ast.Call(ast.Name("len"), [ast.Name(name)], []) if (
                "len" not in namespace and type(namespace.get(name)) in _CONTAINERS
            ):
                continue
            case ast.Name(name, context):
                if not _is_harmless(name, namespace):
                    return None
                if not isinstance(context, ast.Load):
                    assigned.add(name)
            case ast.Attribute(_, attribute) if attribute.startswith("_"):
                return None
            case _ if isinstance(node, _NEVER_IDLE):
                return None
        pending.extend(ast.iter_child_nodes(node))
    return None if "len" in assigned else assigned


def _is_harmless(name: str, namespace: dict[str, Any]) -> bool:
    if name in namespace:
        return type(namespace[name]) in _ATOMS
    if name in _HARMLESS_BUILTINS or name not in vars(builtins):
        return True
    return functions.name_of(vars(builtins)[name]) is not None
