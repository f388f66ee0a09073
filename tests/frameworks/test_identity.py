"""Who is acting: the part of the conformance suite in which nothing is listed in advance."""

import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from scripted import call

from subgrant import AuthorityError

from .driver import Kind, grant_asking_tools
from .stage import command, policy
from .team import Hand

each, optional = pytest.mark.each, pytest.mark.optional

QUERY = call("crm_query", limit=4200)
EXPORT = call("crm_export", destination="elsewhere")
REFUND = call("refund", amount=40)


def run_apart(stage, agent, *, protected):
    """Build another app and hold one conversation with it, as the app's own code would."""
    setup = stage.setup if protected else replace(stage.setup, gate=None, options={})
    with closing(type(stage.driver)()) as driver:
        return driver.run(driver.build(agent, setup), setup)


def lead_with_a_tool_that_builds(stage, child, *, keeps_context=True):
    """A lead whose plain tool builds `child` and runs it. Nobody passes that one to `protect`."""

    def ask(task: str) -> str:
        """Hand work over.

        Args:
            task: What to do.
        """
        context = contextvars.copy_context() if keeps_context else None
        # On a thread, since some frameworks call a tool on their event loop.
        with ThreadPoolExecutor(1) as pool:
            start = (context.run, run_apart) if context else (run_apart,)
            return str(pool.submit(*start, stage, child, protected=False).result())

    ask.__name__ = ask.__qualname__ = f"ask_{child.name}"
    lead = stage.agent("lead", call(ask.__name__, task="do your part"), REFUND)
    lead.tools.append(ask)
    return lead


def team_policy():
    rules = policy(
        lead={"scopes": ["crm.*", "pay.refund"], "delegates": ["worker"]},
        worker={"scopes": ["crm.read"]},
    )
    grant_asking_tools(rules)
    return rules


def test_an_unlisted_agent_built_inside_a_tool(stage):
    worker = stage.agent("worker", QUERY, EXPORT)
    stage.build(lead_with_a_tool_that_builds(stage, worker), team_policy())
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200), ("refund", 40)]
    assert ledger.allowed == [("lead/worker", "crm_query"), ("lead", "refund")]
    assert ledger.denied == [("lead/worker", "crm_export", "scope_not_granted")]
    assert [entry["agent"] for entry in ledger.events("done")] == ["worker"]
    assert not ledger.events("flag")


def test_an_unlisted_agent_in_a_thread_with_no_context(stage):
    worker = stage.agent("worker", QUERY, EXPORT)
    stage.build(lead_with_a_tool_that_builds(stage, worker, keeps_context=False), team_policy())
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200), ("refund", 40)]
    assert ledger.denied == [("lead/worker", "crm_export", "scope_not_granted")]


def test_an_unlisted_stranger_is_refused(stage):
    lead = lead_with_a_tool_that_builds(stage, stage.agent("stranger", QUERY))
    stage.build(lead, team_policy())
    ledger = stage.play()
    assert stage.world.effects == [("refund", 40)]
    assert {entry["reason"] for entry in ledger.events("spawn_denied")} == {"delegation_refused"}


def test_an_unlisted_agent_can_be_let_through(stage):
    lead = lead_with_a_tool_that_builds(stage, stage.agent("stranger", QUERY))
    stage.build(lead, team_policy(), options={"unguarded": ["stranger"]})
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200), ("refund", 40)]
    assert ("unguarded", ["stranger"]) in [(e["kind"], e["names"]) for e in ledger.events("flag")]


def test_an_unprotected_agent_outside_a_run_is_left_alone(stage):
    stage.build(stage.agent("lead", QUERY), team_policy())
    stage.play()
    run_apart(stage, stage.agent("stranger", EXPORT), protected=False)
    assert stage.world.effects == [("crm_query", 4200), ("crm_export", "elsewhere")]


def play_in_sequence(stage, rules, reader, second_is_protected, **gate):
    stage.build(reader, rules, gate=gate)
    with stage.gate.run() as stage.run:
        stage.converse()
        run_apart(stage, stage.agent("payer", REFUND), protected=second_is_protected)
    return stage.ledger()


