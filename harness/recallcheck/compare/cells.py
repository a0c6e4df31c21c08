"""Ids, vectors, objects and times, from the forms that files give them in."""

import ast
import json
import re
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from dateutil import parser

from recallcheck.compare.records import Place
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import Vector
from recallcheck.model.time import from_micros, to_micros
from recallcheck.model.validation import unique_keys

_NUMPY_SCALAR = re.compile(r"np\.(?:float|u?int)\d+\(([^()]*)\)")
_ARRAY = re.compile(r"(?:array|tensor)\((\[[^\]]*\])[^\[]*\)")  # dtype and the like may follow
_NAMED = re.compile(r"""\s*\{\s*["'}]""")  # unlike {0.1,0.2}, an array of Postgres


def identifier(value: object, field: str) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # what a data frame makes of integers
    if isinstance(value, int | UUID | Decimal) and not isinstance(value, bool):
        value = str(value)
    if not isinstance(value, str):
        raise InvalidInput(f"{field} must be text or a whole number, not {type(value).__name__}")
    valid.identifier(value, field)
    return value


def vector(value: object) -> Vector:
    if isinstance(value, np.ndarray) and value.dtype == np.float32 and value.ndim == 1:
        return value
    if isinstance(value, str):
        value = _components(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list) and set(map(type, value)) <= {float, int, str}:
        with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
            return np.array(value, dtype=np.float64).astype(np.float32)
    raise InvalidInput("embedding is not a list of numbers")


def named_vectors(value: object) -> dict[str, Any] | None:
    """The dense ones, if the value is an object of vectors. Sparse and multivectors are not."""
    if not (isinstance(value, dict) or (isinstance(value, str) and _NAMED.match(value))):
        return None
    return {
        name: each
        for name, each in mapping(value, "embedding").items()
        if isinstance(each, list | np.ndarray) and len(each) and np.isscalar(each[0])
    }


def _components(text: str) -> list[str]:
    inner = _NUMPY_SCALAR.sub(r"\1", text.strip()) if "np." in text else text.strip()
    if printed := _ARRAY.fullmatch(inner):
        inner = printed[1]
    unclosed = inner.startswith("array(") or (inner[:1] in "[({") != (inner[-1:] in "])}")
    if unclosed or "..." in inner or "…" in inner:
        raise InvalidInput("embedding was cut short when the file was written")
    inner = inner.strip("[](){} ")
    if ";" in inner:
        return inner.replace(",", ".").split(";")
    return inner.split("," if "," in inner else None)


class _Plain(ast.NodeTransformer):
    """NumPy 2 prints 1 as `np.int64(1)`, and True as `np.True_`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_scalar = re.fullmatch(r"np\.((float|u?int)\d+|str_)", ast.unparse(node.func))
        return node.args[0] if is_scalar and len(node.args) == 1 else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        flag = {"np.True_": True, "np.False_": False}.get(ast.unparse(node))
        return node if flag is None else ast.Constant(flag)


def mapping(value: object, field: str) -> dict[str, Any]:
    """An object, or one written as JSON or as Python prints it."""
    if isinstance(value, str):
        try:
            value = json.loads(value, object_pairs_hook=unique_keys)
        except (json.JSONDecodeError, RecursionError):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                value = ast.literal_eval(_Plain().visit(ast.parse(str(value).strip(), mode="eval")))
    if value is None:
        return {}
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InvalidInput(f'{field} must be a JSON object, such as {{"topic": "pets"}}')
    return value


_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d{1,2})?")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\d{6})?")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}")


class Times:
    """One column. 01/02/2024 is read only if another row shows whether the day comes first."""

    def __init__(self, field: str = "created_at") -> None:
        self._field = field
        self._found: list[datetime | None] = []
        self._doubtful: list[tuple[int, Place, str]] = []
        self._day_first: set[bool] = set()

    def add(self, value: object, place: Place) -> None:
        moment = None
        text = str(value).strip()
        if isinstance(value, datetime):
            moment = _in_utc(self._field, value)
        elif isinstance(value, date):
            moment = datetime.combine(value, time(), UTC)
        elif not isinstance(value, str | int | float | Decimal | None):
            raise InvalidInput(f"{self._field} must be a time, not {type(value).__name__}")
        elif _NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
            moment = _of_epoch(self._field, Decimal(text))
        elif value is not None:
            moment = self._of_text(text, place)
        self._found.append(moment)

    def _of_text(self, text: str, place: Place) -> datetime | None:
        with suppress(ValueError):
            if not text.isdigit():
                return _in_utc(self._field, datetime.fromisoformat(text))
        if _YEAR_FIRST.match(text) or not (numbers := _DAY_AND_MONTH.search(text)):
            return _parse(self._field, text, day_first=False)
        first, second = map(int, numbers.groups())
        moment = _parse(self._field, text, day_first=first > 12)
        if max(first, second) > 12:
            self._day_first.add(first > 12)
        elif first != second:
            self._doubtful.append((len(self._found), place, text))
        return moment

    def finish(self) -> list[datetime | None]:
        for index, place, text in self._doubtful:
            if len(self._day_first) != 1:
                raise place.error(
                    f"{self._field} {text!r:.60} is ambiguous: it may be day/month or month/day. "
                    "Write it as YYYY-MM-DD"
                )
            self._found[index] = _parse(self._field, text, day_first=True in self._day_first)
        return self._found


def _in_utc(field: str, moment: datetime) -> datetime:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return from_micros(to_micros(aware, field))


def _of_epoch(field: str, number: Decimal) -> datetime:
    """Seconds, or milli-, micro- or nanoseconds: the first that comes before the year 5138."""
    for per_second in 1, 10**3, 10**6, 10**9:
        if abs(number) < 10**11 * per_second:
            with suppress(OverflowError):
                return from_micros(round(number * 10**6 / per_second))
    raise InvalidInput(f"{field} {number:.6g} is out of range for an epoch time")


def _parse(field: str, text: str, day_first: bool) -> datetime:
    with suppress(ValueError, OverflowError, Warning), warnings.catch_warnings():
        warnings.simplefilter("error")  # a time zone that it does not know
        # What a text leaves out is taken from the default, so two defaults show it.
        defaults = (datetime(year, month, month, tzinfo=UTC) for year, month in [(4, 1), (8, 3)])
        one, other = (parser.parse(text, default=day, dayfirst=day_first) for day in defaults)
        if one == other:
            return _in_utc(field, one)
    raise InvalidInput(f"{field} is not a time; write it as ISO 8601 or as an epoch number")
