"""One program, run under each import, must see the same results."""

import hashlib
import hmac

import attenu_guard
import pytest

import subgrant


class Signer:
    alg, kid = "HS256", "test"

    def sign(self, message):
        return hmac.new(b"k", message, hashlib.sha256).digest()

    def verify(self, message, signature, key_id):
        return hmac.compare_digest(self.sign(message), signature)


def facts(decision):
    reasons = [(r.code, r.constraint, r.limit, r.requested) for r in decision.reasons]
    return bool(decision), decision.determining_node, reasons


def program(lib, version):
    ceilings = [
        lib.RowLimit(100),
        lib.SpendCap(9.5),
        lib.EgressRank("internal"),
        lib.Allow("region", {"eu", "us", 7}),
        lib.Deny("table", ["pay"]),
        lib.Prefix("docs", "kb/", field="path"),
        lib.CallLimit(50, "crm.*"),
    ]
    whole = lib.Authority(scopes={"crm.*", "mail.send"}, ceilings=ceilings, ttl=3600)
    root = lib.Guard.issue("boss", whole, chain_id="c", max_depth=1, schema_version=version)
    request = lib.Authority(
        {"crm.read", "iam.admin"}, [lib.RowLimit(10), lib.Deny("table", ["hr"])]
    )
    child = root.delegate("reader", request, task="read")
    yield child.authority.to_wire(), child.node_id, child.agent_id, child.chain_id
    yield whole.meet(request) <= whole, request <= whole, whole.covers_scope("crm.a.b")
    yield lib.Authority.from_dict(whole.to_dict()) == whole, whole.with_ttl(5).ttl
    yield [each.key for each in child.authority.ceilings], whole.ceiling("nothing")
    yield (
        lib.RowLimit(5).narrow(lib.RowLimit(3)).max_rows,
        lib.RowLimit(5).subsumes(lib.RowLimit(3)),
    )
    yield facts(lib.RowLimit(5).permits({"rows": 6})), facts(whole.permits("x.y", {"rows": 101}))
    for scope in ("crm.read", "crm.export"):
        for context in (
            None,
            {"rows": 10, "spend": 9.5, "region": 7, "path": "kb/a"},
            {"rows": 11, "egress": "any", "table": "hr"},
            {"region": "7", "path": "etc/kb/", "spend": "1"},
        ):
            yield facts(child.would_allow(scope, context=context))
            yield facts(child.check(scope, context=context, tool="t"))
    yield facts(child.record_denial(lib.ReasonCode.NO_AUTHORITY, tool="t"))
    yield facts(child.record_passthrough("clock"))
    with pytest.raises(lib.AuthorityError) as refused:
        child.delegate("deeper", request, "task")
    yield refused.value.reason, refused.value.detail
    yield root.revoke(child.node_id), facts(child.check("crm.read")), bool(root.complete())
    yield [{**node, "task": ""} for node in root.graph()["nodes"]]
    log = root.audit_log()
    yield [entry["event"] for entry in log], len(log), lib.AuditLog.verify(log.entries)
    yield lib.AuditLog.verify_anchor(log.entries, log.anchor(Signer()), Signer())
    yield lib.AuditLog.verify_anchor(log.entries[:-1], log.anchor(Signer()), Signer())[0]
    own = lib.AuditLog()
    yield own.append("note", 1, text="é"), own.head(), own.anchor(Signer())


@pytest.mark.parametrize("version", [1, 2])
def test_only_the_import_changes(version):
    assert list(program(subgrant, version)) == list(program(attenu_guard, version))
