"""What `git add .` stages from a store folder."""

import os
import subprocess
from pathlib import Path

import pytest

from subgrant import Authority, Gate, Guard, wire

from .policy import POLICY


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    subprocess.run(["git", "init", "-q"], check=True)


def staged():
    subprocess.run(["git", "add", "."], check=True)
    return set(subprocess.check_output(["git", "ls-files"], text=True).split())


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


@pytest.mark.parametrize("own_key", [True, False])
def test_nothing_in_a_new_store_is_staged(own_key):
    key = None if own_key else wire.SigningKey.generate()
    Gate(POLICY, store="var/audit", key=key).run("r").close()
    write({"var/mine.txt": ""})
    assert Path("var/audit/signing.key").exists() == own_key
    assert staged() == {"var/mine.txt"}


def test_the_key_that_an_export_makes_is_not_staged(command):
    Guard.issue("agent", Authority({"fs.read"}), "task", audit_path="loose.jsonl")
    command("audit", "export", "loose.jsonl", "-o", "b.json")
    assert Path("audit/signing.key").exists()
    assert staged() == {"loose.jsonl", "b.json"}


@pytest.mark.parametrize("ignored", [None, "*.log", "*.log\r\n", "*\n!*/\n!*.*\n*.log\n"])
def test_a_folder_that_the_user_had_keeps_their_files_in_view(ignored):
    mine = {"app.py": "", "runs/notes.md": "", "certs/signing.key": ""}
    write(mine | ({".gitignore": ignored, "debug.log": ""} if ignored else {}))
    for _ in range(2):
        Gate(POLICY, store=".").run().close()
    assert staged() == {*mine, ".gitignore"}
    assert Path(".gitignore").read_text().count("/signing.key") == 1


def test_init_hides_nothing_of_the_users(command):
    write({"data/mine.txt": ""})
    command("data", "init", "claude-code")
    Gate(POLICY, store="data").run().close()
    in_store = {name for name in staged() if name.startswith("data/")}
    assert in_store == {"data/mine.txt", "data/.gitignore"}


def test_a_store_without_a_gitignore_gets_one_from_its_next_run():
    Gate(POLICY, store="audit").run("old")
    Path("audit/.gitignore").unlink()
    Gate(POLICY, store="audit").run("old")
    assert staged() == {"audit/.gitignore"}
