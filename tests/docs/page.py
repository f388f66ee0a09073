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
_FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
_VOLATILE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{64}\b|\ba\d+-[0-9a-f]{6}\b")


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
        self.names = {"__name__": "__main__"}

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
        """Each command must print the lines that are shown, in order. `...` stands for others."""
        for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, *shown = session.splitlines()
            if command.startswith("cd "):
                os.chdir(command.removeprefix("cd "))
                continue
            printed = shell(command, codes=(0, 2) if shown else (0,))
            lines = iter(_steady(printed.replace(os.getcwd(), "/srv/desk")).splitlines())
            for line in _steady("\n".join(shown)).splitlines():
                assert line in ("...", "") or line in lines, f"{line}\nis not in:\n{printed}"

    def _run_text(self, _):
        """A diagram."""

    def _run_js(self, _):
        runner = (REPO / "node/test/package.test.mjs").read_text(encoding="utf-8")
        assert f'"{self.path.relative_to(REPO / "docs").with_suffix("")}"' in runner

    def _run_rust(self, _):
        doctests = (REPO / "crates/subgrant/src/lib.rs").read_text(encoding="utf-8")
        assert f'/{self.path.relative_to(REPO)}")]' in doctests


def shell(script, codes=(0,)):
    ran = subprocess.run(
        ["bash", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    assert ran.returncode in codes, f"{script}\nexited with {ran.returncode}:\n{ran.stdout}"
    return ran.stdout


def _steady(text):
    return _VOLATILE.sub("#", text)
