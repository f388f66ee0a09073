"""Observe, learn and enforce with relative paths, which mean what the working directory says."""

import subprocess

import pytest

from subgrant import AuthorityDenied, Gate


def test_a_policy_learned_in_one_folder_fits_the_folder_that_it_is_written_to(
    tmp_path, monkeypatch
):
    (tmp_path / "config").mkdir()
    monkeypatch.chdir(tmp_path)
    read = []

    def work(gate, *paths):
        @gate.tool
        def read_doc(path, encoding="utf-8"):
            read.append(path)

        with gate.run(), gate.handoff("support"):
            for path in paths:
                read_doc(path)

    work(Gate(None, mode="observe"), "kb/a.md", "README.md")
    policy = tmp_path / "config" / "subgrant.yaml"
    learn = ["subgrant", "learn", "--exact", "--store", "../.subgrant", "-o", "subgrant.yaml"]
    subprocess.run(learn, cwd="config", check=True)
    subprocess.run(["subgrant", "check", "--strict", policy], check=True)

    work(Gate(policy), "kb/a.md", "./kb/new/b.md", "README.md")
    for unseen in ["private/pay.txt", "kb/../.env", "main.py"]:
        with pytest.raises(AuthorityDenied):
            work(Gate(policy), unseen)
    assert read[2:] == ["kb/a.md", "./kb/new/b.md", "README.md"]
