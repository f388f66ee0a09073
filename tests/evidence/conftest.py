import json
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "bundles"))

import forge
import make


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """Runs `subgrant`, and gives its exit code and all that it printed."""

    def run(*args):
        ran = subprocess.run(["subgrant", *map(str, args)], capture_output=True, encoding="utf-8")
        return ran.returncode, ran.stdout + ran.stderr

    return run


class Ticket:
    """The samples' sealed run, in the default store."""

    def __init__(self, store):
        self.path = make.play(store).path
        self.public = store / "signing.pub"
        self.key = forge.private_key(store / "signing.key")
        self.entries = [json.loads(line) for line in self.path.read_bytes().splitlines()]

    def first(self, event, **members):
        wanted = {"event": event, **members}.items()
        return next(entry for entry in self.entries if wanted <= entry.items())


@pytest.fixture
def ticket(tmp_path):
    return Ticket(tmp_path / ".subgrant")
