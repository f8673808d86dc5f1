"""Values from the sandbox. They come as JSON, and only the types named here are ever built."""

import base64
import datetime
import decimal
import importlib
import json
import pathlib
from collections.abc import Callable
from typing import Any

from ._results import Error

# NumPy's kinds of plain bytes. An array of any other would hold pointers.
_RAW_KINDS = "biufcmMSU"


def loads(text: str) -> Any:
    try:
        return json.loads(text, object_hook=lambda it: _BUILDERS[it["type"]](it["value"]))
    except ImportError as error:
        raise Error(f"that value needs `{error.name}` here too; install it") from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Error(f"the kernel sent a value that cannot be read: {error!r}") from error


def _array(parts: list[Any]) -> Any:
    numpy, (name, shape, data) = importlib.import_module("numpy"), parts
    if not isinstance(data, bytes):
        return numpy.fromiter(data, dtype=object, count=len(data)).reshape(shape)
    if numpy.dtype(name).kind not in _RAW_KINDS:
        raise ValueError(f"an array of {name} cannot be made from bytes")
    return numpy.frombuffer(data, dtype=name).reshape(shape).copy()


def _column(parts: list[Any]) -> Any:
    pandas, (name, values) = importlib.import_module("pandas"), parts
    try:
        return pandas.Series(values, dtype=name)
    except (ImportError, TypeError, ValueError):
        # The caller's pandas may lack that type.
        return pandas.Series(values)


def _index(parts: list[Any]) -> Any:
    pandas, (names, levels) = importlib.import_module("pandas"), parts
    if len(levels) == 1:
        return pandas.Index(_column(levels[0])).set_names(names)
    return pandas.MultiIndex.from_arrays([_column(it) for it in levels], names=names)


def _series(parts: list[Any]) -> Any:
    name, index, column = parts
    series = _column(column).set_axis(index)
    series.name = name
    return series


def _frame(parts: list[Any]) -> Any:
    pandas, (names, index, columns) = importlib.import_module("pandas"), parts
    frame = pandas.DataFrame(dict(enumerate(map(_column, columns))), index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis="columns")


def _polars_series(parts: list[Any]) -> Any:
    polars, (name, kind, values) = importlib.import_module("polars"), parts
    numbers = (
        polars.Int8,
        polars.Int16,
        polars.Int32,
        polars.Int64,
        polars.Float32,
        polars.Float64,
    )
    others = (polars.UInt8, polars.UInt16, polars.UInt32, polars.UInt64, polars.Boolean)
    known = {str(it): it for it in (*numbers, *others, polars.String, polars.Date)}
    return polars.Series(name, values, dtype=known.get(kind))


_BUILDERS: dict[str, Callable[[Any], object]] = {
    "bytes": base64.b64decode,
    "complex": complex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "decimal": decimal.Decimal,
    "dict": dict,
    "float": float,
    "frozenset": frozenset,
    "numpy.ndarray": _array,
    "pandas.DataFrame": _frame,
    "pandas.Index": _index,
    "pandas.Series": _series,
    "path": pathlib.Path,
    "polars.DataFrame": lambda columns: importlib.import_module("polars").DataFrame(columns),
    "polars.Series": _polars_series,
    "set": set,
    "time": datetime.time.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "tuple": tuple,
}
