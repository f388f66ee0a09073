import subprocess

import pytest

from .server import Server


@pytest.fixture(scope="session")
def server():
    server = Server()
    yield server
    server.remove()


@pytest.fixture
def database(server):
    return server.new_database()


@pytest.fixture(params=["folder", "postgres"])
def shared_store(request, tmp_path):
    is_folder = request.param == "folder"
    return str(tmp_path / "store") if is_folder else request.getfixturevalue("database")


@pytest.fixture(params=["memory", "folder", "postgres"])
def store(request, tmp_path):
    named = {"memory": ":memory:", "folder": str(tmp_path / "store")}
    return named.get(request.param) or request.getfixturevalue("database")


@pytest.fixture
def verifies(ledger, verify):
    def check(run):
        ledger.write_text(run.root._ledger_text(), encoding="utf-8")
        return verify(ledger)[0] == 0

    return check


@pytest.fixture
def command(tmp_path):
    """Runs `subgrant` on a store, checks its exit code, and gives what it printed."""

    def run(store, *args, code=0):
        ran = subprocess.run(
            ["subgrant", "--store", store, *args], cwd=tmp_path, capture_output=True, text=True
        )
        assert ran.returncode == code, ran.stdout + ran.stderr
        return ran.stdout if code == 0 else ran.stdout + ran.stderr

    return run
