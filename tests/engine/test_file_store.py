"""One run shared by threads, processes and forks, and what a crash or a full disk leaves."""

import os
import random
import resource
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from subgrant import AuditLog, Authority, Budget, Guard, StoreError

PAY = Authority({"pay.out"})


def siblings(path):
    root = Guard.issue("root", Authority({"pay.out"}, [Budget("spend", 100)]), audit_path=path)
    return root, [root.delegate(f"agent{number}", PAY, "pay") for number in range(16)]


def spend(guards):
    """How many charges of 0.1 were allowed, out of 100 tries by each guard."""
    tries = (guard for _ in range(100) for guard in guards)
    return sum(bool(guard.check("pay.out", context={"spend": 0.1})) for guard in tries)


def python(program, *args):
    preamble = "import os, sys\nfrom subgrant import Guard\n"
    command = [sys.executable, "-c", preamble + program, *args]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def forked(work):
    """Starts `work` in a fork, and gives a function that waits for the number that it returns."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.write(writer, str(work()).encode())
        finally:
            os._exit(0)
    os.close(writer)

    def result():
        os.waitpid(pid, 0)
        with open(reader) as pipe:
            return int(pipe.read())

    return result


def allows(path):
    return [entry["call_id"] for entry in AuditLog.load(path) if entry["event"] == "allow"]


@pytest.mark.parametrize("in_memory", [True, False])
def test_eight_threads_spend_exactly_the_budget(ledger, in_memory):
    root, guards = siblings(None if in_memory else ledger)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend, [guards[at::8] for at in range(8)])) == 1_000
    assert root.remaining("spend") == 0


def test_four_processes_spend_exactly_the_budget(ledger, verify):
    _, guards = siblings(ledger)
    program = """
guards = [Guard.open(sys.argv[1], node=node) for node in sys.argv[2:]]
print(flush=True), input()
print(sum(bool(g.check("pay.out", context={"spend": 0.1})) for _ in range(100) for g in guards))
"""
    workers = [python(program, ledger, *(g.node_id for g in guards[at::4])) for at in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert sum(int(worker.communicate()[0]) for worker in workers) == 1_000
    assert verify(ledger)[0] == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_made_while_a_thread_is_calling_spend_exactly_the_budget(ledger, verify):
    root, guards = siblings(ledger)
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            root.would_allow("pay.out")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_busy)
        forks = [forked(lambda at=at: spend(guards[at::8])) for at in range(1, 8)]
        stop.set()
    assert spend(guards[::8]) + sum(result() for result in forks) == 1_000
    assert verify(ledger)[0] == 0


def test_a_fork_cannot_spend_a_copy_of_a_budget_in_memory():
    _, guards = siblings(None)
    assert forked(lambda: spend(guards))() == 0
    assert spend(guards) == 1_000


def test_a_revoke_in_one_process_stops_the_next_call_in_another(ledger):
    _, [child, *_] = siblings(ledger)
    assert child.check("pay.out")
    python("Guard.open(sys.argv[1]).revoke(sys.argv[2])", ledger, child.node_id).communicate()
    assert child.check("pay.out").reasons[0].code == "revoked"


def test_kill_9_loses_no_acknowledged_entry(ledger, verify):
    Guard.issue("root", PAY, audit_path=ledger)
    program = """
guard = Guard.open(sys.argv[1])
while True:
    os.write(1, guard.check("pay.out", context={"note": "x" * 9000}).call_id.encode() + b"\\n")
"""
    rng, acknowledged = random.Random(1), set()
    for _ in range(8):
        workers = [python(program, ledger) for _ in range(2)]
        acknowledged.update(worker.stdout.readline().strip() for worker in workers)
        time.sleep(rng.random() / 100)
        for worker in workers:
            worker.kill()
            acknowledged.update(worker.stdout.read().split())
            worker.wait()
    assert Guard.open(ledger).check("pay.out")
    assert acknowledged <= set(allows(ledger))
    assert verify(ledger)[0] == 0


def test_a_last_line_torn_at_any_byte_is_removed_on_the_record(ledger, verify):
    Guard.issue("root", PAY, audit_path=ledger).check("pay.out", context={"note": "é🧾"})
    whole = ledger.read_bytes()
    for cut in range(whole.index(b"\n") + 2, len(whole) - 1):
        ledger.write_bytes(whole[:cut])
        assert Guard.open(ledger).check("pay.out")
        assert [entry["event"] for entry in AuditLog.load(ledger)] == ["root", "repair", "allow"]
    assert verify(ledger)[0] == 0


def test_a_full_disk_denies_and_the_run_carries_on_afterwards(ledger, verify):
    root, [child, *_] = siblings(ledger)

    def fill():
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (ledger.stat().st_size + 2_000, most))
        decisions = [child.check("pay.out", context={"spend": 1}) for _ in range(20)]
        assert {each.reasons[0].code for each in decisions if not each} == {"store_unavailable"}
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        assert child.check("pay.out", context={"spend": 1})
        return sum(map(bool, decisions)) + 1

    allowed = forked(fill)()
    assert 1 < allowed == len(allows(ledger)) < 20
    assert root.remaining("spend") == 100 - allowed
    assert verify(ledger)[0] == 0


def replace(path):
    shutil.copy(path, f"{path}.new")
    os.replace(f"{path}.new", path)


@pytest.mark.parametrize(
    "tamper",
    [
        replace,
        os.remove,
        lambda path: os.rename(path, f"{path}.moved"),
        lambda path: os.truncate(path, path.read_bytes().index(b"\n") + 1),
        lambda path: path.write_bytes(path.read_bytes() + b'{"event":"allow"}\n'),
    ],
)
def test_a_ledger_changed_under_its_writer_denies(ledger, tamper):
    _, [child, *_] = siblings(ledger)
    tamper(ledger)
    assert child.check("pay.out").reasons[0].code == "store_unavailable"
    assert not child.would_allow("pay.out")


def test_a_file_that_is_no_ledger_is_refused_and_left_alone(ledger):
    ledger.write_text("shopping list")
    with pytest.raises(StoreError):
        Guard.open(ledger)
    assert ledger.read_text() == "shopping list"
