import copy
import pickle
import stat

import pytest

from subgrant import (
    Allow,
    AuditLog,
    Authority,
    AuthorityDenied,
    AuthorityError,
    Budget,
    CallLimit,
    CommittedAuditError,
    Decision,
    DuplicateOutcomeError,
    EgressRank,
    Guard,
    Reason,
    ReasonCode,
    RowLimit,
    SpendCap,
    StrikePolicy,
    register_ceiling,
)

ALL = Authority({"crm.*", "pay.*"})
HOOK = {"module": "tests", "version": "1", "hook_path": "check"}


def issue(*ceilings, ttl=None, **options):
    return Guard.issue("root", Authority(ALL.scopes, ceilings, ttl), **options)


def why(decision):
    assert not decision
    return decision.reasons[0].code


def refusal(guard, agent="child"):
    with pytest.raises(AuthorityError) as refused:
        guard.delegate(agent, ALL, "task")
    return refused.value.reason


def test_a_greedy_request_comes_back_as_the_parents_bounds():
    root = issue(RowLimit(5_000), EgressRank("none"), ttl=900)
    greedy = Authority({"crm.read", "iam.admin"}, [RowLimit(10**7), EgressRank("any")], 86_400)
    child = root.delegate("child", greedy, "task")
    assert child.authority == Authority({"crm.read"}, [RowLimit(5_000), EgressRank("none")], 900)
    assert child.authority.ceiling("max_rows").max_rows == 5_000
    assert child.is_narrower_than(root) and not root.is_narrower_than(child)
    assert child.is_descendant_of(root) and not root.is_descendant_of(child)
    assert [node["agent"] for node in root.graph()["nodes"]] == ["root", "child"]


def test_enforce_raises_before_the_body():
    ran = []
    with pytest.raises(AuthorityDenied) as denied, issue().authorize("iam.admin"):
        ran.append(True)
    assert not ran
    assert denied.value.decision.disposition == "out_of_authority"
    assert pickle.loads(pickle.dumps(denied.value)).decision == denied.value.decision


@pytest.mark.parametrize("rows", [-1, 11, "5", True, [5], float("nan"), 2**53, object()])
def test_a_ceiling_is_strictly_typed(rows):
    root = issue(RowLimit(10))
    assert root.check("crm.read", context={"rows": 10})
    assert not root.check("crm.read", context={"rows": rows})
    assert not root.would_allow("crm.read", context={"rows": rows})


def test_a_call_limit_covers_the_subtree_whatever_the_caller_reports():
    root = issue(CallLimit(3))
    children = [root.delegate("child", ALL, "task") for _ in range(16)]
    assert sum(bool(each.check("crm.read", context={"calls": 0})) for each in children) == 3


def test_a_budget_is_exact_and_a_dry_run_spends_none_of_it():
    root = issue(Budget("spend", 1), SpendCap(0.5))
    assert all(root.would_allow("pay.out", context={"spend": 0.5}) for _ in range(5))
    assert all(root.check("pay.out", context={"spend": 0.1}) for _ in range(10))
    assert why(root.check("pay.out", context={"spend": 1e-9})) == ReasonCode.BUDGET_EXHAUSTED
    assert not root.check("pay.out", context={"spend": -1})
    assert root.remaining("spend") == 0


def test_a_child_that_points_a_ceiling_at_another_field_is_bound_by_both():
    root = issue(Allow("region", ["eu"]))
    child = root.delegate("child", Authority(ALL.scopes, [Allow("region", ["eu"], "zone")]), "task")
    assert child.check("crm.read", context={"region": "eu", "zone": "eu"})
    assert not child.check("crm.read", context={"region": "us", "zone": "eu"})
    assert not child.check("crm.read", context={"region": "eu", "zone": "us"})


def test_a_child_expires_with_its_parent_and_a_clock_set_back_revives_nothing(clock):
    root = issue(ttl=100, clock=clock)
    clock.time += 90
    child = root.delegate("child", ALL, "task")
    assert child.check("crm.read")
    clock.time += 11
    assert why(child.check("crm.read")) == ReasonCode.EXPIRED
    clock.time -= 50
    assert why(child.check("crm.read")) == ReasonCode.EXPIRED
    assert refusal(root) == ReasonCode.TTL_EXPIRED


def test_a_failing_clock_denies(clock):
    root = issue(clock=clock)
    clock.time = None
    assert not root.check("crm.read")


def test_depth_fan_out_and_agents_are_bounded():
    root = issue(max_depth=1, max_fanout=1, max_agents=3)
    child = root.delegate("child", ALL, "task")
    assert refusal(child) == ReasonCode.MAX_DEPTH
    assert refusal(root) == why(root.would_delegate("child", ALL)) == ReasonCode.MAX_FANOUT
    assert child.complete() and not child.complete()
    assert why(child.check("crm.read")) == ReasonCode.NODE_FINALIZED
    root.delegate("child", ALL, "task").complete()
    assert refusal(root) == ReasonCode.MAX_AGENTS


def test_a_revoke_cascades_and_reaches_only_downward():
    root = issue()
    child, sibling = (root.delegate(name, ALL, "task") for name in ("child", "sibling"))
    grandchild = child.delegate("grandchild", ALL, "task")
    for other in (root, sibling):
        with pytest.raises(AuthorityError):
            child.revoke(other.node_id)
    with pytest.raises(KeyError):
        root.revoke("chain:n99")
    assert root.revoke_agent("child") == [child.node_id, grandchild.node_id]
    assert why(grandchild.check("crm.read")) == ReasonCode.REVOKED
    assert refusal(sibling, "child") == ReasonCode.AGENT_BANNED
    assert sibling.check("crm.read")


