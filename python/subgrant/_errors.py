"""The exceptions. Each refusal carries a stable reason code, so there are few classes."""

from __future__ import annotations

TYPE_CHECKING = False  # `typing` alone would double the time that `import subgrant` takes.
if TYPE_CHECKING:
    from typing import Any

    from subgrant._native import Decision


class AuthorityError(Exception):
    """A delegation or hand-off was refused. `reason` is a `ReasonCode`."""

    def __init__(
        self, message: str, reason: str = "", detail: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.detail = detail or {}


class AuthorityDenied(Exception):
    """A call was denied where a denial raises."""

    def __init__(self, decision: Decision, message: str | None = None) -> None:
        super().__init__(message or decision.explain())
        self.decision = decision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision, str(self))


class CommittedAuditError(RuntimeError):
    """The entry is in the ledger, but a sink failed. Do not retry the call."""

    def __init__(
        self, message: str, entry: dict[str, Any], decision: Decision | None = None
    ) -> None:
        super().__init__(message)
        self.entry = entry
        self.decision = decision


class DuplicateOutcomeError(ValueError):
    """The call already has an outcome."""


class PolicyError(ValueError):
    """A policy was refused. The message names each fault and its place."""


class StoreError(OSError):
    """The ledger cannot be read or written, or does not verify."""


class TokenError(ValueError):
    """A chain of tokens was refused. `reason` is the draft's name for the refusal."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
