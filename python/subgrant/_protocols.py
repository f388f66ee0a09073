"""What the user's own objects must offer."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import Any, Protocol, TypeAlias, runtime_checkable

from subgrant._native import Decision, VerifyingKey

# The key itself, its PEM, JWK or hex text, its raw or DER bytes, or the path of its file.
PublicKey: TypeAlias = VerifyingKey | str | bytes | PathLike[str]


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
    """Holds a private key: a `SigningKey`, or your own client of a KMS."""

    @property
    def public_key(self) -> PublicKey:
        """The Ed25519 or P-256 public key."""

    def sign(self, message: bytes, /) -> bytes:
        """Sign the unhashed message. An ES256 signature is DER, or `r` then `s`."""
