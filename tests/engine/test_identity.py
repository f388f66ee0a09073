"""Who is acting, through the adapter kit and with no framework."""

import asyncio
import inspect
import json
import subprocess
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from multiprocessing.pool import ThreadPool

import pytest

import subgrant
from subgrant import AuthorityDenied, AuthorityError
from subgrant.adapters._kit import Kit, adopt

PEERS = [f"peer{number}" for number in range(9)]


class Clock:
    time = 1_800_000_000.0

    def now(self):
        return self.time


def make_kit(tmp_path, *, root="lead", limits=None, clock=None, **options):
    everyone = ["reader", "payer", "lookup", *PEERS]
    agents = {
        root: {"scopes": ["fs.*", "pay.*"], "delegates": everyone},
        "reader": {"scopes": ["fs.read"]},
        "lookup": {"scopes": ["fs.read"]},
        "payer": {"scopes": {"pay.refund": {"ask": True}}},
        **{name: {"scopes": ["fs.read"], "delegates": PEERS} for name in PEERS},
    }
    tools = {"read": "fs.read", "lookup": "fs.read", "write": "fs.write", "refund": "pay.refund"}
    policy = {"version": 1, "root": root, "tools": tools, "agents": agents, "limits": limits or {}}
    gate = subgrant.Gate(policy, store=tmp_path, clock=clock)
    return Kit("test", gate, hook="test", **options)


def events(run, name):
    entries = map(json.loads, run.path.read_text().splitlines())
    return [entry for entry in entries if entry["event"] == name]


def use(turn, tool, **args):
    return turn.call(tool, args).run(lambda: "ran", str)


# Names


@pytest.mark.parametrize(
    ("root", "name", "is_guess", "acts_as"),
    [
        ("lead", "lead", False, "lead"),
        ("lead", None, False, "lead"),
        ("lead", "reader", False, "reader"),
        ("lead", "reader", True, "reader"),
        ("lead", "some_variable", True, "lead"),
        ("root", "anyone", False, "root"),
        ("root", "reader", False, "reader"),
    ],
)
def test_who_the_top_agent_acts_as(tmp_path, root, name, is_guess, acts_as):
    kit = make_kit(tmp_path, root=root)
    with kit.gate.run():
        assert kit.start(name, is_guess=is_guess).guard.agent_id == acts_as


def test_a_stranger_does_not_act_as_a_named_root(tmp_path):
    kit = make_kit(tmp_path)
    with kit.gate.run(), pytest.raises(AuthorityError, match="stranger"):
        kit.start("stranger")


@pytest.mark.parametrize("name", [None, "anyone"])
def test_an_agent_inside_another_is_never_the_root(tmp_path, name):
    kit = make_kit(tmp_path, root="root")
    with kit.gate.run(), kit.start("top").running(), pytest.raises(AuthorityError):
        kit.start(name)


def test_observing_keeps_named_agents_apart_and_keeps_the_users_words_out(tmp_path):
    kit = Kit("test", subgrant.Gate(None, store=tmp_path, mode="observe"), hook="test")
    with kit.gate.run() as run:
        for name in ("reader", "payer"):
            with kit.start(name, "my words").running() as turn:
                assert (turn.guard.agent_id, turn.hears_user) == (name, True)
                with turn.call("ask_expert", {}).running(), kit.start(None, "a task").running():
                    assert not kit.turn().hears_user
    spawned = [(entry["agent"], entry["task"]) for entry in events(run, "spawn")]
    expert = ("ask_expert", "a task")
    assert spawned == [("reader", ""), expert, ("payer", ""), expert]
    assert len(events(run, "done")) == 4


def test_an_unnamed_agent_has_its_tools_name_only_where_the_policy_lists_that(tmp_path):
    kit = make_kit(tmp_path)
    with kit.gate.run(), kit.start("lead").running() as lead:
        with lead.call("lookup", {}).running():
            assert kit.start(None).guard.agent_id == "lookup"
        with lead.call("read", {}).running(), pytest.raises(AuthorityError, match="unnamed"):
            kit.start(None)


def test_a_specialist_that_starts_a_later_turn_hands_back_to_the_top_agent(tmp_path):
    kit = make_kit(tmp_path, root="root")
    with kit.gate.run() as run:
        specialist = kit.start("peer0")
        with pytest.raises(AuthorityError):
            specialist.transfer("triage")
        kit.name_top("triage")
        assert specialist.transfer("triage").guard == run.root


# Transfers


