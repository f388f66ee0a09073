"""`@gate.tool` and `with run:`, in corners where a plain function's shape matters."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from subgrant import AuthorityDenied, Gate

POLICY = {
    "version": 1,
    "root": "lead",
    "tools": {"enrol": "school.enrol"},
    "agents": {"lead": {"scopes": {"school.enrol": {"args": {"name": "any"}}}}},
}


def test_a_first_argument_called_cls_is_judged_unless_it_is_a_receiver():
    gate, ran = Gate(POLICY, store=":memory:"), []

    @gate.tool("enrol")
    def enrol(cls, name):
        ran.append(cls)

    class School:
        @classmethod
        @gate.tool
        def enrol(cls, name):
            ran.append(name)

    with gate.run():
        with pytest.raises(AuthorityDenied, match="cls"):
            enrol("staff", "ana")
        School.enrol("ana")
    assert ran == ["ana"]


def test_a_run_with_no_name_lasts_until_its_outermost_block_ends():
    gate = Gate(POLICY, store=":memory:")

    @gate.tool
    def enrol(name):
        return name

    def work(name):
        with run:
            return enrol(name)

    with gate.run() as run, ThreadPoolExecutor(1) as pool:
        assert list(pool.map(work, ["ana", "bo"])) == ["ana", "bo"]
        assert enrol("cy") == "cy"
    assert run.root.admit("enrol", {}).decision.reasons[0].code == "run_closed"