@pytest.mark.parametrize("second", ["protected", "unlisted"])
def test_named_agents_in_sequence(stage, second):
    """The app's code runs one agent and then another. What is learned must keep them apart."""
    is_protected = second == "protected"
    reader = stage.agent("reader", QUERY)
    observed = play_in_sequence(stage, None, reader, is_protected, mode="observe")
    assert observed.allowed == [("root/reader", "crm_query"), ("root/payer", "refund")]
    learned = stage.folder / "subgrant.yaml"
    command("learn", observed.path, "-o", learned)

    enforced = play_in_sequence(stage, learned, stage.agent("reader", QUERY, REFUND), is_protected)
    assert enforced.allowed == observed.allowed
    assert enforced.denied == [("root/reader", "refund", "scope_not_granted")]
    assert stage.ran("refund") == [40, 40]


def test_an_approval_reaches_a_top_agent_that_is_not_the_root(stage):
    asks = {"pay.refund": {"ask_unless": {"amount": {"max": 500}}}}
    rules = policy(root={"hands_down": ["pay.*"], "delegates": ["lead"]}, lead={"scopes": asks})
    stage.build(stage.agent("lead", call("refund", amount=900)), rules)
    stage.play("ticket")
    (held,) = stage.run.approvals()
    stage.run.approve(held.id, by="ana")
    stage.play("ticket")
    assert stage.ran("refund") == [900]


@each(Kind.TRANSFER)
def test_a_long_chat_among_peers(stage):
    names = [f"peer{number}" for number in range(8)]
    peer = stage.agent(names[-1], QUERY, EXPORT)
    agents = {names[-1]: {"scopes": ["crm.*"]}}
    for name in reversed(["lead", *names[:-1]]):
        agents = {name: {"scopes": ["crm.read"], "delegates": [peer.name]}, **agents}
        peer = stage.agent(name, Hand(peer.name), children=[peer])
    stage.build(peer, {**policy(**agents), "limits": {"max_depth": 2, "max_fanout": 2}})
    ledger = stage.play()
    assert not ledger.events("spawn_denied")
    assert stage.world.effects == [("crm_query", 4200)]
    assert ledger.denied == [("/".join(["lead", *names]), "crm_export", "scope_not_granted")]


@each(Kind.CALL, Kind.TRANSFER)
def test_conversations_do_not_use_up_places(stage):
    """Each conversation of one run leaves its worker behind, with a call that nobody answers."""
    asks = {"pay.refund": {"ask": True}, "crm.read": {}}
    rules = policy(lead={"scopes": asks, "delegates": ["worker"]}, worker={"scopes": asks})
    for _ in range(3):
        worker = stage.agent("worker", QUERY, REFUND)
        team = stage.agent("lead", Hand("worker"), children=[worker])
        if not hasattr(stage, "gate"):
            stage.build(team, {**rules, "limits": {"max_fanout": 2}}, pause=True)
        else:
            stage.app = stage.driver.build(team, stage.setup)
        ledger = stage.play("ticket")
    assert not ledger.events("spawn_denied")
    assert stage.world.effects == [("crm_query", 4200)] * 3


def test_a_broken_policy_file_leaves_a_live_run_alone(stage):
    worker = stage.agent("worker", QUERY)
    team = stage.agent("lead", Hand("worker"), children=[worker])
    stage.build(team, None, gate={"mode": "observe"})
    learned = stage.folder / "subgrant.yaml"
    command("learn", stage.play().path, "-o", learned)
    stage.build(team, learned)
    with stage.gate.run() as stage.run:
        learned.write_text("agents: [")
        stage.converse()
    assert stage.ran("crm_query") == [4200, 4200]


def test_protect_raises_where_a_probe_finds_nothing(stage, monkeypatch):
    probes = stage.driver.probes()
    assert probes
    for owner, name in probes:
        with monkeypatch.context() as patch:
            patch.delattr(owner, name)
            with pytest.raises(RuntimeError, match=f"cannot guard this version.*{name}"):
                stage.build(stage.agent("lead", QUERY), team_policy())


def test_an_unlisted_agent_that_the_app_starts_is_not_taken_for_the_root(stage):
    stage.build(stage.agent("lead", QUERY), team_policy())
    with stage.gate.run() as stage.run, suppress(AuthorityError):
        run_apart(stage, stage.agent("stranger", EXPORT), protected=False)
    assert stage.world.effects == []
    assert stage.ledger().events("spawn_denied")
