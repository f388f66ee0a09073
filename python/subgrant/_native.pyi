from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, final

from typing_extensions import Unpack

from subgrant._audit import AuditLog
from subgrant._protocols import PublicKey, Signer
from subgrant.reasons import CompletionResult, StrikePolicy

__version__: str
A2A_EXTENSION: str
MCP_META_KEY: str

_Path = str | PathLike[str]
_Json = Mapping[str, Any]
_Scopes = Iterable[str] | Mapping[str, _Json | None]
_Durability = Literal["os", "fsync"]

class _Clock(Protocol):
    def now(self) -> float: ...

class _Sink(Protocol):
    def write(self, entry: dict[str, Any], /) -> object: ...

class _Call(TypedDict, total=False):
    context: _Json | None
    args: _Json | None
    metered: bool
    tool: str | None

class _Check(_Call, total=False):
    disposition: str | None
    authorized_params: Any
    capture: str | None
    adapter: Mapping[str, str] | None

def register_ceiling(key: str, cls: type) -> None:
    """Teach this process the ceilings whose `type`, or failing that `key`, is `key`."""

def normal_ceiling(wire: _Json) -> tuple[dict[str, Any], str, str]: ...
def meet_ceilings(a: _Json, b: _Json) -> dict[str, Any] | None: ...
def canonical(value: Any, stored: bool = False) -> str: ...
def parse_entry(line: str) -> dict[str, Any]: ...
def hash_entry(prev_hash: str, members: _Json) -> str: ...
def check_chain(entries: Iterable[Any]) -> str | None: ...

@final
class Reason:
    def __new__(
        cls,
        code: str,
        constraint: str | None = None,
        limit: Any = None,
        requested: Any = None,
        message: str = "",
    ) -> Reason: ...
    @property
    def code(self) -> str: ...
    @property
    def constraint(self) -> str | None: ...
    @property
    def limit(self) -> Any: ...
    @property
    def requested(self) -> Any: ...
    @property
    def message(self) -> str: ...
    def to_dict(self) -> dict[str, Any]: ...

@final
class Decision:
    def __new__(
        cls,
        allowed: bool,
        reasons: Iterable[Reason] = (),
        determining_node: str | None = None,
        call_id: str | None = None,
    ) -> Decision: ...
    @staticmethod
    def allow(node: str | None = None) -> Decision: ...
    @staticmethod
    def deny(*reasons: Reason, node: str | None = None) -> Decision: ...
    @property
    def allowed(self) -> bool: ...
    @property
    def reasons(self) -> tuple[Reason, ...]: ...
    @property
    def determining_node(self) -> str | None: ...
    @property
    def call_id(self) -> str | None: ...
    @property
    def disposition(self) -> str | None: ...
    @property
    def approval_id(self) -> str | None: ...
    def __bool__(self) -> bool: ...
    def explain(self) -> str: ...
    def to_dict(self) -> dict[str, Any]: ...

@final
class Authority:
    def __new__(
        cls,
        scopes: _Scopes = (),
        ceilings: Iterable[Any] = (),
        ttl: float | None = None,
        *,
        hands_down: _Scopes = (),
    ) -> Authority: ...
    @property
    def scopes(self) -> frozenset[str]: ...
    @property
    def hands_down(self) -> frozenset[str]: ...
    @property
    def ceilings(self) -> tuple[Any, ...]: ...
    @property
    def ttl(self) -> float | None: ...
    def meet(self, other: Authority) -> Authority: ...
    def is_narrower_than(self, other: Authority) -> bool: ...
    def __le__(self, other: Authority, /) -> bool: ...
    def permits(
        self, scope: str, ctx: _Json | None = None, *, args: _Json | None = None
    ) -> Decision: ...
    def covers_scope(self, requested: str) -> bool: ...
    def ceiling(self, key: str) -> Any: ...
    def ceilings_for(self, key: str) -> tuple[Any, ...]: ...
    def with_ttl(self, ttl: float | None) -> Authority: ...
    def describe(self) -> str: ...
    def to_wire(self) -> dict[str, Any]: ...
    def to_dict(self) -> dict[str, Any]: ...
    @staticmethod
    def from_wire(d: _Json) -> Authority: ...
    @staticmethod
    def from_dict(d: _Json) -> Authority: ...

