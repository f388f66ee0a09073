"""maturin's PEP 517 backend, with the native `subgrant` command built into the wheel first.

A hook starts once for each tool call, so the command cannot be a script that waits for Python.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

# maturin copies a folder of this name, if there is one, into the wheel.
_DATA = Path("subgrant._native.data")


def build_wheel(folder: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    with _command_in_wheel(config_settings):
        return str(maturin.build_wheel(folder, config_settings, metadata_directory))


def build_editable(folder: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    with _command_in_wheel(config_settings):
        return str(maturin.build_editable(folder, config_settings, metadata_directory))


@contextmanager
def _command_in_wheel(config_settings: Any) -> Iterator[None]:
    if shutil.which("cargo") is None:
        raise SystemExit("Building subgrant from source needs Rust: see https://rustup.rs")
    flags = argparse.ArgumentParser(allow_abbrev=False)
    flags.add_argument("--profile", default="source")
    profile = flags.parse_known_args(maturin.get_maturin_pep517_args(config_settings))[0].profile
    # The extension is selected, though not built, so that maturin finds the shared crates ready.
    build = ["cargo", "build", "--profile", profile, "--locked", "--bin", "subgrant"]
    build += ["--package", "subgrant-cli", "--package", "subgrant-py"]
    build += ["--features", "subgrant-py/beside-command"]
    output = subprocess.check_output([*build, "--message-format", "json-render-diagnostics"])
    built = (json.loads(line).get("executable") for line in output.splitlines())
    (_DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(next(path for path in built if path), _DATA / "scripts")
        yield
    finally:
        shutil.rmtree(_DATA)
