"""Prints the benchmark as a Markdown table. Run it with `scripts/bench`.

Each module of `rows/` has `rows(scratch)`, which yields `Row`s and may write in that folder.
An argument selects the modules whose names hold it.
"""

from __future__ import annotations

import importlib
import sys
import tempfile
from pathlib import Path

from harness import Row

SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
    "B": [(1e6, "MB"), (1e3, "kB"), (1, "B")],
    "": [(1, "")],
}


def shown(amount: float, unit: str) -> str:
    scale, name = next((each for each in SCALES[unit] if amount >= each[0]), SCALES[unit][-1])
    return f"{rounded(amount / scale)} {name}".strip()


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def line(row: Row) -> str:
    costs = row.measure()
    ours = costs.pop("subgrant")
    peers = [
        f"{name}: {shown(cost, row.unit)}" + (f" ({rounded(cost / ours)}x)" if ours > 0 else "")
        for name, cost in costs.items()
    ]
    return f"| {row.name} | {shown(ours, row.unit)} | {'; '.join(peers)} |"


def main(words: list[str]) -> None:
    print("| Operation | subgrant | Beside it (its cost over ours) |\n|---|---|---|")
    for path in sorted(Path(__file__).with_name("rows").glob("[a-z]*.py")):
        if not words or any(word in path.stem for word in words):
            with tempfile.TemporaryDirectory() as scratch:
                for row in importlib.import_module(f"rows.{path.stem}").rows(Path(scratch)):
                    print(line(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
