"""The public interface is what the listings say. `UPDATE=1` rewrites them."""

import os
from pathlib import Path

import pytest

from . import surface


@pytest.mark.parametrize("part", ["python", "rust", "typescript", "command"])
def test_the_interface_is_the_listed_one(part):
    listing = Path(__file__).with_name(f"{part}.txt")
    found = set(getattr(surface, part)())
    if os.environ.get("UPDATE"):
        listing.write_text("".join(f"{line}\n" for line in sorted(found)), encoding="utf-8")
    listed = set(listing.read_text(encoding="utf-8").splitlines())
    changes = [f"- {line}" for line in sorted(listed - found)]
    changes += [f"+ {line}" for line in sorted(found - listed)]
    advice = "What is released is kept for good. If no user's program can break, run with UPDATE=1."
    assert not changes, "\n".join([advice, *changes])