@final
class Permit:
    """The answer to `Guard.admit`: truthy when the tool's body may run."""

    def __bool__(self) -> bool: ...
    @property
    def decision(self) -> Decision: ...
    @property
    def approval_id(self) -> str | None:
        """Set when the call is held for a person."""
    @property
    def message(self) -> str:
        """What to tell the model about a denial; empty for an allow."""
    def finish(self, error: BaseException | str | None = None, *, state: str | None = None) -> None:
        """Record the body's end, once. `state` is `abandoned` or `deferred` if it was unseen."""
    def pause(self) -> None:
        """Record that the framework paused the call, which may re-enter with no second charge."""
    def _approval(self) -> Approval | None: ...
    def _answer(self, approved: bool, by: str) -> None: ...

@final
class Approval:
    """A call that is held for a person."""

    @property
    def id(self) -> str: ...
    @property
    def run_id(self) -> str: ...
    @property
    def node_id(self) -> str: ...
    @property
    def chain(self) -> list[str]:
        """The agents from the root down to the caller."""
    @property
    def tool(self) -> str | None: ...
    @property
    def scope(self) -> str: ...
    @property
    def args(self) -> dict[str, Any]: ...
    @property
    def status(self) -> Literal["pending", "approved", "rejected", "used", "expired"]: ...
    def to_dict(self) -> dict[str, Any]: ...

@final
class Guard:
    """One agent's place in a run. A copy of a guard is the guard."""

    @staticmethod
    def issue(
        agent_id: str,
        authority: Authority,
        task: str = "root",
        *,
        chain_id: str = "chain",
        max_depth: int = 6,
        max_fanout: int = 16,
        max_agents: int | None = None,
        audit_path: _Path | None = None,
        clock: _Clock | None = None,
        strict_metering: bool = False,
        strikes: StrikePolicy | None = None,
        audit_sinks: Iterable[_Sink] | None = None,
        audit_overwrite: bool = False,
        schema_version: int = 1,
        durability: _Durability = "os",
    ) -> Guard:
        """Start a run whose root, `agent_id`, holds `authority`."""
    @staticmethod
    def open(
        path: _Path,
        node: str | None = None,
        *,
        clock: _Clock | None = None,
        audit_sinks: Iterable[_Sink] | None = None,
        durability: _Durability = "os",
    ) -> Guard:
        """Join the run whose ledger is this file, as `node` or else as its root."""
    def delegate(self, agent_id: str, request: Authority, task: str = "") -> Guard:
        """A child that holds the meet of this authority and `request`; raises `AuthorityError`."""
    def would_delegate(self, agent_id: str, request: Authority | None = None) -> Decision: ...
    def check(self, scope: str, **options: Unpack[_Check]) -> Decision:
        """Decide a call, record the decision and, on an allow, charge its budgets."""
    def enforce(self, scope: str, **options: Unpack[_Check]) -> None:
        """As `check`, but a denial raises `AuthorityDenied`."""
    def authorize(self, scope: str, **options: Unpack[_Check]) -> AbstractContextManager[None]:
        """As `enforce`, for a `with` block."""
    def would_allow(self, scope: str, **options: Unpack[_Call]) -> Decision:
        """What `check` would say, with nothing recorded or charged."""
    def record_denial(
        self,
        reason: str | Reason,
        message: str = "",
        *,
        scope: str | None = None,
        tool: str | None = None,
        context: _Json | None = None,
        disposition: str | None = None,
    ) -> Decision:
        """Record a denial that the caller made itself. It is not judged, and is no strike."""
    def record_passthrough(
        self,
        tool: str,
        *,
        scope: str | None = None,
        context: _Json | None = None,
        policy: Literal["unlisted"] = "unlisted",
    ) -> Decision:
        """Record a call that runs without being judged."""
    def record_outcome(
        self,
        call_id: str,
        body_state: str,
        *,
        error_code: str | None = None,
        invoked_params: Any = None,
        duration_ms: int,
        receipt: Mapping[str, str] | None = None,
    ) -> dict[str, Any]: ...
    def remaining(self, field: str) -> float | None:
        """What is left of the budget on `field`, counting every ancestor's."""
    def is_narrower_than(self, parent: Guard) -> bool: ...
    def is_descendant_of(self, other: Guard) -> bool: ...
    def graph(self) -> dict[str, Any]: ...
    def audit_log(self) -> AuditLog: ...
    @property
    def _is_remote(self) -> bool: ...
    @property
    def _is_run_closed(self) -> bool: ...
    def _ledger_text(self) -> str: ...
    @property
    def authority(self) -> Authority: ...
    @property
    def is_expired(self) -> bool: ...
    @property
    def schema_version(self) -> int: ...
    def handoff(self, agent: str, task: str = "", call_id: str | None = None) -> Guard:
        """The child that the policy gives `agent`. A refusal's `AuthorityError` suits a model."""
    def transfer(self, agent: str, task: str = "", call_id: str | None = None) -> Guard:
        """Pass control back to an ancestor, which completes the sender, or else hand off."""
    def admit(
        self,
        tool: str,
        args: _Json | None = None,
        call_id: str | None = None,
        *,
        defaults: _Json | None = None,
        capture: str = "framework_post_hook",
        adapter: Mapping[str, str] | None = None,
        ask: bool = True,
    ) -> Permit:
        """Decide one tool call. Every error denies, and a held call consults `on_ask` if `ask`.

        With a `wrapper_*` capture, a call re-enters only after `permit.pause()`. With
        `framework_post_hook`, any unfinished call re-enters. With `pre_hook_only`, none does.
        """
    def flag(self, kind: Literal["unguarded", "silent_child"], names: Sequence[str]) -> None:
        """Put on the record, once in a run, what an adapter could not guard."""
    def _lineage(self) -> list[str]:
        """This agent, and each one above it."""
    def _handed_off(self, agent: str, call_id: str) -> list[str]:
        """The run's unfinished nodes of `agent` whose hand-off had this `call_id`."""
    def at(self, node_id: str) -> Guard:
        """The guard of this node or of one below it; raises `KeyError`."""
    def complete(self) -> CompletionResult: ...
    def revoke(self, node_id: str | None = None) -> list[str]: ...
    def revoke_agent(self, agent_id: str) -> list[str]: ...
    @property
    def node_id(self) -> str: ...
    @property
    def chain_id(self) -> str: ...
    @property
    def agent_id(self) -> str: ...
    @property
    def is_complete(self) -> bool: ...
    @property
    def is_revoked(self) -> bool: ...

