"""Well-known types as built-in values, for the snapshot of a call's arguments.

Types are matched exactly, because a subclass could show a rule one value and the tool another.
"""

from __future__ import annotations

import dataclasses
import sys
from collections import namedtuple
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

# As many as the snapshot takes. A larger array is not copied only to be refused.
_MOST_ITEMS = 1_000_000


def _exact_number(number: Any) -> Any:
    """A `Decimal` or a `Fraction` as the integer or the float that is written the same."""
    rounded = float(number)
    if abs(rounded) <= 2**64 and number == int(number):
        return int(number)
    return rounded if type(number)(repr(rounded)) == number else NotImplemented


def _seconds(span: Any) -> Any:
    microseconds = (span.days * 86_400 + span.seconds) * 10**6 + span.microseconds
    return _exact_number(Decimal(f"{microseconds}e-6"))


def _numpy(value: Any) -> Any:
    if value.size > _MOST_ITEMS or value.dtype.kind == "m":
        return NotImplemented
    # As a Python value, a time in nanoseconds would be a bare number.
    return (value.astype(str) if value.dtype.kind == "M" else value).tolist()


def _sorted_set(items: Any) -> Any:
    kinds = {type(item) for item in items}
    return sorted(items) if kinds <= {str} or kinds <= {int, float} else NotImplemented


def _iso(moment: Any) -> Any:
    # Any other time zone is the value's own code.
    zone = type(getattr(moment, "tzinfo", None))
    known = zone.__module__ in ("builtins", "datetime", "zoneinfo", "pydantic_core._pydantic_core")
    return moment.isoformat() if known else NotImplemented


def _items(mapping: Any) -> Any:
    items = list(dict.items(mapping))
    return dict(items) if all(type(name) in (str, int) for name, _ in items) else NotImplemented


def _of_class(kind: type, name: str) -> Any:
    """What `kind` or a base defines under `name`, found without running their code."""
    bases = vars(type)["__mro__"].__get__(kind)
    members = (vars(type)["__dict__"].__get__(base) for base in bases)
    return next((each[name] for each in members if name in each), None)


def _dataclass(value: Any, fields: dict[str, Any]) -> Any:
    """Its fields, if each is stored as it is read. A property could give the tool another value."""
    kind = type(value)
    storage = _of_class(kind, "__dict__")
    stored = storage.__get__(value) if type(storage) is GetSetDescriptorType else {}
    members = {}
    for name, field in fields.items():
        if field._field_type is not vars(dataclasses)["_FIELD"]:
            continue
        declared = _of_class(kind, name)
        if type(declared) is MemberDescriptorType:
            members[name] = declared.__get__(value)
        elif _of_class(type(declared), "__get__") is not None:
            return NotImplemented
        else:
            members[name] = dict.get(stored, name, declared)
    return members


def _named_tuple(value: Any, names: tuple[str, ...]) -> Any:
    kind = type(value)
    readers = ("__iter__", "__getitem__", "__len__")
    is_standard = all(_of_class(kind, name) is vars(tuple)[name] for name in readers)
    if not is_standard or any(type(_of_class(kind, name)) is not _TUPLE_FIELD for name in names):
        return NotImplemented
    return dict(zip(names, value, strict=True))


_TUPLE_FIELD = type(vars(namedtuple("_Sample", "field"))["field"])


_CONVERSIONS: list[tuple[str, tuple[str, ...], Callable[[Any], Any]]] = [
    ("builtins", ("set", "frozenset"), _sorted_set),
    ("collections", ("Counter", "OrderedDict", "defaultdict"), _items),
    ("collections", ("deque",), list),
    ("datetime", ("date", "datetime", "time"), _iso),
    ("datetime", ("timedelta",), _seconds),
    ("decimal", ("Decimal",), _exact_number),
    ("fractions", ("Fraction",), _exact_number),
    ("ipaddress", ("IPv4Address", "IPv4Network", "IPv6Address", "IPv6Network"), str),
    ("numpy", ("bool_", "datetime64", "ndarray", "str_", "float16", "float32", "float64"), _numpy),
    ("numpy", ("int8", "int16", "int32", "int64", "intc", "longlong"), _numpy),
    ("numpy", ("uint8", "uint16", "uint32", "uint64", "uintc", "ulonglong"), _numpy),
    ("pathlib", ("PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"), str),
    ("pydantic.networks", ("AnyHttpUrl", "AnyUrl", "HttpUrl"), str),
    ("types", ("SimpleNamespace",), vars),
    ("uuid", ("UUID",), str),
]


def plain(value: Any) -> Any:
    """`value` one step nearer to JSON, or `NotImplemented`."""
    kind = type(value)
    for module, names, convert in _CONVERSIONS:
        if any(kind is getattr(sys.modules.get(module), name, None) for name in names):
            return convert(value)
    if issubclass(kind, Enum):
        return vars(Enum)["__dict__"].__get__(value)["_value_"]
    model = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    if model is not None and type.__subclasscheck__(model, kind):
        slots = vars(model)
        extra = slots["__pydantic_extra__"].__get__(value) or {}
        return {**extra, **slots["__dict__"].__get__(value)}
    return _record(value)


def _record(value: Any) -> Any:
    """A dataclass or a named tuple as a mapping, unless its class changes how fields are read."""
    kind = type(value)
    reader = _of_class(kind, "__getattribute__")
    fields, names = _of_class(kind, "__dataclass_fields__"), _of_class(kind, "_fields")
    if type(fields) is dict and reader is vars(object)["__getattribute__"]:
        # One that is also a list or a mapping holds more than its fields.
        is_container = issubclass(kind, (dict, list, set, str, tuple))
        return NotImplemented if is_container else _dataclass(value, fields)
    if type(names) is tuple and issubclass(kind, tuple) and reader is tuple.__getattribute__:
        return _named_tuple(value, names)
    return NotImplemented
