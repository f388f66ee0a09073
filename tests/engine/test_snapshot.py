"""Arguments are rebuilt as plain values, and nothing that they control is called."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import typing
import uuid

import pydantic
import pytest

from subgrant import Authority, Guard, SpendCap


class Colour(enum.Enum):
    RED = "red"


class Address(pydantic.BaseModel):
    city: str


@dataclasses.dataclass
class Payment:
    amount: int
    unit: typing.ClassVar[str] = "EUR"


@dataclasses.dataclass(slots=True, frozen=True)
class Batch:
    payments: list


class Point(typing.NamedTuple):
    x: int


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
        (Batch([Payment(5)]), {"payments": [{"amount": 5}]}),
        (Point(1), {"x": 1}),
        (datetime.timedelta(days=1, milliseconds=500), 86400.5),
        ({1: "a"}, {"1": "a"}),
        (decimal.Decimal(2**64 - 1), 2**64 - 1),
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
    inexact = decimal.Decimal("0.1000000000000000001")
    for value in (cycle, wide, "\ud800", {1: 2, "1": 3}, 2**64, inexact):
        assert recorded(value)[1]["params_hash_reason"] == "unsupported"


def test_numpy_values_pass_rules():
    numpy = pytest.importorskip("numpy")
    root = Guard.issue("root", Authority({"a.b": {"args": {"x": {"max": 9}}}}))
    for kind in (numpy.int8, numpy.uint64, numpy.float16, lambda n: numpy.array([1, n])):
        assert root.check("a.b", args={"x": kind(9)})
        assert not root.check("a.b", args={"x": kind(10)})


def test_a_field_that_is_computed_is_not_read_and_the_denial_names_its_argument():
    class Shifting(Payment):
        amount = property(lambda _: pytest.fail("it was read"), lambda *_: None)

    class Moved(Point):
        x = property(lambda _: pytest.fail("it was read"))

    root = Guard.issue("root", Authority({"a.b": {"ask": True}}))
    assert root.check("a.b", args={"order": Payment(1)}).reasons[0].code == "approval_required"
    for value in (Shifting(1), Moved(1), [b"bytes"]):
        [reason] = root.check("a.b", args={"note": "hi", "order": value}).reasons
        assert reason.code == "no_authority"
        assert 'the argument "order" is not a plain value' in reason.message


def test_a_decimal_is_a_number_in_the_context():
    root = Guard.issue("root", Authority({"a.b"}, [SpendCap(10)]))
    assert root.check("a.b", context={"spend": decimal.Decimal("9.99")})
    assert not root.check("a.b", context={"spend": decimal.Decimal("10.01")})
    assert not root.check("a.b", context="spend")
