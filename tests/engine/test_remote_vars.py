"""A variable in a remote folder, in a `!` glob and in an excepted host."""

import pytest

from subgrant import Gate, PolicyError

ARGS = {
    "path": {"under": ["t/${tenant}"], "except": ["*.key", "!${tenant}.key"], "remote": True},
    "url": {"host": ["*"], "except": ["${tenant}.example"], "optional": True},
}
POLICY = {
    "version": 1,
    "vars": ["tenant"],
    "root": "a",
    "tools": {"get": "repo.read"},
    "agents": {"a": {"scopes": {"repo.read": {"args": ARGS}}}},
}


def test_a_value_binds_in_each():
    root = Gate(POLICY, ":memory:").run(vars={"tenant": "ana"}).root
    assert root.admit("get", {"path": "t/ana/ana.key", "url": "https://bo.example/"})
    assert not root.admit("get", {"path": "t/ana/bo.key"})
    assert not root.admit("get", {"path": "t/bo/a"})
    assert not root.admit("get", {"path": "t/ana/..;/bo/a"})
    assert not root.admit("get", {"path": "t/ana/a", "url": "https://ana.example/"})


@pytest.mark.parametrize("tenant", ["bo#", "a%2f..%2fbo"])
def test_a_value_that_a_url_would_read_as_another_folder_starts_no_run(tenant):
    with pytest.raises((PolicyError, ValueError), match="no `#` or `%`"):
        Gate(POLICY, ":memory:").run(vars={"tenant": tenant})