def test_peers_transfer_for_ever_within_what_the_first_holds(tmp_path):
    kit = make_kit(tmp_path, limits={"max_depth": 1, "max_fanout": 2})
    with kit.gate.run() as run:
        turn = kit.start("lead")
        for number in range(300):
            turn = turn.transfer(PEERS[number * number % 17 % 9])
            assert use(turn, "read") == "ran"
        assert "fs.write" in use(turn, "write")
    assert subgrant.evidence.verify(run.path).ok


def test_a_call_below_a_peer_still_counts_towards_depth(tmp_path):
    kit = make_kit(tmp_path, limits={"max_depth": 1})
    with kit.gate.run():
        peer = kit.start("lead").transfer("peer0").transfer("peer1")
        assert peer.delegate("peer2").error().reason == "max_depth"


def test_a_team_passes_control_and_ends_its_peers(tmp_path):
    kit = make_kit(tmp_path)
    with kit.gate.run() as run, kit.team("lead", ["lead", *PEERS], "key").running():
        for sender, receiver in [("lead", "peer0"), ("peer0", "peer1"), ("peer1", "peer0")]:
            with kit.start(sender).running() as turn:
                assert turn.offer(receiver)
        assert kit.start("peer0").guard.node_id.endswith(":n1")
    assert [entry["agent"] for entry in events(run, "done")] == ["peer1", "peer0"]


def test_a_refused_member_stops_its_team_and_no_more(tmp_path):
    kit = make_kit(tmp_path)
    with kit.gate.run(), kit.start("lead").running() as lead:
        with pytest.raises(AuthorityError, match="stranger"), kit.team(None).running():
            with pytest.raises(AuthorityError):
                kit.start("stranger")
            with pytest.raises(AuthorityError, match="has stopped"):
                kit.start("reader")
        assert use(lead, "read") == "ran"


# Places


def test_agents_at_work_keep_their_places(tmp_path):
    kit = make_kit(tmp_path, limits={"max_fanout": 2})
    with kit.gate.run(), kit.start("lead").running():
        payers = [kit.start("payer"), kit.start("payer")]
        assert all("It is held" in use(payer, "refund") for payer in payers)
        with pytest.raises(AuthorityError) as refused:
            kit.start("reader")
        assert refused.value.reason == "max_fanout"


def test_a_paused_agent_gives_way_and_one_with_a_hold_goes_last(tmp_path):
    kit = make_kit(tmp_path, limits={"max_fanout": 2})
    with kit.gate.run() as run, kit.start("lead").running() as lead:
        payer, reader = lead.delegate("payer", "", "1"), lead.delegate("reader", "", "2")
        use(payer.child, "refund")
        payer.pause(), reader.pause()
        assert lead.delegate("lookup")
        assert (reader.child.has_ended(), len(run.approvals())) == (True, 1)
        assert lead.delegate("lookup")
        assert payer.child.has_ended()
        assert not lead.delegate("lookup")


def test_abandoned_conversations_among_peers_give_way(tmp_path):
    kit = make_kit(tmp_path, limits={"max_fanout": 2})
    with kit.gate.run():
        for name in PEERS:
            assert use(kit.start("lead").transfer(name), "read") == "ran"


def test_the_agent_of_a_killed_process_gives_way_once_it_is_silent(tmp_path):
    clock, limits = Clock(), {"max_fanout": 1}
    killed = make_kit(tmp_path, limits=limits, clock=clock)
    with killed.gate.run("ticket"), killed.start("lead").running():
        assert killed.start("reader").call("read", {})
    kit = make_kit(tmp_path, limits=limits, clock=clock)
    with kit.gate.run("ticket"), kit.start("lead").running() as lead:
        assert not lead.delegate("reader")
        clock.time += 15 * 60
        assert lead.delegate("reader")


def test_an_interrupted_body_frees_its_place(tmp_path):
    gate = make_kit(tmp_path, limits={"max_fanout": 1}).gate
    with gate.run():
        with pytest.raises(KeyboardInterrupt), gate.handoff("reader") as reader:
            assert reader.admit("read", {})
            raise KeyboardInterrupt
        with gate.handoff("reader") as again:
            assert again.check("fs.read")


@pytest.mark.filterwarnings("ignore:.*was not recorded")
@pytest.mark.parametrize("is_back_in_time", [True, False])
def test_an_outcome_that_the_store_missed_is_written_later(tmp_path, is_back_in_time):
    gate = make_kit(tmp_path, limits={"max_fanout": 1}).gate
    with gate.run("ticket") as run:
        away = run.path.with_suffix(".away")
        with gate.handoff("reader"):
            gate.tool("read")(lambda: run.path.rename(away))()
            if is_back_in_time:
                away.rename(run.path)
        if not is_back_in_time:
            away.rename(run.path)
        with gate.handoff("reader"):
            pass
    assert [entry["body_state"] for entry in events(run, "outcome")] == ["returned"]
    assert len(events(run, "done")) == 2


