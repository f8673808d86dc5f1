"""What a person can be shown of a value or an exception, beyond the text that the model gets."""

import contextlib
import traceback
from typing import Any

from IPython.utils.dir2 import get_real_method

_MAX_HTML = 200_000
_MAX_TRACEBACK = 50_000
_MAX_COLUMNS = 40
_MAX_CELL = 100
# A table with more rows than the first keeps the second of its start and of its end.
_WHOLE_ROWS, _ENDS = 60, 5


def of_value(value: object, text: str) -> dict[str, Any] | None:
    """The value's other forms, if it has any. One that fails to be made is left out."""
    forms: dict[str, Any] = {}
    with contextlib.suppress(Exception):
        method = get_real_method(value, "_repr_html_")
        html = method() if method else None
        if isinstance(html, str) and len(html) <= _MAX_HTML:
            forms["html"] = valid(html)
    with contextlib.suppress(Exception):
        library = type(value).__module__.partition(".")[0]
        if library in ("pandas", "polars") and type(value).__name__ == "DataFrame":
            forms["table"] = _table(value, is_pandas=library == "pandas")
    return {"text": valid(text), **forms} if forms and len(text) <= _MAX_HTML else None


def of_error(error: BaseException, described: str) -> dict[str, str]:
    """An exception, with the words in which the model is told of it."""
    last = traceback.format_exception_only(error)[-1]
    return {
        "name": type(error).__name__,
        "message": valid(last.partition(": ")[2].strip()[:_MAX_TRACEBACK]),
        "traceback": valid(described[-_MAX_TRACEBACK:]),
    }


def valid(text: str) -> str:
    """A text without lone surrogates."""
    return text.encode(errors="backslashreplace").decode()


def _table(frame: Any, *, is_pandas: bool) -> dict[str, Any]:
    def rows(part: Any) -> list[list[str]]:
        if is_pandas:
            found = part.iloc[:, :_MAX_COLUMNS].itertuples(name=None)
        else:
            found = part[:, :_MAX_COLUMNS].rows()
        return [[_cell(value) for value in row] for row in found]

    index = [frame.index.name or ""] if is_pandas else []
    if len(frame) <= _WHOLE_ROWS:
        shown = rows(frame)
    else:
        shown = [*rows(frame.head(_ENDS)), [], *rows(frame.tail(_ENDS))]
    return {
        "columns": [_cell(name) for name in (*index, *frame.columns[:_MAX_COLUMNS])],
        "rows": shown,
        "shape": frame.shape,
    }


def _cell(value: object) -> str:
    text = str(value)
    if isinstance(value, float):
        is_plain = 0.01 <= abs(value) < 1e15
        text = f"{value:.4f}".rstrip("0").rstrip(".") if is_plain else f"{value:.4g}"
    return valid(text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}…")