@final
class Kernel:
    """The native half of `Gate`."""

    def __new__(
        cls,
        policy: _Path | _Json | None,
        store: _Path | None,
        mode: str,
        context_fns: Mapping[str, Callable[[dict[str, Any]], _Json]],
        on_ask: Callable[[Approval], tuple[bool, str] | None] | None,
        durability: str,
        clock: _Clock | None,
        key: object,
    ) -> Kernel: ...
    def run(self, name: str | None, principal: str | None) -> NativeRun: ...
    @property
    def root_agent(self) -> str | None: ...
    @property
    def agents(self) -> frozenset[str]: ...
    @property
    def tools(self) -> frozenset[str]: ...
    @property
    def asking_tools(self) -> frozenset[str]:
        """The tools whose calls may be held for a person."""
    def refuse(self, tool: str, why: str) -> Permit: ...

@final
class NativeRun:
    @property
    def id(self) -> str: ...
    @property
    def root(self) -> Guard: ...
    @property
    def path(self) -> str | None: ...
    @property
    def policy_changed(self) -> bool: ...
    def approve(self, approval_id: str, by: str) -> None: ...
    def reject(self, approval_id: str, by: str) -> None: ...
    def approvals(self) -> list[Approval]: ...
    def approval_history(self) -> list[Approval]: ...
    def approval(self, approval_id: str) -> Approval | None: ...
    @property
    def head(self) -> str: ...
    def close(self) -> None: ...

def verify_evidence(
    source: _Path | bytes, store: _Path | None, checks: _Json, page: _Path | None
) -> dict[str, Any]: ...
def export_bundle(
    source: _Path | bytes,
    store: _Path | None,
    bundle: _Path,
    key: object,
    hs256_key: bytes | None,
    format: str,
    redact: bool,
) -> dict[str, Any]: ...
def generate_key_file(path: _Path, alg: str) -> Path | None: ...

