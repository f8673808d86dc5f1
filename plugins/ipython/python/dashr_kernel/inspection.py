"""A person looks into a variable. Only the page that they look at is ever turned into text."""

import itertools
import reprlib
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import plain_values, ranking
from .displays import valid

_MAX_COLUMNS = 60
_MAX_CELL = 200
_FEW_ROWS = 2_000
_MAX_TEXT = 20_000
_SCALARS = (type(None), bool, int, float, complex, bytes, bytearray)
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 60, _MAX_CELL


@dataclass
class Grid:
    """Any value that has rows."""

    length: int
    # The name and type of each column.
    columns: list[tuple[object, object]]
    # The label and the cells of the rows at some positions, in some of the columns.
    rows: Callable[[Sequence[int], slice], list[tuple[object, Sequence[object]]]]
    # The positions of a range of ranks, when sorted by a column, downwards or not.
    order: Callable[[int, range, bool], Sequence[int]] | None = None
    # The value at a position, if one can look into that in turn.
    member: Callable[[int], object] | None = None


def answer(variables: dict[str, Any], look: dict[str, Any]) -> dict[str, Any]:
    """A page of a variable, or all of it as JSON text, or else why there is neither."""
    if look["name"] not in variables:
        return {"missing": f"there is no variable `{look['name']}`"}
    value = variables[look["name"]]
    if look.get("isWhole"):
        return {"json": plain_values.dumps(value)}
    for position in look["path"]:
        grid = _grid(value)
        if grid is None or grid.member is None or position >= grid.length:
            return {"missing": f"that part of `{look['name']}` is gone"}
        value = grid.member(position)
    page: dict[str, Any] = {"kind": valid(type(value).__name__)}
    if not isinstance(value, Collection) or isinstance(value, str | bytes | bytearray):
        text = value[: _MAX_TEXT + 1] if isinstance(value, str) else _whole_repr(value)
        page["text"] = _clip(text, _MAX_TEXT)
    if (grid := _grid(value)) is not None:
        page["table"] = _table(grid, look)
    elif "text" not in page:
        page["text"] = _clip(_whole_repr(value), _MAX_TEXT)
    return {"page": page}


def _table(grid: Grid, look: dict[str, Any]) -> dict[str, Any]:
    ranks = range(grid.length)[look["offset"] : look["offset"] + look["limit"]]
    positions: Sequence[int] = ranks
    if ranks and grid.order and look["sort"] is not None and look["sort"] < len(grid.columns):
        positions = grid.order(look["sort"], ranks, look["descending"])
    shown = slice(look["column"], look["column"] + _MAX_COLUMNS)
    rows = zip(positions, grid.rows(positions, shown), strict=True)
    return {
        "length": grid.length,
        "width": len(grid.columns),
        "isSortable": grid.order is not None,
        "hasMembers": grid.member is not None,
        "columns": [{"name": _cell(name), "type": _cell(it)} for name, it in grid.columns[shown]],
        "rows": [
            {"position": int(at), "label": _cell(label), "cells": [_cell(it) for it in cells]}
            for at, (label, cells) in rows
        ],
    }


def _grid(value: Any) -> Grid | None:
    match plain_values.library_type(value):
        case "pandas.DataFrame":
            return _of_pandas(value)
        case "pandas.Series":
            return _of_pandas(value.to_frame("value" if value.name is None else value.name))
        case "polars.DataFrame":
            return _of_polars(value)
        case "polars.Series":
            return _of_polars(value.to_frame())
        case "numpy.ndarray" if value.ndim in (1, 2):
            return _of_array(sys.modules["numpy"].asarray(value))
        case "numpy.ndarray":
            return _of_members(value, range(len(value))) if value.ndim else None
    if isinstance(value, (*_SCALARS, str, type, type(sys))) or callable(value):
        return None
    if isinstance(value, Mapping):
        return _of_members(list(value.values()), list(value))
    if isinstance(value, Sequence | set | frozenset):
        members = value if isinstance(value, Sequence) else list(value)
        return _of_members(members, getattr(value, "_fields", range(len(members))))
    attributes = getattr(value, "__dict__", None)
    return _grid(attributes) if isinstance(attributes, dict) and attributes else None