def test_strikes_revoke_but_a_recorded_denial_is_no_strike():
    root = issue(strikes=StrikePolicy(n=2))
    for _ in range(3):
        assert why(root.record_denial("no_authority", "unknown", tool="x")) == "no_authority"
    root.check("iam.admin")
    root.check("mail.send")
    assert not root.is_revoked
    root.check("iam.admin")
    assert root.is_revoked


def test_strict_metering_needs_each_dimension_reported():
    root = issue(RowLimit(10), strict_metering=True)
    assert why(root.check("crm.read", metered=True)) == ReasonCode.UNMETERED
    assert root.check("crm.read", metered=True, context={"rows": 1})
    assert root.check("crm.read")


def test_an_outcome_is_bound_to_its_allow(ledger, verify):
    root = issue(audit_path=ledger)
    allow = root.check("crm.read", authorized_params={"q": 1}, capture="wrapper_sync", adapter=HOOK)
    assert root.complete().pending_call_ids == (allow.call_id,)
    outcome = root.record_outcome(allow.call_id, "returned", invoked_params={"q": 1}, duration_ms=3)
    assert outcome["invoked_params_hash"] == root.audit_log().entries[1]["authorized_params_hash"]
    with pytest.raises(DuplicateOutcomeError):
        root.record_outcome(allow.call_id, "returned", duration_ms=3)
    assert root.complete()
    assert verify(ledger)[0] == 0


class Weekdays:
    key = "weekdays"

    def permits(self, ctx):
        if ctx["day"] == "sun":
            return Decision.deny(Reason(ReasonCode.CEILING_EXCEEDED, self.key, requested="sun"))
        return Decision.allow()

    def to_wire(self):
        return {"key": self.key}

    @classmethod
    def from_wire(cls, wire):
        return cls()


def test_a_custom_ceiling_binds_children_and_an_unknown_one_denies(ledger):
    child = issue(Weekdays(), audit_path=ledger).delegate("child", ALL, "task")
    assert child.check("crm.read", context={"day": "mon"})
    assert child.check("crm.read", context={"day": "sun"}).reasons[0].requested == "sun"
    assert "KeyError" in child.check("crm.read").explain()

    elsewhere = Guard.open(ledger, node=child.node_id)
    assert why(elsewhere.check("crm.read", context={"day": "mon"})) == "unknown_constraint"
    register_ceiling("weekdays", Weekdays)
    assert elsewhere.check("crm.read", context={"day": "mon"})


def test_a_subclass_cannot_have_its_own_rule_silently_dropped():
    class Stricter(RowLimit):
        def permits(self, ctx):
            return Decision.deny()

    with pytest.raises(ValueError, match="built-in"):
        Authority({"crm.read"}, [Stricter(5)])


def test_a_sink_sees_each_entry_and_its_failure_is_reported():
    class Sink(list):
        def write(self, entry):
            self.append(entry["event"])
            if entry["event"] == "deny":
                raise OSError("down")

    sink = Sink()
    root = issue(audit_sinks=[sink])
    assert root.check("crm.read")
    with pytest.raises(CommittedAuditError) as committed:
        root.check("iam.admin")
    assert committed.value.entry == root.audit_log().entries[-1]
    assert why(committed.value.decision) == ReasonCode.SCOPE_NOT_GRANTED
    assert sink == ["root", "allow", "deny"]


def test_awkward_task_text_reads_back(ledger, verify):
    task = 'line\u2028para\u2029next\x85 🧾 "quoted"\n\x00'
    child = issue(audit_path=ledger).delegate("child", ALL, task)
    assert len(ledger.read_text(encoding="utf-8").splitlines()) == 2
    assert AuditLog.load(ledger)[1]["task"] == task
    assert Guard.open(ledger).graph()["nodes"][1]["task"] == task
    assert Guard.open(ledger, node=child.node_id) == child
    assert stat.S_IMODE(ledger.stat().st_mode) == 0o600
    assert verify(ledger)[0] == 0


def test_an_edited_ledger_fails_at_that_entry(ledger, verify):
    root = issue(RowLimit(5_000), audit_path=ledger)
    root.check("crm.read", context={"rows": 4_200})
    root.check("crm.read")
    ledger.write_text(ledger.read_text().replace('"rows":4200', '"rows":42'))
    code, printed = verify(ledger)
    assert code == 2 and "entry 1" in printed
    assert AuditLog.verify(AuditLog.load(ledger))[1].startswith("entry 1")


def test_an_existing_ledger_is_never_overwritten_unasked(ledger):
    issue(audit_path=ledger)
    with pytest.raises(FileExistsError):
        issue(audit_path=ledger)
    assert issue(audit_path=ledger, audit_overwrite=True).check("crm.read")


def test_handles_copy_as_themselves_and_authorities_pickle():
    root = issue(Budget("spend", 5), CallLimit(2, "crm.*"), ttl=1.5)
    assert copy.deepcopy({"guard": root})["guard"] is root
    assert pickle.loads(pickle.dumps(root.authority)) == root.authority
    assert Authority(root.authority.scopes, root.authority.ceilings, 1.5) == root.authority
    assert len({root.authority, Authority.from_wire(root.authority.to_wire())}) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: Authority("crm.read"),
        lambda: Authority({"*"}),
        lambda: Authority({"crm.*.read"}),
        lambda: Authority(ttl=-1),
        lambda: Authority(ttl="1h"),
        lambda: RowLimit("5"),
        lambda: RowLimit(float("inf")),
        lambda: EgressRank("public"),
        lambda: Budget("spend", -1),
        lambda: StrikePolicy(n=0),
        lambda: issue(max_depth=-1),
        lambda: issue(durability="disk"),
        lambda: issue().check("crm.read", disposition="maybe"),
    ],
)
def test_bad_arguments_are_value_errors(make):
    with pytest.raises(ValueError):
        make()
