import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("protocol", ["a2a", "mcp"])
def test_the_service_denies_the_export(protocol, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{protocol}_crm.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "crm_query ran" in printed and "scope_not_granted" in printed
    assert "crm_export ran" not in printed
