"""The two pages of the manual agree with the product."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_walk_through_prints_what_it_shows(command):
    shutil.copytree(ROOT / "examples" / "bundles", ".", dirs_exist_ok=True)
    page = (ROOT / "docs" / "auditing.md").read_text()
    steps = re.findall(r"^\$ subgrant (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)
    assert len(steps) == 5
    for words, shown in steps:
        code, text = command(*shlex.split(words))
        assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), text, re.DOTALL), text
        assert code == (2 if "FAILED" in shown else 0)


def test_the_format_page_names_every_event_and_member():
    page = (ROOT / "docs" / "ledger-format.md").read_text()
    source = ROOT / "crates" / "subgrant-core" / "src" / "entry"
    members = re.findall(r'"(\w+)": ', (source / "encode.rs").read_text())
    events = re.findall(r'Event::.* => "(\w+)"', (source / "mod.rs").read_text())
    assert {"spool_id", "seal"} <= {*members, *events}
    assert [name for name in members + events if f"`{name}`" not in page] == []
