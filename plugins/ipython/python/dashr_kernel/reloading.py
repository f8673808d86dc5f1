"""Keeps a cell from running the project's code as it was before an edit, or else says that it did.

Before each top-level statement, the project's imported files are checked. If one has changed, its
modules are unloaded, and the names that were imported from them are imported again as they
come to be used. What cannot be renewed, such as an instance of an old class, is named.
"""

import ast
import gc
import importlib
import itertools
import os
import re
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from . import sources

# How far a variable is searched for the project's code.
_MAX_OBJECTS = 300
_MAX_ITEMS = 20
_MAX_NAMED = 8
# These take code as a string.
_RUN_TEXT = {"eval", "exec", "run_cell_magic", "run_line_magic"}
RESTART = "`%restart` starts a new kernel with the same variables."


@dataclass
class _Import:
    """Where a variable's value came from."""

    value: object
    modules: list[str]
    attribute: str = ""

    def again(self) -> object:
        first = importlib.import_module(self.modules[0])
        for name in self.modules[1:]:
            try:
                importlib.import_module(name)
            except ModuleNotFoundError as error:
                if error.name != name:
                    raise
        return getattr(first, self.attribute) if self.attribute else first


class Reloader:
    """Watches the statements of every cell."""

    def __init__(self, namespace: dict[str, Any], tell: Callable[[str], None]) -> None:
        self._namespace = namespace
        self._tell = tell
        # By variable, the module and the attribute of its last `from` import.
        self._from_imports: dict[str, tuple[str, str]] = {}
        self._outdated: dict[str, _Import] = {}
        self._is_in_use = False

    def before(self, statement: ast.stmt) -> None:
        """Makes current all that a statement may use."""
        self.after()
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                self._from_imports[alias.asname or alias.name] = statement.module, alias.name
        if not sources.packages:
            self._is_in_use = True
            return
        self._unload_if_changed()
        uses = self._uses(_names_in(statement))
        self._is_in_use = bool(uses)
        renewed = [name for name in uses if self._renew(name)]
        old = [
            name for name in uses if name not in renewed and any(map(sources.is_old, uses[name]))
        ]
        if old:
            names = _list(f"`{name}`" for name in old)
            self._tell(f"Made before the project's code changed, and still run the old: {names}.")

    def after(self) -> None:
        """Notices a change that came in the middle of a statement, such as a loop."""
        sources.note_others()
        if self._is_in_use and self._unload_if_changed():
            self._tell("The change came while that code was in use, so the old may have run.")
        self._is_in_use = False

    def _unload_if_changed(self) -> bool:
        changed = sources.changed_in_project()
        if native := _list(os.path.basename(it) for it in changed if not it.endswith(".py")):
            self._tell(f"{native} changed, and the old code is still loaded. {RESTART}")
        if edited := _list(os.path.basename(it) for it in changed if it.endswith(".py")):
            self._tell(f"{edited} changed, so the project's modules are imported anew.")
            old = sources.unload_project()
            for name, value in list(self._namespace.items()):
                if origin := self._origin(name, value, old):
                    self._outdated[name] = origin
        return bool(edited)

    def _origin(self, name: str, value: Any, old: dict[str, types.ModuleType]) -> _Import | None:
        if isinstance(value, types.ModuleType) and (module := sources.module_of(value)):
            # `import a.b` binds only `a`.
            return _Import(value, [module, *(it for it in old if it.startswith(f"{module}."))])
        places = [self._from_imports.get(name, ("", ""))]
        if module := sources.module_of(value):
            places.append((module, value.__name__))
        for module, attribute in places:
            if module in old and vars(old[module]).get(attribute, self) is value:
                return _Import(value, [module], attribute)
        return None

    def _renew(self, name: str) -> bool:
        """Imports a variable again, and says whether nothing more need be said of it."""
        origin = self._outdated.get(name)
        if origin is None or self._namespace.get(name) is not origin.value:
            self._outdated.pop(name, None)
            return False
        try:
            self._namespace[name] = origin.again()
            del self._outdated[name]
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            self._tell(f"`{name}` is still the old one, as importing it again failed: {cause}")
        return True

    def _uses(self, names: Iterable[str]) -> dict[str, list[object]]:
        """The names that lead to the project, each with the definitions that its value holds."""
        uses: dict[str, list[object]] = {}
        waiting, seen = deque(names), set()
        while waiting:
            if (name := waiting.popleft()) in seen:
                continue
            seen.add(name)
            held = []
            for each in self._walk(self._namespace.get(name)):
                if sources.module_of(each):
                    held.append(each)
                elif self._is_a_cells_function(each):
                    waiting.extend(_names_of(each.__code__))
            source = self._from_imports.get(name, (name,))[0].partition(".")[0]
            if held or source in sources.packages:
                uses[name] = held
        return uses

    def _walk(self, root: object) -> Iterator[Any]:
        """A value and what is nearest within it. None of its code is run."""
        found, seen = [root], {id(root), id(self._namespace)}
        for value in found:
            yield value
            if len(found) < _MAX_OBJECTS and not sources.module_of(value):
                new = {id(it): it for it in _parts(value) if gc.is_tracked(it)}
                found.extend(new[it] for it in new.keys() - seen)
                seen.update(new)

    def _is_a_cells_function(self, value: object) -> bool:
        return type(value) is types.FunctionType and value.__globals__ is self._namespace


def _parts(value: Any) -> Iterable[object]:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        return ()
    if issubclass(kind, type):
        is_a_cells = vars(value).get("__module__") == "__main__"
        return (*value.__bases__, *vars(value).values()) if is_a_cells else ()
    if kind is types.FunctionType:
        return value.__closure__, value.__defaults__, vars(value)
    if issubclass(kind, dict):
        return kind, *itertools.islice(dict.values(value), _MAX_ITEMS)
    for container in (list, tuple, set, frozenset, deque):
        if issubclass(kind, container):
            return kind, *itertools.islice(container.__iter__(value), _MAX_ITEMS)
    return gc.get_referents(value)


def _names_in(statement: ast.stmt) -> list[str]:
    """The variables that a statement reads, and the top-level modules that it imports."""
    names, texts, runs_text = [], [], False
    for node in ast.walk(statement):
        match node:
            case ast.Name(name, ast.Load()):
                names.append(name)
                runs_text |= name in _RUN_TEXT
            case ast.Attribute(attr=name):
                runs_text |= name in _RUN_TEXT
            case ast.alias(name) | ast.ImportFrom(str(name)):
                names.append(name.partition(".")[0])
            case ast.Constant(str(text)):
                texts.append(text)
    if runs_text:
        names += re.findall(r"\w+", " ".join(texts))
    return names


def _names_of(code: types.CodeType) -> Iterator[str]:
    yield from (name.partition(".")[0] for name in code.co_names)
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _names_of(constant)


def _list(names: Iterable[str]) -> str:
    shown = sorted(set(names))
    more = f" and {len(shown) - _MAX_NAMED} more" if len(shown) > _MAX_NAMED else ""
    return ", ".join(shown[:_MAX_NAMED]) + more
