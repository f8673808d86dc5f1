"""A value as JSON, for a program outside the sandbox that must never unpickle anything from it.

Every object in the JSON is `{"type": ..., "value": ...}`, so no data can pass for a type.
"""

import base64
import dataclasses
import datetime
import decimal
import json
import math
import pathlib
import sys
from collections.abc import Mapping
from typing import Any

_MAX_BYTES = 100 << 20
_LIBRARY_TYPES = [
    ("pandas", "DataFrame"),
    ("pandas", "Series"),
    ("pandas", "Index"),
    ("polars", "DataFrame"),
    ("polars", "Series"),
    ("numpy", "ndarray"),
    ("numpy", "generic"),
]
_TOO_LARGE = f"it is over {_MAX_BYTES >> 20} MiB as data; have a cell write it to a file"


def dumps(value: object) -> str:
    """The JSON text, or an error that says which part has none."""
    text = json.dumps(_encode(value), separators=(",", ":"))
    if len(text) > _MAX_BYTES:
        raise ValueError(_TOO_LARGE)
    return text


def library_type(value: object) -> str | None:
    """Such as `pandas.DataFrame`. No library is imported to find out."""
    for library, name in _LIBRARY_TYPES:
        if isinstance(value, getattr(sys.modules.get(library), name, ())):
            return f"{library}.{name}"
    return None


def _encode(value: Any) -> object:
    if name := library_type(value):
        return _of_library(name, value)
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else _typed("float", repr(value))
        case list():
            return [_encode(it) for it in value]
        case Mapping():
            return _typed("dict", [[_encode(key), _encode(it)] for key, it in value.items()])
        case tuple():
            return _typed("tuple", [_encode(it) for it in value])
        case set() | frozenset():
            kind = "set" if isinstance(value, set) else "frozenset"
            return _typed(kind, [_encode(it) for it in value])
        case bytes() | bytearray():
            return _typed("bytes", base64.b64encode(value).decode())
        case _ if type(value).__name__ in ("NAType", "NaTType"):
            return None
        case datetime.datetime():
            return _typed("datetime", value.isoformat())
        case datetime.date():
            return _typed("date", value.isoformat())
        case datetime.time():
            return _typed("time", value.isoformat())
        case datetime.timedelta():
            return _typed("timedelta", [value.days, value.seconds, value.microseconds])
        case complex():
            return _typed("complex", str(value))
        case decimal.Decimal():
            return _typed("decimal", str(value))
        case pathlib.PurePath():
            return _typed("path", str(value))
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return _encode({it.name: getattr(value, it.name) for it in dataclasses.fields(value)})
    raise TypeError(f"a `{type(value).__name__}` is not plain data; convert it in a cell first")


def _of_library(name: str, value: Any) -> object:
    match name:
        case "numpy.generic":
            is_time = value.dtype.kind in "mM"
            return _encode((value.astype(f"{value.dtype.kind}8[us]") if is_time else value).item())
        case "numpy.ndarray":
            if value.nbytes > _MAX_BYTES:
                raise ValueError(_TOO_LARGE)
            is_raw = value.dtype.kind in "biufcmMSU"
            data = value.tobytes() if is_raw else value.ravel().tolist()
            return _typed(name, [value.dtype.str, list(value.shape), _encode(data)])
        case "pandas.Index":
            levels = [value.get_level_values(it) for it in range(value.nlevels)]
            return _typed(name, [_encode(list(value.names)), [_column(it) for it in levels]])
        case "pandas.Series":
            return _typed(name, [_encode(value.name), _encode(value.index), _column(value)])
        case "pandas.DataFrame":
            if value.memory_usage().sum() > _MAX_BYTES:
                raise ValueError(_TOO_LARGE)
            columns = [_column(value.iloc[:, it]) for it in range(value.shape[1])]
            return _typed(name, [_encode(value.columns), _encode(value.index), columns])
        case "polars.Series":
            return _typed(name, [value.name, str(value.dtype), _encode(value.to_list())])
        case _:
            if value.estimated_size() > _MAX_BYTES:
                raise ValueError(_TOO_LARGE)
            return _typed(name, [_encode(it) for it in value.get_columns()])


def _column(values: Any) -> list[object]:
    """The name of a pandas column's type, and its values."""
    is_numpy = isinstance(values.dtype, sys.modules["numpy"].dtype)
    return [str(values.dtype), _encode(values.to_numpy() if is_numpy else values.tolist())]


def _typed(kind: str, value: object) -> dict[str, object]:
    return {"type": kind, "value": value}
