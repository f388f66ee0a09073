"""How calls and hand-offs are charged, repeated and settled."""

import pytest

from subgrant import Authority, AuthorityError, Budget, Gate, Guard, RowLimit, evidence

POLICY = {
    "version": 1,
    "root": "a",
    "tools": {"query": "crm.read", "wipe": "crm.wipe", "refund": "pay.refund"},
    "agents": {
        "a": {
            "scopes": {"crm.read": None, "pay.refund": {"ask": True}},
            "delegates": ["b"],
            "budgets": {"calls": 3},
        },
        "b": {"scopes": ["crm.read"], "ttl": 0},
    },
}


def start(**options):
    return Gate(POLICY, ":memory:", **options).run()


def codes(decision):
    return [reason.code for reason in decision.reasons]


def test_a_call_that_reports_its_rows_is_still_held_to_the_limit():
    root = Guard.issue("a", Authority({"crm.read"}, [RowLimit(5)]), strict_metering=True)
    assert codes(root.check("crm.read", context={"rows": 6}, metered=True)) == ["ceiling_exceeded"]


def test_a_spent_budget_is_named_once_however_many_ancestors_keep_it():
    authority = Authority({"crm.read"}, [Budget("rows", 1)])
    child = Guard.issue("a", authority).delegate("b", authority)
    assert codes(child.check("crm.read", context={"rows": 2})) == ["budget_exhausted"]


def test_a_pause_buys_one_re_entry_and_leaves_its_twin_alone():
    root = start().root

    def admit():
        return root.admit("query", {}, "c1", capture="wrapper_sync")

    first, second = admit(), admit()
    first.pause()
    second.finish()
    assert admit().decision.call_id == first.decision.call_id
    assert root.remaining("calls") == 1
    assert admit().decision.call_id != first.decision.call_id
    assert root.remaining("calls") == 0


def test_a_shadow_run_charges_only_what_enforcement_would_have_allowed():
    root = start(mode="observe").root
    assert root.admit("wipe") and root.admit("query") and root.record_passthrough("other")
    assert root.remaining("calls") == 2


def test_an_outcome_is_for_a_call_of_this_node_and_this_run():
    authority = Authority({"crm.read"})
    root, other = Guard.issue("a", authority), Guard.issue("a", authority)
    ours, theirs = (guard.check("crm.read").call_id for guard in (root, other))
    child = root.delegate("b", authority)
    for guard, call in (child, ours), (root, theirs), (root, ours[:-2] + "ff"):
        with pytest.raises(ValueError) as refused:
            guard.record_outcome(call, "returned", duration_ms=1)
        assert type(refused.value) is ValueError
    root.record_outcome(ours, "raised", error_code="KeyError", duration_ms=1)
    assert evidence.verify(root.audit_log().entries)


def test_a_denial_keeps_the_frameworks_id_and_a_flag_is_recorded_once():
    root = start().root
    assert not root.admit("wipe", {}, "c7")
    for _ in range(2):
        root.flag("unguarded", ["search"])
    deny, flag = root.audit_log().entries[-2:]
    assert (deny["external_id"], flag["event"]) == ("c7", "flag")


def test_an_answer_must_say_who_gave_it():
    run = start()
    with pytest.raises(ValueError, match="who gave it"):
        run.approve(run.root.admit("refund").approval_id, by=" ")
    assert not run.root.admit("refund")


def test_a_hand_off_that_is_repeated_gives_an_expired_child_no_new_life():
    root = start().root
    root.handoff("b", call_id="c1")
    with pytest.raises(AuthorityError) as refused:
        root.handoff("b", call_id="c1")
    assert refused.value.reason == "ttl_expired"

    watched = start(mode="observe").root
    assert watched.handoff("b", call_id="c1").node_id == watched.handoff("b", call_id="c1").node_id


def test_a_refused_hand_off_says_who_may_be_given_work():
    with pytest.raises(AuthorityError, match='lets "a" hand work to only b'):
        start().root.handoff("c")
    assert start(mode="observe").root.handoff("c").agent_id == "c"


def test_a_revoke_lists_only_the_nodes_that_it_ended():
    authority = Authority({"crm.read"})
    child = Guard.issue("a", authority).delegate("b", authority)
    child.delegate("c", authority).revoke()
    assert child.revoke() == [child.node_id]
