from subgrant import Gate, evidence


def test_python_verifies_exports_and_reports_a_run_by_its_id(shared_store, tmp_path):
    key, bundle = tmp_path / "audit.key", tmp_path / "bundle.json"
    public = evidence.keygen(key)
    agents = {"clerk": {"scopes": ["fs.read"]}}
    policy = {"version": 1, "root": "clerk", "tools": {"read": "fs.read"}, "agents": agents}
    run = Gate(policy, shared_store, key=key).run("case-1")
    assert run.root.admit("read", {}) and not run.root.admit("write", {})
    run.close()

    verdict = evidence.verify("case-1", store=shared_store, pubkey=public)
    assert verdict and (verdict.head, verdict.denials) == (run.head, 1)
    assert (
        evidence.report("case-1", tmp_path / "r.html", store=shared_store, pubkey=public) == verdict
    )
    for format in ("subgrant", "attenu"):
        evidence.export("case-1", bundle, store=shared_store, key=key, format=format, redact=True)
        assert evidence.verify(bundle, pubkey=public).source_head == run.head
        assert evidence.verify(bundle, pubkey=public, strict=True)
