"""Words that the first release loaded, and that mean something else now."""

import json
import sys
from pathlib import Path

import pytest

from subgrant import Authority, AuthorityError, Guard, evidence

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "bundles"))

import forge

# As that release pinned them: it took every `except` for a path's.
PINNED = {"resolved_in": "/app"}


def old_ledger(tmp_path, rule, args=None, version="subgrant/1"):
    """A run under `rule`, which allowed one call with `args`, if they are given."""
    guard = Guard.issue("a", Authority({"t.use": {"args": {"x": {"except": ["zz"]}}}}))
    assert guard.check("t.use", args={"x": "/app/a"})
    root, allow = map(json.loads, guard._ledger_text().splitlines())
    (block,) = root["authority"]["rules"]
    block["args"] = {"x": rule}
    entries = forge.rechained([root | {"v": version}])
    if args is not None:
        call_id = f"{entries[0]['hash'][:12]}{0:08x}{1:012x}"
        paths = {line: {"real": [f"/app/{line}"]} for line in args.values()}
        call = {"v": version, "call_id": call_id, "args": args, "asserted": {"paths": paths}}
        entries = forge.rechained([entries[0], allow | call])
    path = tmp_path / "old.jsonl"
    path.write_bytes(b"".join(forge.canonical(entry) + b"\n" for entry in entries))
    return path, root["node"]


@pytest.mark.parametrize(
    ("rule", "args", "in_format_1", "in_format_2"),
    [
        ({"shell": ["git *"], "except": ["git push *"]} | PINNED, {"x": "git push"}, True, False),
        (
            {"shell": ["*"], "except": ["/app/bin/rm *"]} | PINNED,
            {"x": "ls; bin/rm a"},
            True,
            False,
        ),
        ({"shell": ["@read-only", "make"]}, {"x": "make"}, True, True),
        ({"shell": ["@read-only", "make"]}, {"x": "ls"}, False, True),
        ({"host": ["*"], "except": ["*.corp.example"], "optional": True} | PINNED, {}, True, True),
    ],
)
def test_an_allow_is_verified_by_its_own_format(tmp_path, rule, args, in_format_1, in_format_2):
    for version, verifies in [("subgrant/1", in_format_1), ("subgrant/2", in_format_2)]:
        verdict = evidence.verify(old_ledger(tmp_path, rule, args, version)[0], open=True)
        assert [failure.reason for failure in verdict.failures] == (
            [] if verifies else ["containment"]
        )


@pytest.mark.parametrize(
    "rule",
    [
        {"host": ["*"], "except": ["*.corp.example"]},
        {"shell": ["*"], "except": ["git push *"]},
        {"except": [".env*", "!.env.example"]},
        {"under": ["docs"], "remote": True},
    ],
)
def test_an_old_run_records_no_rule_that_its_readers_would_misread(tmp_path, rule):
    path, node = old_ledger(tmp_path, {"max": 1})
    with pytest.raises(AuthorityError, match="takes a new run"):
        Guard.open(path, node).delegate("b", Authority({"t.use": {"args": {"x": rule}}}))
    assert evidence.verify(path, open=True).ok
