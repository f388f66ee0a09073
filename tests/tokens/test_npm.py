"""Proofs from the npm package `dpop`, and lists from `@owf/token-status-list`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from subgrant import Authority, Guard, wire

from . import forge
from .conftest import REQUEST, Service
from .forge import refusal

NPM = Path(__file__).parents[1] / "npm"
READ = Authority({"crm.read"})
URL = "https://a.example/status/chain"

pytestmark = pytest.mark.skipif(
    not (NPM / "node_modules").exists() and os.environ.get("CI") != "true",
    reason="run `npm ci` in tests/npm",
)


def node(*jobs):
    return json.loads(subprocess.check_output(["node", NPM / "tokens.js", *map(json.dumps, jobs)]))


@pytest.mark.parametrize("alg", ["Ed25519", "ES256"])
def test_its_proofs_verify_once_and_for_their_own_request(crm, tmp_path, alg):
    holder = wire.SigningKey.generate(alg)
    holder.save(tmp_path / "holder.key")
    chain = crm.mint(Guard.issue("a", READ), holder=holder.public_key).tokens
    job = {"job": "proof", "pem": (tmp_path / "holder.key").read_text(), "alg": alg}
    right, wrong = (
        {"chain": chain, "proof": proof}
        for proof in node(
            {**job, "token": chain[-1], "url": "https://crm.example/query"},
            {**job, "token": chain[-1], "url": "https://crm.example/export"},
        )
    )
    assert crm.verifier.accept(right, REQUEST).check("crm.read")
    assert refusal(crm.verifier.accept, right, REQUEST) == "holder_binding_failed"
    assert refusal(crm.verifier.accept, wrong, REQUEST) == "holder_binding_failed"


def test_its_lists_verify_at_every_width_and_it_reads_ours(key):
    root = Guard.issue("a", READ)
    nodes = [root, *(root.delegate("b", READ, "") for _ in range(10))]
    chains = [Service(key).mint(guard, status_url=URL) for guard in nodes[8:]]
    nodes[9].revoke()
    job = {"job": "list", "url": URL, "alg": "EdDSA", "revoked": 9}
    *lists, ours = node(
        *({**job, "bits": bits} for bits in (1, 2, 4, 8)),
        {"job": "read", "jwt": wire.status_list(root, key, URL), "count": 11},
    )
    assert ours == [0] * 9 + [1, 0]
    for made in lists:
        signed = forge.sign(key, made["header"], json.dumps(made["payload"]).encode())
        crm = Service(key, status_urls=[URL], fetch_status=lambda _, signed=signed: signed)
        assert crm.accept(chains[0]) and crm.accept(chains[2])
        assert refusal(crm.accept, chains[1]) == "revoked"
