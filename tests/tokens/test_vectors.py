"""Fresh vectors get their verdicts. The Rust tests hold the published file to its own time."""

import json
from pathlib import Path

from subgrant import wire

from . import vectors


def verdict_on(case, suite):
    lists = case.get("status_lists", [])
    verifier = wire.Verifier(
        [wire.VerifyingKey.parse(json.dumps(jwk)) for jwk in suite["trusted"]],
        audience=suite["audience"],
        store=":memory:",
        status_urls=[vectors.LIST_URL],
        fetch_status=lambda _: lists[0],
    )
    try:
        if request := case.get("request"):
            kind = wire.Request.http if "url" in request else wire.Request.mcp
            verifier.accept(case, kind(**request))
        else:
            verifier.verify(case["chain"], now=suite["now"])
    except wire.TokenError as error:
        return error.reason
    return "valid"


def test_every_case_gets_its_verdict_and_is_published():
    suite = vectors.generate()
    expected = {case["name"]: case["verdict"] for case in suite["cases"]}
    assert len(expected) == len(suite["cases"])
    assert {case["name"]: verdict_on(case, suite) for case in suite["cases"]} == expected

    published = json.loads(Path(__file__).with_name("vectors.json").read_text())
    assert {case["name"]: case["verdict"] for case in published["cases"]} == expected
