"""Which frameworks there are, and which of them this environment runs."""

import importlib
import os
import re
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).parent
REPO = HERE.parents[1]
ENVS = HERE.parent / "envs"
MODULES = sorted(path.stem for path in HERE.glob("drivers/[!_]*.py"))


def package_of(module):
    """Read from the source, since importing a driver needs its framework."""
    for path in (HERE / "drivers" / f"{module}.py", HERE / f"test_{module}.py"):
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        if found := re.search(r'^PACKAGE = "(.+)"', text, re.MULTILINE):
            return found[1]
    return None


def _find(package, path, then=""):
    pattern = rf"^{re.escape(package)}(?![\w.-])(?:\[.*\])?{then}"
    return re.search(pattern, path.read_text(encoding="utf-8"), re.MULTILINE)


def environments_of(package):
    listing = [path.stem for path in sorted(ENVS.glob("*.in")) if _find(package, path)]
    assert listing, f"no tests/envs/*.in lists {package}, so nothing would ever test it"
    return listing


def locked_version(package):
    return _find(package, ENVS / f"{environments_of(package)[0]}.txt", r"==([^\s;]+)")[1]


def is_installed(package):
    try:
        metadata.version(package)
    except metadata.PackageNotFoundError:
        return False
    return True


def is_expected(package):
    """Whether this environment should have it. One that is not ours runs whatever it has."""
    name = os.environ.get("SUBGRANT_TEST_ENV") or Path(sys.prefix).name
    if (ENVS / f"{name}.in").exists():
        return name in environments_of(package)
    return is_installed(package) or os.environ.get("CI") == "true"


@cache
def driver_class(module):
    return importlib.import_module(f"{__package__}.drivers.{module}").Driver