def test_a_top_agent_meets_its_approval_on_the_next_turn_in_another_process(tmp_path):
    kit = make_kit(tmp_path)
    with kit.gate.run("ticket") as run, kit.start("payer").running() as payer:
        assert "It is held" in use(payer, "refund")
    run.approve(run.approvals()[0].id, by="ana")
    kit = make_kit(tmp_path)
    with kit.gate.run("ticket"), kit.start("payer").running() as payer:
        assert use(payer, "refund") == "ran"
    assert len(events(run, "spawn")) == len(events(run, "done")) == 1


# Stops


def test_a_stop_that_a_framework_swallows_is_raised_by_each_agent_above(tmp_path):
    kit = make_kit(tmp_path, on_deny="raise")
    with kit.gate.run() as run:
        other = kit.start("reader")
        with pytest.raises(AuthorityDenied, match="write"), kit.start("lead").running() as lead:
            with pytest.raises(AuthorityDenied), kit.start("reader").running() as reader:
                use(reader, "write")
            assert use(lead, "read") != "ran"
            assert use(other, "read") == "ran"
        with kit.start("lead").running() as lead:
            assert use(lead, "read") == "ran"
    assert len(events(run, "deny")) == 1


def test_a_stop_that_nothing_raised_is_raised_by_the_block(tmp_path):
    kit = make_kit(tmp_path, on_deny="raise")
    with pytest.raises(AuthorityDenied), kit.gate.run("ticket"):
        use(kit.start("reader"), "write")
    with kit.gate.run("ticket"):
        assert use(kit.start("reader"), "read") == "ran"


# Agents that nobody protected


def start_unlisted(name):
    kit = adopt("test")
    return kit and kit.start(name)


def test_only_the_runs_of_a_gate_that_protected_the_framework_adopt(tmp_path):
    kit, other = make_kit(tmp_path / "one"), make_kit(tmp_path / "two")
    kit.guard_unlisted()
    assert start_unlisted("reader") is None
    with other.gate.run():
        assert start_unlisted("reader") is None
    with kit.gate.run():
        assert start_unlisted("reader").guard.agent_id == "reader"


def test_a_hand_off_names_an_unprotected_agent_that_the_policy_does_not_list(tmp_path):
    kit = make_kit(tmp_path)
    kit.guard_unlisted()
    with kit.gate.run(), kit.gate.handoff("reader") as reader:
        assert start_unlisted("bot").guard is reader
        for start in (lambda: start_unlisted("payer"), lambda: kit.start("bot")):
            with pytest.raises(AuthorityError):
                start()


def test_a_stop_inside_a_plain_tool_is_raised_once(tmp_path):
    kit = make_kit(tmp_path, on_deny="raise")
    kit.guard_unlisted()

    @kit.gate.tool
    def lookup():
        with adopt("test").start("reader", "a task").running() as reader:
            assert not reader.hears_user
            use(reader, "write")

    with kit.gate.run():
        with pytest.raises(AuthorityDenied):
            lookup()
        assert use(kit.start("reader"), "read") == "ran"


def test_a_pools_thread_follows_each_job_and_keeps_nothing(tmp_path):
    kit = make_kit(tmp_path)
    kit.guard_unlisted()
    with ThreadPoolExecutor(1) as pool:
        for name in ("one", "two"):
            with kit.gate.run(name):
                assert pool.submit(start_unlisted, "reader").result().guard.chain_id == name
                assert pool.submit(lambda: kit.gate.current).result() is None
        assert pool.submit(start_unlisted, "reader").result() is None


@pytest.mark.parametrize("method", ["apply", "map", "starmap", "imap", "imap_unordered"])
def test_an_older_pool_of_multiprocessing_follows_each_job(tmp_path, method):
    kit, seen = make_kit(tmp_path), []
    kit.guard_unlisted()

    def job(name):
        seen.append(use(start_unlisted(name), "anything"))

    with ThreadPool(1) as pool, kit.gate.run():
        list(getattr(pool, method)(job, [["reader"] if method == "starmap" else "reader"]) or ())
    assert "was denied" in seen[0]


