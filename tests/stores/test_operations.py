"""The operator's commands, on a folder and on PostgreSQL."""

import http.server
import json
import subprocess
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from subgrant import AuthorityError, Gate

from .policy import POLICY


@pytest.fixture
def gate(shared_store):
    return Gate(POLICY, store=shared_store)


@pytest.fixture
def subgrant(command, shared_store):
    return lambda *args, **options: command(shared_store, *args, **options)


def events(lines):
    found = [json.loads(line)["event"] for line in lines.splitlines()]
    return [event for event in found if event != "checkpoint"]


def test_no_command_makes_a_store(shared_store, subgrant, tmp_path, request):
    commands = [
        *("runs", "approvals", "learn", "archive -o out", "revoke --all-runs --agent support"),
        *("revoke r", "close r", "approve r 1", "reject r 1", "tail r", "view r", "verify r"),
        "export r -o b.json",
    ]
    before = set(tmp_path.iterdir())
    for words in commands:
        subgrant(*words.split(), code=1)
    assert set(tmp_path.iterdir()) == before
    if shared_store.startswith("postgres:"):
        tables = "SELECT 1 FROM pg_class WHERE relname LIKE 'subgrant%'"
        assert request.getfixturevalue("server").sql(tables, shared_store) == []


def test_runs_revoke_and_close(gate, subgrant):
    run = gate.run("a", principal="ana\nforged row")
    support, finance = run.root.handoff("support"), run.root.handoff("finance")
    gate.run("b").root.handoff("support")
    assert support.node_id in subgrant("revoke", "a", "--node", support.node_id, "--by", "ana")
    assert not support.admit("read_doc", {}) and finance.admit("refund", {"amount": 1})
    subgrant("revoke", "b")
    subgrant("close", "a")
    assert finance.admit("refund", {"amount": 1}).decision.reasons[0].code == "run_closed"

    listed = json.loads(subgrant("runs", "--json"))
    assert [(row["id"], row["agents"]) for row in listed] == [("a", 3), ("b", 2)]
    assert listed[0]["status"] in ("closed", "sealed") and listed[1]["status"] == "revoked"
    assert len(subgrant("runs").splitlines()) == 3
    assert "nope" in subgrant("revoke", "nope", code=1)
    subgrant("revoke", "b", "--node", "b:n9", code=1)
    subgrant("revoke", "--all-runs", code=1)


def test_a_compromised_agent_is_stopped_in_every_run(gate, subgrant):
    runs = [gate.run(name) for name in "abc"]
    agents = [run.root.handoff("support") for run in runs[:2]]
    gate.run("ended").close()
    report = json.loads(subgrant("revoke", "--all-runs", "--agent", "support", "--json"))
    assert [row["revoked"] for row in report] == [["a:n1"], ["b:n1"], []]
    assert not any(support.admit("read_doc", {}) for support in agents)
    with pytest.raises(AuthorityError, match="banned"):
        runs[2].root.handoff("support")
    assert runs[2].root.handoff("finance").admit("refund", {"amount": 1})


def test_every_command_takes_a_run_id_and_an_export_needs_no_store(gate, subgrant, command):
    run = gate.run("a")
    run.root.handoff("finance").admit("refund", {"amount": 101})
    seq = str(len(run.root.audit_log()) - 1)
    assert "finance" in subgrant("view", "a") and "spend" in subgrant("why", "a", seq)
    subgrant("report", "a", "-o", "a.html")
    subgrant("keygen", "-o", "own.key")
    subgrant("close", "a")
    subgrant("export", "a", "-o", "a.json", "--key", "own.key")
    command("nowhere", "verify", "a.json", "--pubkey", "own.pub")


def test_archived_runs_are_pruned_and_cannot_start_again(gate, subgrant, command, tmp_path):
    with gate.run("ended") as run:
        assert run.root.handoff("finance").admit("refund", {"amount": 100})
    run.close()
    gate.run("live")
    subgrant("keygen", "-o", "own.key")
    archive = ["archive", "-o", "kept", "--key", "own.key", "--prune", "--json"]
    assert json.loads(subgrant(*archive, "--older-than", "1")) == []

    (tmp_path / "kept/ended.json").write_text("someone else's")
    subgrant(*archive, code=2)
    assert (tmp_path / "kept/ended.json").read_text() == "someone else's"
    (tmp_path / "kept/ended.json").unlink()

    assert [row["run"] for row in json.loads(subgrant(*archive))] == ["ended"]
    assert [row["id"] for row in json.loads(subgrant("runs", "--json"))] == ["live"]
    command("nowhere", "verify", "kept/ended.json", "--pubkey", "own.pub")
    with pytest.raises(FileExistsError, match="archived"):
        gate.run("ended")


