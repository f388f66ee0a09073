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


def test_masked_values_and_unrecorded_defaults_are_learned_so_that_the_work_still_passes(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)

    def work(gate, secret, table="customers"):
        @gate.tool
        def query(url, password, table="orders", region="DUMMY_region"): ...

        @gate.tool
        def shell(command): ...

        with gate.run():
            query(f"https://db.example/?api_key={secret}", secret)
            query("https://db.example/", secret, table=table)
            shell(f"psql postgres://app:{secret}@db/crm")

    work(Gate(None, mode="observe"), "DUMMY_1")
    subprocess.run(["subgrant", "learn", "--exact", "-o", "subgrant.yaml"], check=True)
    files = [tmp_path / "subgrant.yaml", *tmp_path.glob(".subgrant/runs/*.jsonl")]
    assert [file for file in files if "DUMMY" in file.read_text()] == []
    assert "password: any" in files[0].read_text()
    work(Gate(), "DUMMY_2")
    with pytest.raises(AuthorityDenied):
        work(Gate(), "DUMMY_2", table="salaries")
