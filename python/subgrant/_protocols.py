"""What the user's own objects must offer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from subgrant._native import Decision, VerifyingKey


@runtime_checkable
class Ceiling(Protocol):
    """A bound of your own. With `register_ceiling`, other processes read it by `from_wire`."""

    @property
    def key(self) -> str: ...

    def permits(self, ctx: Mapping[str, Any]) -> Decision:
        """Judge a call's context, in which `_scope` is its scope. An error denies."""

    def narrow(self, other: Any) -> Any:
        """The one ceiling that demands what both do."""

    def subsumes(self, other: Any) -> bool:
        """Whether `other` is at least as strict."""

    def to_wire(self) -> dict[str, Any]:
        """The JSON form, with `key`."""


class Signer(Protocol):
    """A private key: a `SigningKey`, or your own class for one that is kept in a KMS."""

    @property
    def verifying_key(self) -> VerifyingKey: ...

    def sign(self, message: bytes, /) -> bytes:
        """Sign a message that is not hashed yet. An ES256 signature may be in ASN.1 DER."""
