"""What `subgrant check`, `diff`, `learn` and `why` find, as values for your own tests.

A policy is a file's path, or a mapping shaped like the file. One that does not load raises
`PolicyError`. A ledger is whatever `subgrant.evidence.verify` takes, such as a path, a `Run` or
the id of a run in `store`, which defaults to `$SUBGRANT_STORE`, or else `.subgrant`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from subgrant import _native
from subgrant._native import Authority
from subgrant.evidence import _Evidence, _source

__all__ = [
    "Change",
    "ChangedCall",
    "Checked",
    "Diff",
    "Example",
    "Explanation",
    "Held",
    "Holding",
    "Learned",
    "LeftOut",
    "Mark",
    "Obstacle",
    "Origin",
    "PolicyWarning",
    "Replay",
    "Updated",
    "check",
    "diff",
    "learn",
    "update",
    "why",
]

_Path = str | os.PathLike[str]
_Policy = _Path | Mapping[str, Any]


def check(
    policy: _Policy,
    *,
    store: _Path | None = None,
    vars: Mapping[str, Any] | None = None,
    within: _Policy | None = None,
) -> Checked:
    """Find what is doubtful in a policy, and what each agent ends up holding.

    `store` is not opened: its place tells which grants could reach it. A variable that `vars`
    leaves out has a stand-in, such as `__tenant__`. `within` is the policy above this one.
    """
    warnings, holdings, is_complete = _native.check_policy(policy, store, dict(vars or {}), within)
    return Checked(
        warnings=[PolicyWarning(**warning) for warning in warnings],
        holdings=[Holding(agent=chain[-1], chain=chain, authority=it) for chain, it in holdings],
        is_complete=is_complete,
    )


def diff(
    old: _Policy,
    new: _Policy,
    *,
    replay: Sequence[_Evidence] = (),
    store: _Path | None = None,
    vars: Mapping[str, Any] | None = None,
    within: _Policy | None = None,
) -> Diff:
    """Say what each agent gains and loses when `new` replaces `old`.

    The folders of both start beside `new`'s file, or beside `old`'s if `new` is a mapping.
    Each ledger in `replay` is also decided under both. `vars` and `within` apply to both.
    """
    gains, losses, replays = _native.diff_policies(
        old, new, _sources(replay), store, dict(vars or {}), within
    )
    return Diff(
        widens=bool(gains),
        gains=[_change(**gain) for gain in gains],
        losses=[_change(**loss) for loss in losses],
        replay=[_replay(**each) for each in replays],
    )


def learn(
    *ledgers: _Evidence,
    store: _Path | None = None,
    output: _Path | None = None,
    strict: bool = False,
    exact: bool = False,
) -> Learned:
    """Write a policy from recorded runs: by default, all that `store` observed.

    With `output` it is saved there, and a file that it replaces is kept. Its folders are relative
    to that file, or else to the working directory. `strict` and `exact` are the command's flags.
    """
    sources = _sources(ledgers) if ledgers else None
    fields = _native.learn_policy(sources, store, output, strict, exact)
    return Learned(**{**fields, "held": [Held(**held) for held in fields["held"]]})


def update(
    policy: _Path,
    *ledgers: _Evidence,
    store: _Path | None = None,
    output: _Path | None = None,
    vars: Mapping[str, Any] | None = None,
    within: _Policy | None = None,
) -> Updated:
    """Propose the smallest edit of a policy file that lets through the calls people approved.

    By default it reads every enforced run of `store`. No file changes unless `output` is given,
    and one that it replaces is kept. `vars` and `within` are as in `diff`.
    """
    sources = _sources(ledgers) if ledgers else None
    fields = _native.update_policy(policy, sources, store, output, dict(vars or {}), within)
    gains, losses = ([_change(**it) for it in fields.pop(key)] for key in ("gains", "losses"))
    fields["diff"] = Diff(widens=bool(gains), gains=gains, losses=losses, replay=[])
    fields["left_out"] = [LeftOut(**call) for call in fields["left_out"]]
    return Updated(**fields)


def why(ledger: _Evidence, seq: int, *, store: _Path | None = None) -> Explanation:
    """Explain the call or hand-off that is entry number `seq`. Any other raises `ValueError`."""
    if seq < 0:
        raise ValueError(f"there is no entry {seq}: entries are counted from 0")
    fields = _native.explain_entry(_source(ledger), seq, store)
    fields["reasons"] = [_obstacle(**reason) for reason in fields["reasons"]]
    fields["passed"] = [Origin(**origin) for origin in fields["passed"]]
    fields["marks"] = [Mark(**mark) for mark in fields["marks"]]
    return Explanation(**fields)


@dataclass(frozen=True, kw_only=True)
class Checked:
    """What `check` found. `is_complete` is false if there were too many chains to check all."""

    warnings: list[PolicyWarning]
    holdings: list[Holding]
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class PolicyWarning:
    """What loads, but is unlikely to be meant. `code` is stable. A mapping has no lines."""

    code: str
    file: str
    line: int | None
    column: int | None
    message: str


@dataclass(frozen=True, kw_only=True)
class Holding:
    """What one agent holds at the end of one chain of hand-offs from the root."""

    agent: str
    chain: list[str]
    authority: Authority


@dataclass(frozen=True, kw_only=True)
class Diff:
    """What `diff` found. `widens` says whether any agent gains anything, or may."""

    widens: bool
    gains: list[Change]
    losses: list[Change]
    replay: list[Replay]


@dataclass(frozen=True, kw_only=True)
class Change:
    """One gain or loss. It is not `certain` if it could be neither shown nor ruled out.

    `agent` is None for the run as a whole. Only the wider policy allows `example`.
    """

    agent: str | None
    chain: list[str]
    text: str
    certain: bool
    example: Example


@dataclass(frozen=True, kw_only=True)
class Example:
    """A call of `tool` with `args`, a `handoff` to an agent, or else something told in `text`."""

    tool: str | None = None
    args: dict[str, Any] | None = None
    handoff: str | None = None
    text: str | None = None


@dataclass(frozen=True, kw_only=True)
class Replay:
    """How many calls and hand-offs a run recorded, and which the two policies disagree on."""

    run: str
    decisions: int
    changed: list[ChangedCall]


@dataclass(frozen=True, kw_only=True)
class ChangedCall:
    """A recorded call or hand-off. `unknown` means that a deciding value was not kept."""

    seq: int
    chain: list[str]
    action: Example
    old: Literal["allow", "ask", "deny", "unknown"]
    new: Literal["allow", "ask", "deny", "unknown"]
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class Held:
    """A recorded call that a learned policy would not let through unasked."""

    run: str
    seq: int
    name: str
    verdict: Literal["ask", "deny"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class Learned:
    """A policy as YAML `text`. `backup` is where the file that it replaced was kept."""

    text: str
    # Each line that is marked `REVIEW`, with its reason.
    reviews: list[str]
    # The recorded calls that it would hold, in the `replayed` runs that were played again.
    held: list[Held]
    replayed: int
    calls: int
    agents: int
    runs: int
    backup: Path | None


@dataclass(frozen=True, kw_only=True)
class Updated:
    """The edited `text` of a policy. `backup` is where the file that it replaced was kept."""

    text: str
    # The edit as a unified diff. Empty if there is nothing to propose.
    changed_lines: str
    diff: Diff
    # Of the `approved` calls, those neither `let_through` nor `left_out` passed already.
    approved: int
    let_through: int
    left_out: list[LeftOut]
    backup: Path | None


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """An approved call that an update does not let through. `seq` is the entry that held it."""

    run: str
    seq: int
    chain: list[str]
    tool: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """One decision: the `reasons` against it, or else the rules that it `passed`."""

    seq: int
    event: str
    verdict: Literal["allowed", "denied", "held", "would be denied", "ran unjudged"]
    node: str
    chain: list[str]
    action: str
    reasons: list[Obstacle]
    passed: list[Origin]
    approval: str | None
    marks: list[Mark] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Mark:
    """A mark that the run carried, and the entry that set it. `tool` is None if a token did."""

    name: str
    seq: int
    tool: str | None


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    """A recorded reason, with the rules that gave it and the smallest `change` that lifts it."""

    code: str
    constraint: str | None
    limit: Any
    requested: Any
    message: str
    imposed_by: list[Origin]
    change: str


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A rule, and where it was written. `agent` is None for one of the run's limits."""

    agent: str | None
    node: str | None
    rule: str
    file: str | None
    line: int | None


def _sources(ledgers: Sequence[_Evidence]) -> list[_Path | bytes]:
    # Text is a sequence too, and would be read as one ledger for each letter.
    if isinstance(ledgers, str | bytes):
        raise TypeError("give a list of ledgers")
    return [_source(ledger) for ledger in ledgers]


def _change(example: dict[str, Any], **fields: Any) -> Change:
    return Change(example=Example(**example), **fields)


def _replay(changed: list[dict[str, Any]], **fields: Any) -> Replay:
    return Replay(changed=[_changed_call(each) for each in changed], **fields)


def _changed_call(fields: dict[str, Any]) -> ChangedCall:
    action = {name: fields.pop(name, None) for name in ("tool", "args", "handoff")}
    return ChangedCall(action=Example(**action), **fields)


def _obstacle(imposed_by: list[dict[str, Any]], **fields: Any) -> Obstacle:
    return Obstacle(imposed_by=[Origin(**origin) for origin in imposed_by], **fields)
