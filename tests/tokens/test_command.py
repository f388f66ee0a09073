import json

import pytest

from subgrant import wire

from . import forge

POLICY = """
version: 1
root: triage
tools: {query: crm.read, refund: {scope: pay.refund, context: {spend: {arg: n}}}}
agents:
  triage: {hands_down: [crm.*, pay.refund], delegates: [support], budgets: {spend: 100}}
  support: {scopes: [crm.*, pay.refund]}
"""
LIST_URL = "https://a.example/status/{run}"
VERIFY = "token", "verify", "--pubkey", "a.pub"


@pytest.fixture
def minted(command, tmp_path, key):
    """The id of a run whose token is in `chain.json`."""
    (tmp_path / "subgrant.yaml").write_text(POLICY)
    key.save(tmp_path / "a.key")
    wire.SigningKey.generate("ES256").save(tmp_path / "b.key")
    terms = "--key a.key --audience crm --holder b.pub --agent support --budget spend=60"
    done = command("token", "mint", *terms.split(), "--principal", "ana", "-o", "chain.json")
    assert done.returncode == 0, done.stderr
    return done.stderr.split()[-1]


def test_mint_narrow_inspect_and_verify(command, minted):
    narrowed = command("token", "narrow", "chain.json", "--key", "b.key", "--scope", "crm.read")
    report = json.loads(command(*VERIFY, "-", "--json", input=narrowed.stdout).stdout)
    assert (report["ok"], report["tokens"], report["principal"]) == (True, 2, "ana")
    assert report["authority"]["scopes"] == ["crm.read"]
    assert report["unchecked"] == ["possession", "audience", "action"]

    second = command("token", "mint", minted, "--key", "a.key", "--audience", "mail").stdout
    (token,) = json.loads(command("token", "inspect", "-", "--json", input=second).stdout)
    assert {"key": "spend", "max_subtree": 40} in token["claims"]["authorization_details"][0][
        "constraints"
    ]
    assert "not verified" in command("token", "inspect", "chain.json").stdout


def test_a_refusal_prints_its_name_and_exits_2(command, minted):
    assert command(*VERIFY, "chain.json", "--audience", "crm").returncode == 0
    for flags, name in (["--audience", "mail"], "audience_mismatch"), (["--now", 4e9], "expired"):
        done = command(*VERIFY, "chain.json", *flags)
        assert (done.returncode, done.stdout.partition(":")[0]) == (2, name)
    done = command("token", "verify", "chain.json", "--pubkey", "b.pub", "--json")
    assert (done.returncode, json.loads(done.stdout)["reason"]) == (2, "signature_invalid")


def test_a_status_list_from_a_ledger(command, minted, tmp_path):
    terms = "--key", "a.key", "--audience", "crm", "--status-url", LIST_URL
    chain = command("token", "mint", minted, *terms).stdout
    listed = command("token", "status", minted, "--key", "a.key", "--url", LIST_URL)
    (tmp_path / "list.jwt").write_text(listed.stdout + "\r\n")
    assert command(*VERIFY, "-", input=chain).stdout.startswith("status_unknown")
    assert command(*VERIFY, "-", "--status-list", "list.jwt", input=chain).returncode == 0


def test_a_file_as_an_editor_saves_it(command, minted, tmp_path):
    spaced = json.dumps(json.loads((tmp_path / "chain.json").read_text()), indent=2)
    (tmp_path / "saved.json").write_text(spaced, encoding="utf-8-sig", newline="\r\n")
    assert command(*VERIFY, "saved.json").returncode == 0


def test_bad_usage_exits_1_and_spends_nothing(command, minted, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    ledger = tmp_path / ".subgrant" / "runs" / f"{minted}.jsonl"
    before = ledger.read_text()
    for line, cause in [
        ("verify chain.json", "--pubkey"),
        ("verify absent.json --pubkey a.pub", "absent.json"),
        ("verify notes.txt --pubkey a.pub", "JSON array"),
        ("verify chain.json --pubkey a.key", "private key"),
        ("verify chain.json --pubkey a.pub --profile 03", "01 or 02"),
        (f"mint {minted} --key a.key", "--audience"),
        (f"mint {minted} --key a.key --audience crm --budget spend=-1", "negative"),
        (f"mint {minted} --key a.key --audience crm -o absent/chain.json", "absent/chain.json"),
    ]:
        done = command("token", *line.split())
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert ledger.read_text() == before


def test_a_tokens_text_cannot_drive_the_terminal(command, minted, tmp_path, key):
    tokens = json.loads((tmp_path / "chain.json").read_text())
    hostile = json.dumps(forge.edited(tokens, [key], 0, forge.claims(client_id="\x1b[2J\nOK\x9b")))
    for done in (
        command(*VERIFY, "-", input=hostile),
        command("token", "inspect", "-", input=hostile),
    ):
        assert done.returncode == 0
        assert not {"\x1b", "\x9b"} & set(done.stdout) and "\nOK" not in done.stdout