def _of_pandas(frame: Any) -> Grid:
    def rows(positions: Sequence[int], shown: slice) -> list[tuple[object, Sequence[object]]]:
        part = frame.iloc[list(positions)].iloc[:, shown]
        return [(label, cells) for label, *cells in part.itertuples(name=None)]

    def order(column: int, ranks: range, descends: bool) -> Sequence[int]:
        series = frame.iloc[:, column]
        if series.dtype == "category":
            values = series.cat.codes.to_numpy()
        elif getattr(series.dtype, "storage", None) == "pyarrow" or hasattr(series.dtype, "tz"):
            values = series.array
        else:
            values = sys.modules["numpy"].asarray(series)
        return ranking.of_array(values, series.isna().to_numpy(), ranks, descends)

    return Grid(len(frame), list(zip(frame.columns, frame.dtypes, strict=True)), rows, order)


def _of_polars(frame: Any) -> Grid:
    def rows(positions: Sequence[int], shown: slice) -> list[tuple[object, Sequence[object]]]:
        part = frame[list(positions)].select(frame.columns[shown])
        return list(zip(positions, part.rows() or [()] * len(positions), strict=True))

    def order(column: int, ranks: range, descends: bool) -> Sequence[int]:
        keys = frame.to_series(column).to_frame("key").with_row_index("position")
        # A lazy frame picks the first rows without sorting, which is slow for many of them.
        keys = keys.lazy() if ranks.stop < _FEW_ROWS else keys
        ranked = keys.sort(["key", "position"], descending=descends, nulls_last=True)
        return list(ranked.lazy().slice(ranks.start, len(ranks)).collect()["position"])

    return Grid(len(frame), list(frame.schema.items()), rows, order)


def _of_array(array: Any) -> Grid:
    table = array[:, None] if array.ndim == 1 else array

    def rows(positions: Sequence[int], shown: slice) -> list[tuple[object, Sequence[object]]]:
        return [(at, list(table[at, shown])) for at in positions]

    def order(column: int, ranks: range, descends: bool) -> Sequence[int]:
        values = table[:, column]
        is_nan = values != values  # noqa: PLR0124
        return ranking.of_array(values, is_nan, ranks, descends)

    names = ["value"] if array.ndim == 1 else range(table.shape[1])
    return Grid(len(table), [(name, array.dtype) for name in names], rows, order)


def _of_members(members: Sequence[Any], labels: Sequence[object]) -> Grid:
    """Dicts get a column for each key, and anything else its type and its value."""
    first = list(itertools.islice(members, 100))
    keys: list[object] = []
    if first and all(isinstance(it, dict) for it in first):
        keys = list(dict.fromkeys(key for it in first for key in itertools.islice(it, 1000)))

    def cell(member: object, column: int) -> object:
        if keys:
            return member.get(keys[column]) if isinstance(member, dict) else None
        return type(member).__name__ if column == 0 else member

    def rows(positions: Sequence[int], shown: slice) -> list[tuple[object, Sequence[object]]]:
        wanted = range(len(columns))[shown]
        return [(labels[at], [cell(members[at], it) for it in wanted]) for at in positions]

    def order(column: int, ranks: range, descends: bool) -> Sequence[int]:
        return ranking.of_list([cell(it, column) for it in members], ranks, descends)

    columns: list[tuple[object, object]] = [(key, "") for key in keys or ["type", "value"]]
    # A range can be longer than any list.
    sorts = None if isinstance(members, range) else order
    return Grid(len(members), columns, rows, sorts, members.__getitem__)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str):
        return _clip(value, _MAX_CELL)
    is_container = isinstance(value, list | tuple | dict | set | frozenset | bytes)
    return _clip(_BRIEF.repr(value) if is_container else str(value), _MAX_CELL)


def _whole_repr(value: object) -> str:
    return repr(value[:_MAX_TEXT] if isinstance(value, bytes | bytearray) else value)


def _clip(text: str, limit: int) -> str:
    return valid(text if len(text) <= limit else f"{text[:limit]}…")
