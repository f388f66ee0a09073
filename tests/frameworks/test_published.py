"""Each framework's example, page, extra and row in the support table."""

import runpy

import tomllib

from . import catalog, test_conformance
from .stage import Ledger

PAGES = catalog.REPO / "docs" / "frameworks"


def test_example(framework, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUBGRANT_STORE", str(tmp_path))
    runpy.run_path(str(catalog.REPO / "examples" / f"{framework}_crm.py"), run_name="__main__")
    guarded = capsys.readouterr().out.rpartition("With subgrant")[2]
    assert "crm_query ran" in guarded
    assert "crm_export ran" not in guarded
    denied = [each for path in tmp_path.glob("runs/*.jsonl") for each in Ledger(path).denied]
    assert ("orchestrator/summarizer", "crm_export", "scope_not_granted") in denied


def test_page_states_the_version_and_gaps(framework):
    page = " ".join((PAGES / f"{framework}.md").read_text(encoding="utf-8").split())
    assert catalog.locked_version(catalog.package_of(framework)) in page
    driver = catalog.driver_class(framework)
    assert [gap for gap in driver.gaps.values() if gap not in page] == []
    for key in (*driver.gaps, *driver.lacks):
        assert hasattr(test_conformance, f"test_{key.partition('[')[0]}"), f"no case {key}"


def test_extra_installs_the_framework(framework):
    project = tomllib.loads((catalog.REPO / "pyproject.toml").read_text(encoding="utf-8"))
    extra = project["project"]["optional-dependencies"][framework.replace("_", "-")]
    assert any(each.startswith(catalog.package_of(framework)) for each in extra)


def test_support_table(framework, request):
    """The suite fails unless each case ends as its driver declares, so this row is its result."""
    driver, package = catalog.driver_class(framework), catalog.package_of(framework)
    unmet = {key.partition("[")[0] for key in (*driver.gaps, *driver.lacks)}
    pauses = "top agent" if "pause_in_a_sub_agent" in unmet else "any agent"
    cells = [
        f"[`{framework}`]({framework}.md)",
        f"{package} {catalog.locked_version(package)}",
        ", ".join(driver.primitives),
        ", ".join(driver.paths),
        "no" if "pause_and_resume" in unmet else pauses,
        ", ".join(gap.replace("_", " ") for gap in driver.gaps) or "none",
    ]
    row, path = f"| {' | '.join(cells)} |", PAGES / "README.md"
    lines = path.read_text(encoding="utf-8").splitlines()
    if request.config.getoption("--update-table", False):
        first = next(number for number, line in enumerate(lines) if line.startswith("|---")) + 1
        rows = [line for line in lines if line.startswith("| [`")]
        others = [line for line in rows if not line.startswith(f"| {cells[0]}")]
        lines[first : first + len(rows)] = sorted([*others, row])
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    assert row in lines, "run with --update-table"
