"""Arguments are rebuilt as plain values, and nothing that they control is called."""

import collections
import datetime
import decimal
import enum
import pathlib
import uuid

import pydantic
import pytest

from subgrant import Authority, Guard, SpendCap


class Colour(enum.Enum):
    RED = "red"


class Address(pydantic.BaseModel):
    city: str


def recorded(args):
    root = Guard.issue("root", Authority({"a.b"}))
    assert root.check("a.b", args={"value": args})
    assert root.check("a.b", args={"value": None})
    return root, root.audit_log().entries[1]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        ((1, 2.0), [1, 2]),
        ({"b", "a"}, ["a", "b"]),
        (Colour.RED, "red"),
        (decimal.Decimal("0.10"), 0.1),
        (pathlib.PurePosixPath("kb/a.md"), "kb/a.md"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (datetime.date(2026, 1, 2), "2026-01-02"),
        (collections.OrderedDict(a=1), {"a": 1}),
        (Address(city="Oslo"), {"city": "Oslo"}),
    ],
)
def test_well_known_types_hash_as_their_plain_form(value, plain):
    root, entry = recorded(value)
    root.check("a.b", args={"value": plain})
    assert root.audit_log().entries[-1]["authorized_params_hash"] == entry["authorized_params_hash"]


def watched(base, calls, *args):
    def spy(name):
        def method(self, *given):
            calls.append(name)
            return getattr(base, name)(self, *given)

        return method

    names = ("__getattribute__", "__iter__", "__len__", "__str__", "__repr__", "__eq__", "__le__")
    return type("Watched", (base,), {name: spy(name) for name in names})(*args)


@pytest.mark.parametrize(("base", "args"), [(object, ()), (str, ("a",)), (int, (1,)), (dict, ())])
def test_an_unknown_object_is_never_called_has_no_hash_and_fails_rules(base, args):
    calls = []
    value = watched(base, calls, *args)
    assert recorded(value)[1]["params_hash_reason"] == "unsupported"
    ruled = Guard.issue("root", Authority({"a.b": {"args": {"value": {"not_one_of": ["x"]}}}}))
    assert not ruled.check("a.b", args={"value": value})
    assert calls == []


def test_cycles_blow_ups_and_lone_surrogates_end_quickly_with_no_hash():
    cycle, wide = [], []
    cycle += [cycle, cycle]
    for _ in range(60):
        wide = [wide, wide]
    for value in (cycle, wide, "\ud800", {1: 2}, 10**30, decimal.Decimal("0.1000000000000000001")):
        assert recorded(value)[1]["params_hash_reason"] == "unsupported"


def test_a_decimal_is_a_number_in_the_context():
    root = Guard.issue("root", Authority({"a.b"}, [SpendCap(10)]))
    assert root.check("a.b", context={"spend": decimal.Decimal("9.99")})
    assert not root.check("a.b", context={"spend": decimal.Decimal("10.01")})
    assert not root.check("a.b", context="spend")
