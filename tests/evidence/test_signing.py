"""Keys, checkpoints, the seal, and redacted bundles."""

import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import forge
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from subgrant import Gate, evidence

POLICY = {
    "version": 1,
    "root": "agent",
    "tools": {"read": "fs.read", "write": "fs.write"},
    "agents": {"agent": {"scopes": {"fs.read": {"args": {"path": {"under": ["."]}}}}}},
}
SPKI = serialization.PublicFormat.SubjectPublicKeyInfo


class Kms:
    """Answers as AWS KMS does: a DER public key, and DER signatures."""

    def __init__(self):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.public_key = self.key.public_key().public_bytes(serialization.Encoding.DER, SPKI)
        self.before_signing = lambda: None

    def sign(self, message):
        self.before_signing()
        return self.key.sign(message, ec.ECDSA(hashes.SHA256()))


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def signed_places(run):
    return [(e["event"], e["seq"]) for e in run.root.audit_log() if "sig" in e]


def test_a_store_makes_a_standard_private_key_and_signs_with_it(ticket):
    assert mode(".subgrant/signing.key") == 0o600
    public = serialization.load_pem_public_key(ticket.public.read_bytes())
    assert public == ticket.key.public_key()
    seal = dict(ticket.entries[-1])
    del seal["hash"]
    signature = bytes.fromhex(seal.pop("sig"))
    public.verify(signature, forge.canonical(seal))
    assert (ticket.entries[-2]["event"], seal["event"]) == ("close", "seal")


def test_checkpoints_come_after_the_root_and_each_thousandth_entry():
    with Gate(POLICY).run() as run:
        for _ in range(2100):
            run.root.check("fs.write")
    assert signed_places(run) == [
        ("checkpoint", 1),
        ("checkpoint", 1001),
        ("checkpoint", 2001),
        ("seal", 2105),
    ]
    assert evidence.verify(run, pubkey=".subgrant/signing.pub", head=run.head)


def test_processes_that_race_to_make_the_key_agree_and_any_of_them_seals():
    def start(name):
        program = f"import subgrant; subgrant.Gate(None, mode='observe').run({name!r})"
        subprocess.run([sys.executable, "-c", program], check=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(start, "abcd"))
    for name in "abcd":
        run = Gate(None, mode="observe").run(name)
        assert evidence.verify(run, pubkey=".subgrant/signing.pub", open=True).signed_through == 1
        run.close()
        assert evidence.verify(run, pubkey=".subgrant/signing.pub").sealed


@pytest.mark.parametrize("alg", ["Ed25519", "ES256"])
@pytest.mark.parametrize("name", ["audit.key", "audit.jwk"])
def test_a_named_key_signs_in_place_of_the_stores(command, alg, name):
    code, text = command("keygen", "-o", name, "--alg", alg, "--json")
    assert (code, mode(name)) == (0, 0o600)
    with Gate(POLICY, key=name).run() as run:
        assert run.root.admit("read", {"path": "audit.pub"})
        assert not run.root.admit("read", {"path": name})
    for key in ("audit.pub", json.loads(text)["public_key"]):
        assert command("verify", run.id, "--pubkey", key)[0] == 0
    assert not Path(".subgrant/signing.key").exists()
    assert command("verify", run.id, "--pubkey", name)[0] == (1 if name == "audit.key" else 0)


def test_keys_that_other_tools_wrote_are_read():
    key = Kms().key
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    sec1 = key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain)
    Path("ec.pem").write_bytes(b"\xef\xbb\xbf" + sec1.replace(b"\n", b"\r\n") + b"\r\n")
    with Gate(POLICY, key="ec.pem").run() as run:
        pass
    assert evidence.verify(run, pubkey=key.public_key().public_bytes(pem, SPKI).decode())


def test_nothing_overwrites_a_key_or_a_ledger(ticket, command):
    key = Path(".subgrant/signing.key")
    before = key.read_bytes(), ticket.path.read_bytes()
    assert command("keygen", "-o", key)[0] == 1
    for verb in ("export", "report"):
        for target in (key, ticket.path):
            code, text = command(verb, ticket.path, "-o", target)
            assert code == 1 and "not overwritten" in text
    assert (key.read_bytes(), ticket.path.read_bytes()) == before


