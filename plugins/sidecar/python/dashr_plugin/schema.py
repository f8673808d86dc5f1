"""From type annotations to JSON Schema, and between JSON and values of those types."""

import dataclasses
import enum
import types
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

SCALARS: dict[Any, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    Path: "string",
    types.NoneType: "null",
}
LISTS = (list, set, frozenset, Sequence)
MAPPINGS = (dict, Mapping)
UNIONS = (Union, types.UnionType)
WRAPPERS = (Annotated, Required, NotRequired)


class Field(NamedTuple):
    """A parameter, or a field of a dataclass or a TypedDict."""

    hint: Any
    is_required: bool
    default: Any = None


def of(hint: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    """The schema of a type. A type that holds itself is left open from there on."""
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin in WRAPPERS:
        texts = [it for it in inner[1:] if isinstance(it, str)]
        return of(inner[0], within) | ({"description": texts[0]} if texts else {})
    if hint in (Any, object) or hint in within:
        return {}
    if origin in SCALARS:
        return {"type": SCALARS[origin]}
    if origin in UNIONS:
        return {"anyOf": [of(it, within) for it in inner]}
    if origin is Literal:
        return {"enum": list(inner)}
    if isinstance(hint, enum.EnumMeta):
        return {"enum": plain(list(hint.__members__.values()))}
    if origin in LISTS or (origin is tuple and inner[1:] in ((), (...,))):
        return {"type": "array", "items": of(inner[0] if inner else Any, within)}
    if origin is tuple:
        return {"type": "array", "minItems": len(inner), "maxItems": len(inner)}
    if origin in MAPPINGS:
        return {"type": "object", "additionalProperties": of(inner[1] if inner else Any, within)}
    if is_record(hint):
        return of_fields(fields_of(hint), (*within, hint))
    raise TypeError(
        f"{hint} has no JSON form; use str, int, float, bool, Path, list, dict, Literal, an enum, "
        "a dataclass or a TypedDict"
    )


def of_fields(fields: Mapping[str, Field], within: tuple[Any, ...] = ()) -> dict[str, Any]:
    properties = {}
    for name, field in fields.items():
        default = {} if field.default is None else {"default": plain(field.default)}
        properties[name] = of(field.hint, within) | default
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name, field in fields.items() if field.is_required],
        "additionalProperties": False,
    }


def is_record(hint: Any) -> bool:
    return is_typeddict(hint) or dataclasses.is_dataclass(hint)


def fields_of(record: Any) -> dict[str, Field]:
    hints = get_type_hints(record, include_extras=True)
    if is_typeddict(record):
        required = record.__required_keys__
        return {
            name: Field(hint, name in required and get_origin(hint) is not NotRequired)
            for name, hint in hints.items()
        }
    missing = dataclasses.MISSING
    return {
        it.name: Field(
            hints[it.name],
            it.default is missing and it.default_factory is missing,
            None if it.default is missing else it.default,
        )
        for it in dataclasses.fields(record)
        if it.init
    }


def load(hint: Any, value: Any) -> Any:
    """The value of this type that some JSON stands for. Raises TypeError or ValueError."""
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin in WRAPPERS:
        return load(inner[0], value)
    if origin in UNIONS:
        for choice in inner:
            try:
                return load(choice, value)
            except (TypeError, ValueError):
                continue
    elif hint in (Any, object) or (origin is Literal and value in inner):
        return value
    elif isinstance(hint, enum.EnumMeta) or (hint is Path and isinstance(value, str)):
        return hint(value)
    elif hint in (int, float) and type(value) in (int, float):
        if hint is float or int(value) == value:
            return hint(value)
    elif origin in SCALARS:
        if type(value) is origin:
            return value
    elif origin in (*LISTS, tuple) and isinstance(value, list):
        is_fixed = origin is tuple and inner[1:] not in ((), (...,))
        hints = inner if is_fixed else (inner[:1] or (Any,)) * len(value)
        items = [load(*pair) for pair in zip(hints, value, strict=True)]
        return items if origin is Sequence else origin(items)
    elif origin in MAPPINGS and isinstance(value, dict):
        return {key: load(inner[1] if inner else Any, it) for key, it in value.items()}
    elif is_record(hint) and isinstance(value, dict):
        return hint(**load_fields(fields_of(hint), value))
    raise TypeError(f"must be {getattr(hint, '__name__', hint)}, not {type(value).__name__}")


def load_fields(fields: Mapping[str, Field], values: Mapping[str, Any]) -> dict[str, Any]:
    loaded = {}
    for name, value in values.items():
        if name not in fields:
            raise TypeError(f"there is no key `{name}`")
        try:
            loaded[name] = load(fields[name].hint, value)
        except (TypeError, ValueError) as error:
            raise TypeError(f"`{name}`: {error}") from None
    for name, field in fields.items():
        if field.is_required and name not in values:
            raise TypeError(f"`{name}` is missing")
    return loaded


def plain(value: Any) -> Any:
    """A value as JSON holds it."""
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: plain(it) for key, it in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(it) for it in value]
    if isinstance(value, PurePath):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {it.name: plain(getattr(value, it.name)) for it in dataclasses.fields(value)}
    raise TypeError(f"a {type(value).__name__} has no JSON form; return plain data")
