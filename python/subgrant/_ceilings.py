"""The built-in ceilings. Each holds only its written form, which the engine reads and judges."""

from __future__ import annotations

from subgrant._errors import AuthorityError
from subgrant._native import Authority, Decision, meet_ceilings, normal_ceiling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from typing_extensions import Self

    Scalar = str | float | bool | None


class Written:
    """A ceiling that the engine judges from its written form. One that it does not know denies."""

    def __init__(self, wire: Mapping[str, Any]) -> None:
        self._wire, self._field, self._description = normal_ceiling(wire)

    @classmethod
    def from_wire(cls, d: Mapping[str, Any]) -> Self:
        ceiling = cls.__new__(cls)
        Written.__init__(ceiling, d)
        return ceiling

    def to_wire(self) -> dict[str, Any]:
        return normal_ceiling(self._wire)[0]

    @property
    def key(self) -> str:
        return str(self._wire["key"])

    @property
    def ctx_field(self) -> str:
        """The member of a call's context that it reads."""
        return self._field

    def permits(self, ctx: Mapping[str, Any]) -> Decision:
        scope = ctx.get("_scope") or self._wire.get("applies_to") or "call"
        return Authority.from_wire({"scopes": [scope], "constraints": [self._wire]}).permits(
            scope, ctx
        )

    def narrow(self, other: Written) -> Self:
        both = meet_ceilings(self._wire, other._wire)
        if both is None:
            message = f"no one ceiling demands both {self.describe()} and {other.describe()}"
            raise AuthorityError(message, "not_narrower", {"constraint": self.key})
        return self.from_wire(both)

    def subsumes(self, other: Written) -> bool:
        """Whether `other` is at least as strict."""
        both = meet_ceilings(self._wire, other._wire)
        return both is not None and Written(both) == other

    def describe(self) -> str:
        return self._description

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Written):
            return NotImplemented
        return (self.key, self._description) == (other.key, other._description)

    def __hash__(self) -> int:
        return hash(self._description)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._description}>"


def _member(name: str) -> Any:
    return property(lambda self: self._wire.get(name))


def _set_member(name: str) -> Any:
    return property(lambda self: frozenset(self._wire[name]))


class RowLimit(Written):
    """The most `rows` of one call."""

    max_rows: float = _member("max")

    def __init__(self, max_rows: float) -> None:
        super().__init__({"key": "max_rows", "max": max_rows})


class SpendCap(Written):
    """The most `spend` of one call. For a total, use `Budget`."""

    max_spend: float = _member("max")

    def __init__(self, max_spend: float) -> None:
        super().__init__({"key": "max_spend", "max": max_spend})


class CallLimit(Written):
    """The most calls that an agent and all below it may make, of one scope if it is given."""

    max_calls: float = _member("max")
    applies_to: str | None = _member("applies_to")

    def __init__(self, max_calls: float, applies_to: str | None = None) -> None:
        wire = {"key": "max_calls", "max": max_calls}
        if applies_to is not None:
            wire |= {"key": f"max_calls[{applies_to}]", "type": "max_calls"}
            wire |= {"applies_to": applies_to}
        super().__init__(wire)


class Budget(Written):
    """The total of `field` that an agent and all below it may use. It is never refunded."""

    field: str = _member("field")
    limit: float = _member("max")

    def __init__(self, field: str, limit: float) -> None:
        super().__init__(
            {"key": f"budget[{field}]", "type": "budget", "field": field, "max": limit}
        )


class EgressRank(Written):
    """How far data may travel: `none`, `internal` or `any`."""

    level: str = _member("rank")

    def __init__(self, level: str) -> None:
        super().__init__({"key": "egress", "rank": level})


class Allow(Written):
    """The only values that the context's `field`, or else `key`, may have."""

    one_of: frozenset[Scalar] = _set_member("one_of")
    field: str | None = _member("field")

    def __init__(self, key: str, one_of: Iterable[Scalar], field: str | None = None) -> None:
        super().__init__({"key": key, "type": "allow", "one_of": _listed(one_of), "field": field})


class Deny(Written):
    """Values that the context's `field`, or else `key`, may not have."""

    not_one_of: frozenset[Scalar] = _set_member("not_one_of")
    field: str | None = _member("field")

    def __init__(self, key: str, not_one_of: Iterable[Scalar], field: str | None = None) -> None:
        members = _listed(not_one_of)
        super().__init__({"key": key, "type": "deny", "not_one_of": members, "field": field})


class Prefix(Written):
    """Text that a member of the context must start with. For paths, use the `under` rule."""

    prefix: str = _member("prefix")
    field: str | None = _member("field")

    def __init__(self, key: str, prefix: str, field: str | None = None) -> None:
        super().__init__({"key": key, "type": "prefix", "prefix": prefix, "field": field})


def _listed(values: Iterable[Scalar]) -> list[Scalar]:
    members = list(values)
    if isinstance(values, str) or any(isinstance(each, list | tuple | dict) for each in members):
        raise TypeError("give a collection of strings, numbers, booleans or None")
    return members


# The extension calls the rest.

_CLASSES: dict[str, type[Written]] = {
    "max_rows": RowLimit,
    "max_spend": SpendCap,
    "max_calls": CallLimit,
    "budget": Budget,
    "egress": EgressRank,
    "allow": Allow,
    "deny": Deny,
    "prefix": Prefix,
}


def from_wire(wire: Mapping[str, Any]) -> Written:
    return _CLASSES.get(wire.get("type", wire["key"]), Written).from_wire(wire)


def examine(ceiling: Any) -> tuple[Any, bool]:
    """A ceiling's written form, and whether it has code of its own."""
    if not hasattr(ceiling, "to_wire") or not hasattr(ceiling, "permits"):
        raise ValueError(f"{ceiling!r} is not a ceiling: it needs `permits` and `to_wire`")
    return ceiling.to_wire(), getattr(type(ceiling), "permits", None) is not Written.permits


def strictest(ceilings: tuple[Any, ...]) -> Any:
    """Of the ceilings with one key, one that all the others subsume, or else the first."""
    for ceiling in ceilings:
        others = (other for other in ceilings if other is not ceiling)
        if all(type(other) is type(ceiling) and other.subsumes(ceiling) for other in others):
            return ceiling
    return ceilings[0] if ceilings else None


def metered_field(ceiling: Any) -> str | None:
    is_metered = getattr(ceiling, "metered", False) or ceiling.key.startswith("max_")
    return str(getattr(ceiling, "ctx_field", ceiling.key)) if is_metered else None