def test_a_futures_callback_follows_whoever_added_it(tmp_path):
    kit, future, seen = make_kit(tmp_path), Future(), []
    kit.guard_unlisted()
    with kit.gate.run():
        future.add_done_callback(lambda _: seen.append(use(start_unlisted("reader"), "anything")))
        Context().run(future.set_result, None)
    assert "was denied" in seen[0]


def test_a_timer_that_a_tracer_wrapped_first_is_followed(tmp_path, monkeypatch):
    unwrapped = inspect.unwrap(threading.Thread.start)
    monkeypatch.setattr(threading, "Timer", type("Timer", (threading.Timer,), {"start": unwrapped}))
    kit, seen = make_kit(tmp_path), []
    kit.guard_unlisted()
    with kit.gate.run():
        timer = threading.Timer(0, lambda: seen.append(use(start_unlisted("reader"), "anything")))
        timer.start()
        timer.join()
    assert "was denied" in seen[0]


def test_a_thread_that_outlives_its_block_is_nobody(tmp_path):
    kit, left, seen = make_kit(tmp_path), threading.Event(), []
    kit.guard_unlisted()

    def work():
        left.wait(60)
        seen.append(use(start_unlisted("reader"), "read"))

    with kit.gate.run("ticket"):
        thread = threading.Thread(target=work)
        thread.start()
    left.set()
    thread.join()
    assert "gate.run" in seen[0]


def test_an_agent_that_is_let_through_is_recorded_and_not_judged(tmp_path):
    kit = make_kit(tmp_path, unguarded=["stranger"])
    kit.guard_unlisted()
    with kit.gate.run() as run, kit.start("lead").running():
        assert use(start_unlisted("stranger"), "anything") == "ran"
        with pytest.raises(AuthorityError):
            kit.start("stranger")
    assert [entry["policy"] for entry in events(run, "allow")] == ["unlisted"]


@pytest.mark.parametrize("kind", ["function", "coroutine", "generator", "async generator"])
def test_an_agent_that_a_guarded_function_builds_is_a_sub_agent(tmp_path, kind):
    kit = make_kit(tmp_path)
    kit.guard_unlisted()
    said = []

    def function():
        with adopt("test").start(None, "a model's words").running() as turn:
            said.extend([turn.guard.agent_id, turn.is_top, bool(turn.call("write", {}))])

    async def coroutine():
        function()

    def generator():
        yield function()

    async def async_generator():
        yield function()

    async def read(items):
        return [item async for item in items]

    lookup = kit.gate.tool("lookup")
    with kit.gate.run():
        if kind == "function":
            lookup(function)()
        elif kind == "coroutine":
            asyncio.run(lookup(coroutine)())
        elif kind == "generator":
            for _ in lookup(generator)():
                assert adopt("test").start(None).is_top
        else:
            asyncio.run(read(lookup(async_generator)()))
    assert said == ["lookup", False, False]


def test_a_protected_agent_that_a_guarded_function_runs_keeps_its_place(tmp_path):
    kit = make_kit(tmp_path)
    kit.guard_unlisted()
    with kit.gate.run() as run:
        assert kit.gate.tool("lookup")(lambda: kit.start("lead").guard)() == run.root


def test_a_function_that_is_guarded_twice_is_charged_once(tmp_path):
    kit = make_kit(tmp_path)

    @kit.gate.tool
    def read(path, tail=None):
        return path

    with kit.gate.run() as run, kit.start("lead").call("read", {"path": "a"}).running():
        read("b")
        assert len(events(run, "allow")) == 2
        read("a")
        assert len(events(run, "allow")) == 2
        read("a")
        assert len(events(run, "allow")) == 3


# The record


def test_peers_are_learned_in_any_order_and_keep_their_own_tools(tmp_path):
    kit = Kit("test", subgrant.Gate(None, store=tmp_path, mode="observe"), hook="test")
    with kit.gate.run() as run:
        turn = kit.start("triage")
        for name in PEERS:
            turn = turn.transfer(name)
            use(turn, f"tool_of_{name}")
        turn.delegate("helper")
    learned = tmp_path / "learned.yaml"
    subprocess.run(["subgrant", "learn", "--exact", run.path, "-o", learned], check=True)
    assert "max_depth: 2" in learned.read_text()

    kit = Kit("test", subgrant.Gate(learned, store=tmp_path), hook="test")
    with kit.gate.run():
        turn = kit.start(PEERS[-1])
        for name in reversed(PEERS[:-1]):
            turn = turn.transfer(name)
            assert use(turn, f"tool_of_{name}") == "ran"
            assert use(turn, f"tool_of_{PEERS[-1]}") != "ran"
        assert not turn.delegate("helper")
        assert turn.transfer("triage")
