"""Runs a page's fenced blocks in order, in the working directory, as a reader would."""

import ast
import asyncio
import inspect
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

REPO = Path(__file__).parents[2]
_PLACES = ("*.md", "docs/**/*.md", "node/*.md", "crates/*/*.md", "tests/*/*.md")
PAGES = sorted(path for place in _PLACES for path in REPO.glob(place))
_FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
_APPROVAL = re.compile(r"\ba\d+-[0-9a-f]{6}\b")
_VOLATILE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{64}\b|" + _APPROVAL.pattern)


@dataclass
class Block:
    language: str
    file: str | None
    text: str


class Page:
    def __init__(self, name):
        self.path = REPO / name
        text = self.path.read_text(encoding="utf-8")
        self.blocks = [Block(*each.groups()) for each in _FENCE.finditer(text)]
        assert text.count("```") == 2 * len(self.blocks), f"{name} has a block that is not read"
        assert not re.search(r"\n\n {4}\S", _FENCE.sub("", text)), (
            f"{name} has a block with no fence"
        )
        self.names = {"__name__": "__main__"}
        self.printed = ""
        self.approvals = {}  # The real id of each approval that the page shows.

    def take(self, language):
        block = self.blocks.pop(0)
        assert block.language == language, block
        return block.text

    def run(self, count=None, replacing=()):
        """Runs the next blocks, or all that are left. One with a title is saved as that file."""
        for _ in range(len(self.blocks) if count is None else count):
            block = self.blocks.pop(0)
            for old, new in dict(replacing).items():
                block.text = block.text.replace(old, new)
            if block.file:
                Path(block.file).write_text(block.text, encoding="utf-8")
            else:
                getattr(self, f"_run_{block.language}")(block.text)

    def check_fragment(self, into):
        """Checks the policy that `into` makes of the next block, and saves it as subgrant.yaml."""
        policy = into(yaml.safe_load(self.take("yaml")))
        self._run_yaml(json.dumps(policy))

    def _run_python(self, text):
        code = compile(text, str(self.path), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(running := eval(code, self.names)):
            asyncio.run(running)

    def _run_yaml(self, text):
        Path("subgrant.yaml").write_text(text, encoding="utf-8")
        shell("subgrant check")

    def _run_sh(self, text):
        shell(text)

    def _run_console(self, text):
        for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, _, shown = session.partition("\n")
            if command.startswith("cd "):
                os.chdir(command.removeprefix("cd "))
                continue
            command = _APPROVAL.sub(lambda each: self.approvals[each[0]], command)
            printed = shell(command, codes=(0, 2) if shown else (0,))
            assert_shows(shown, printed)
            self.printed += printed
            self.approvals.update(zip(*map(_APPROVAL.findall, (shown, printed)), strict=False))

    def _run_text(self, text):
        assert "─" in text, f"Only a diagram goes unchecked. Give this page a test for:\n{text}"

    def _run_js(self, _):
        runner = (REPO / "node/test/package.test.mjs").read_text(encoding="utf-8")
        assert f'"{self.path.relative_to(REPO).with_suffix("")}"' in runner

    def _run_rust(self, _):
        doctests = (REPO / "crates/subgrant/src/lib.rs").read_text(encoding="utf-8")
        assert f'/{self.path.relative_to(REPO)}")]' in doctests


def shell(script, codes=(0,)):
    ran = subprocess.run(
        ["bash", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    assert ran.returncode in codes, f"{script}\nexited with {ran.returncode}:\n{ran.stdout}"
    return ran.stdout


def assert_shows(shown, printed):
    """The lines that are shown were printed, in order. `...` stands for any text or other lines."""
    lines = iter(_VOLATILE.sub("#", printed.replace(os.getcwd(), "/srv/desk")).splitlines())
    for line in _VOLATILE.sub("#", shown).splitlines():
        if line not in ("...", ""):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, each) for each in lines), f"{line}\nnot in:\n{printed}"