def test_a_kms_signs_outside_the_lock():
    kms = Kms()
    run = Gate(POLICY, key=kms).run("a")
    # This would deadlock under the lock. It also moves the head, so the first signature is stale.
    intrusions = [lambda: run.root.check("fs.write")]
    kms.before_signing = lambda: intrusions and intrusions.pop()()
    for _ in range(1000):
        run.root.check("fs.write")
    run.close()
    assert signed_places(run) == [("checkpoint", 1), ("checkpoint", 1002), ("seal", 1005)]
    assert evidence.verify(run, pubkey=kms.public_key)
    evidence.export(run, "b.json", key=kms, redact=True)
    assert evidence.verify("b.json", pubkey=kms.public_key)


@pytest.mark.parametrize("fault", ["is down", "holds another key"])
def test_a_failing_kms_stops_no_call_and_the_seal_can_be_retried(fault):
    kms = Kms()
    real, kms.key = kms.key, None if fault == "is down" else Kms().key
    run = Gate(POLICY, key=kms).run("a")
    assert run.root.admit("read", {"path": "a"})
    with pytest.raises(ValueError, match="signer"):
        run.close()
    assert not run.root.admit("read", {"path": "a"})
    kms.key = real
    run.close()
    assert evidence.verify(run, pubkey=kms.public_key).sealed


def test_a_shared_secret_signs_a_bundle(ticket, command):
    assert command("export", "ticket-812", "-o", "b.json", "--hs256-key", "ab" * 32)[0] == 0
    assert command("verify", "b.json", "--hs256-key", "ab" * 32)[0] == 0
    assert command("verify", "b.json", "--hs256-key", "cd" * 32)[0] == 2


@pytest.mark.parametrize("format", ["subgrant", "attenu"])
def test_redaction_drops_tasks_values_and_the_salt(ticket, format):
    exported = evidence.export(ticket.path, "b.json", redact=True, format=format)
    text, source = Path("b.json").read_text(), ticket.path.read_text()
    for secret in ("order 4471", "drop.example", "billing@", ticket.entries[0]["params_salt"]):
        assert secret in source and secret not in text
    verdict = evidence.verify("b.json", pubkey=ticket.public)
    assert verdict and verdict.head == exported.head != ticket.entries[-1]["hash"]
    assert verdict.source_head == ticket.entries[-1]["hash"]
    assert format == "attenu" or "redacted" in [gap.reason for gap in verdict.not_established]


@pytest.mark.parametrize("format", ["subgrant", "attenu"])
def test_redaction_keeps_an_error_code_only_if_it_is_a_class_name(format):
    classes = ["ValueError", "HTTP404Error", "_Timeout"]
    texts = ["No account 4471", "ana@acme.example", "sk_live_4471", "AKIA4471", "Ab" * 40, "Zoë"]
    with Gate(POLICY).run() as run:
        for code in classes + texts:
            call = run.root.admit("read", {"path": "a"}).decision.call_id
            run.root.record_outcome(call, "raised", error_code=code, duration_ms=1)
    assert all(text in run.path.read_text(encoding="utf-8") for text in texts)
    evidence.export(run, "b.json", redact=True, format=format)
    entries = json.loads(Path("b.json").read_bytes())["entries"]
    codes = [entry["error_code"] for entry in entries if entry["event"] == "outcome"]
    assert codes == classes + ["Error"] * len(texts)
    assert evidence.verify("b.json", pubkey=".subgrant/signing.pub")


def test_an_observed_run_fails_unless_that_is_accepted_and_redacts_its_values(command):
    with Gate(POLICY, mode="observe").run() as run:
        assert run.root.admit("read", {"path": "/elsewhere/secret"})
    code, text = command("verify", run.id)
    assert code == 2 and "[unenforced]" in text
    assert command("verify", run.id, "--allow-unenforced")[0] == 0
    evidence.export(run, "b.json", redact=True)
    assert "secret" not in Path("b.json").read_text()
    assert not evidence.verify("b.json")
    verdict = evidence.verify("b.json", allow_unenforced=True)
    assert verdict
    assert {"observe_mode", "outcome_missing"} <= {gap.reason for gap in verdict.not_established}


def test_asserted_facts_are_named():
    with Gate(POLICY).run() as run:
        run.root.admit("read", {"path": "a"}, capture="pre_hook_only")
        run.root.flag("unguarded", ["web_search"])
    gaps = {gap.reason: gap.detail for gap in evidence.verify(run).not_established}
    assert set(gaps) == {"no_key", "unobserved", "asserted", "unguarded"}
    assert "web_search" in gaps["unguarded"]