@final
class SigningKey:
    """A private key, or an HS256 secret."""

    @staticmethod
    def generate(alg: str = "Ed25519") -> SigningKey: ...
    @staticmethod
    def parse(text: str) -> SigningKey: ...
    @staticmethod
    def load(path: _Path) -> SigningKey: ...
    @staticmethod
    def hs256(secret: bytes) -> SigningKey: ...
    def save(self, path: _Path) -> None: ...
    @property
    def public_key(self) -> VerifyingKey: ...
    def sign(self, message: bytes) -> bytes: ...

@final
class VerifyingKey:
    """A public key, or an HS256 secret."""

    @staticmethod
    def parse(text: str) -> VerifyingKey: ...
    @staticmethod
    def load(path: _Path) -> VerifyingKey: ...
    @staticmethod
    def hs256(secret: bytes) -> VerifyingKey: ...
    @property
    def alg(self) -> str: ...
    @property
    def thumbprint(self) -> str: ...
    def to_hex(self) -> str: ...
    def to_pem(self) -> str: ...
    def to_jwk(self) -> dict[str, str]: ...

@final
class Request:
    """What a proof is made for. The sender and the receiver each describe the same request."""

    @staticmethod
    def http(method: str, url: str, *, nonce: str | None = None) -> Request: ...
    @staticmethod
    def call(method: str, params: Any) -> Request: ...
    @staticmethod
    def mcp(method: str, params: _Json) -> Request: ...

@final
class Chain:
    """Delegation tokens, root first. Nothing has checked them."""

    def __new__(cls, tokens: Chain | Sequence[str]) -> Chain: ...
    @property
    def tokens(self) -> list[str]: ...
    def narrow(
        self,
        key: Signer | _Path,
        request: Authority,
        *,
        holder: PublicKey | None = None,
        audience: str | None = None,
        ttl: float | None = None,
        budgets: dict[str, float] | None = None,
        agent: str | None = None,
        eddsa: bool = False,
    ) -> Chain: ...
    def present(self, key: Signer | _Path, request: Request) -> dict[str, Any]: ...
    def inspect(self) -> list[dict[str, Any]]: ...
    def __len__(self) -> int: ...

@final
class ValidChain:
    """A chain that was valid when it was verified. It is no authorization."""

    @property
    def chain(self) -> Chain: ...
    @property
    def agent(self) -> str: ...
    @property
    def principal(self) -> str: ...
    @property
    def authority(self) -> Authority: ...
    @property
    def expires(self) -> float: ...
    @property
    def profile(self) -> Literal["01", "02"]: ...
    @property
    def unchecked(self) -> tuple[str, ...]: ...

@final
class NativeVerifier:
    def __new__(
        cls,
        trusted: Sequence[PublicKey],
        audience: str | None,
        own_key: PublicKey | None,
        profile: str,
        bearer: bool,
        store: _Path | None,
        status: tuple[Sequence[str], Callable[[str], str]],
    ) -> NativeVerifier: ...
    def verify(self, chain: Chain | Sequence[str], now: float | None) -> ValidChain: ...
    def accept(self, presented: Any, request: Request) -> Guard: ...
    def run(self, kernel: Kernel, presented: Any, request: Request) -> NativeRun: ...

def mint(
    guard: Guard,
    key: Signer | _Path,
    *,
    audience: str,
    holder: PublicKey | None = None,
    ttl: float | None = None,
    budgets: dict[str, float] | None = None,
    agent: str | None = None,
    principal: str | None = None,
    status_url: str | None = None,
    eddsa: bool = False,
) -> Chain: ...
def status_list(guard: Guard, key: Signer | _Path, url: str, ttl: float) -> str: ...
def stored_root(kernel: Kernel, run: str) -> Guard: ...
def bind_task(guard: Guard, task: str) -> None: ...
def check_task(guard: Guard, task: str) -> None: ...
def mcp_is_open(method: str) -> bool: ...
def mcp_tool_call(method: str, params: dict[str, Any]) -> tuple[str, dict[str, Any] | None]: ...
def mcp_deny_uri(guard: Guard, method: str, args: Mapping[str, Any] | None) -> str | None: ...