def test_tail_picks_up_where_it_stopped(gate, subgrant):
    support = gate.run("a").root.handoff("support")
    gate.run("b").root.handoff("support")
    assert events(subgrant("tail", "a", "--cursor", "at")) == ["root", "spawn"]
    assert subgrant("tail", "a", "--cursor", "at") == ""
    support.admit("read_doc", {}).finish()
    assert events(subgrant("tail", "a", "--cursor", "at")) == ["allow", "outcome"]
    assert "another run" in subgrant("tail", "b", "--cursor", "at", code=2)
    assert len(events(subgrant("tail", "a"))) == 4


def test_tail_follows_until_the_run_is_closed(gate, shared_store):
    run = gate.run("a")
    command = ["subgrant", "--store", shared_store, "tail", "a", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:
        assert events(tail.stdout.readline()) == ["root"]
        run.root.handoff("support", task="\x9b2J\u202e")
        run.close()
        rest = tail.stdout.read()
    assert tail.returncode == 0 and events(rest)[:2] == ["spawn", "close"]
    assert "\x9b" not in rest and "\u202e" not in rest


@pytest.fixture
def receiver():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            assert self.path == "/v1/traces"
            assert self.headers["Content-Type"] == "application/x-protobuf"
            if server.status == 200:
                [resource] = ExportTraceServiceRequest.FromString(body).resource_spans
                server.spans += resource.scope_spans[0].spans
            self.send_response(server.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_delegation_tree_arrives_as_spans_each_once(gate, subgrant, receiver):
    send = ["tail", "a", "--otlp", f"http://127.0.0.1:{receiver.server_port}"]
    support = gate.run("a").root.handoff("support")
    support.admit("read_doc", {}).finish()
    finance = support.handoff("finance")
    receiver.status = 400
    assert "400" in subgrant(*send, code=1)
    receiver.status = 200
    subgrant(*send)
    finance.admit("refund", {"amount": 5})
    finance.complete()
    subgrant(*send)

    by_id = {span.span_id: span for span in receiver.spans}
    assert len(by_id) == len(receiver.spans)
    assert {len(span.trace_id) for span in receiver.spans} == {16}
    assert len({span.trace_id for span in receiver.spans}) == 1
    names = {id: span.name for id, span in by_id.items()}
    assert [(names.get(span.parent_span_id), span.name) for span in receiver.spans] == [
        (None, "invoke_agent triage"),
        ("invoke_agent triage", "invoke_agent support"),
        ("invoke_agent support", "invoke_agent finance"),
        ("invoke_agent support", "execute_tool read_doc"),
        ("invoke_agent finance", "execute_tool refund"),
        ("invoke_agent finance", "done"),
    ]
    read, refund = receiver.spans[3:5]
    assert read.end_time_unix_nano > read.start_time_unix_nano and read.status.code == 0
    assert (refund.status.code, refund.status.message) == (2, "scope_not_granted")


def test_spans_count_what_was_vouched_for_and_hold_no_words(shared_store, subgrant, receiver):
    tools = {"look_up": {"scope": "read", "vouches": {"book": ["."]}, "marks": ["private"]}}
    scopes = {"read": {"args": {"name": {"from": ["user"]}}}}
    policy = {"version": 1, "root": "a", "tools": tools, "agents": {"a": {"scopes": scopes}}}
    run = Gate(policy, shared_store).run("told")
    run.told("Look up Tromso")
    run.root.admit("look_up", {"name": "Tromso"}).finish(result=["ana", "bo"])
    subgrant("tail", "told", "--otlp", f"http://127.0.0.1:{receiver.server_port}")

    _, told, call = receiver.spans
    values = {each.key: each.value for each in call.attributes}
    assert told.name == "told" and "Tromso" not in str(receiver.spans)
    assert values["subgrant.marks"].string_value == "private"
    assert values["subgrant.vouched"].int_value == 2


def test_a_policy_is_learned_from_the_store_and_replayed(shared_store, command, tmp_path):
    with Gate(None, shared_store, mode="observe").run("seen") as run:
        run.root.admit("refund", {"amount": 100}).finish()
    command(shared_store, "learn", "-o", "old.yaml")
    learned = (tmp_path / "old.yaml").read_text()
    (tmp_path / "new.yaml").write_text(learned.replace("max: 100", "max: 50"))
    told = command(shared_store, "diff", "old.yaml", "new.yaml", "--replay", "seen")
    assert "refund(amount=100): allow -> ask" in told
