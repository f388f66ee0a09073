"""Compiles all of cargo-mutants' mutants into one copy of the engine, behind the variable MUTANT.

A build for each would take hours, and would leave out the tests that go through Python.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / "target" / "mutants"
SOURCE = SCRATCH / "source"

DECIDING = [
    "crates/subgrant-core/src/{amount,approvers,policy,scope,tool}.rs",
    "crates/subgrant-core/src/authority/{mod,after,asking,block,ceiling,files,mapping,widening}.rs",
    "crates/subgrant-core/src/{origin,quota,rule}/**",
    "crates/subgrant-core/src/state/{mod,approval,calls,judge,pending,replay,token,tree}.rs",
    "crates/subgrant-core/src/state/{adopt,answer,origin,places,quotas,refunds,usage}.rs",
    "crates/subgrant/src/{call,custom,paths/*,gate/resume,guard/calls,guard/terms}.rs",
    "crates/subgrant/src/token/{constraint,detail,hops,jws,proof,receive,status,verifier}.rs",
]

# With MUTANT_TRACE set, it notes which test reached which function.
SWITCH = r"""
#[doc(hidden)]
pub fn mutant(function: u32) -> u32 {
    use std::{collections::BTreeSet, env::var, io::Write, sync::{LazyLock, Mutex}};
    static CHOSEN: LazyLock<Option<u32>> = LazyLock::new(|| var("MUTANT").ok()?.parse().ok());
    static SEEN: Mutex<BTreeSet<(u32, String)>> = Mutex::new(BTreeSet::new());
    CHOSEN.unwrap_or_else(|| {
        if let (Ok(path), Ok(test)) = (var("MUTANT_TRACE"), var("PYTEST_CURRENT_TEST"))
            && SEEN.try_lock().is_ok_and(|mut seen| seen.insert((function, test.clone())))
            && let Ok(mut file) = std::fs::File::options().append(true).open(path)
        {
            let _ = file.write_all(format!("{function} {test}\n").as_bytes());
        }
        0
    })
}
"""


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    file: str
    function: int
    """The number of its function's first mutant."""
    body: tuple[int, int]
    span: tuple[int, int]
    replacement: str
    returns_iterator: bool


def build() -> tuple[list[Mutant], dict[str, str]]:
    """Gives the mutants that compile, and the test programs by name."""
    _copy_the_tree()
    mutants = _listed()
    while True:
        places = _write(mutants)
        errors = _errors(_cargo("check", "--package=subgrant"))
        if not errors:
            break
        unviable = {places.get(place) for place in errors} - {None}
        if not unviable:
            raise SystemExit(f"the copy does not compile at {errors[0]}")
        mutants = [mutant for mutant in mutants if mutant.number not in unviable]
    packages = [f"--package=subgrant{name}" for name in ("", "-cli", "-py")]
    built = _cargo(
        "build", *packages, "--lib", "--bins", "--test=api", "--test=gates", "--test=cli"
    )
    if _errors(built):
        raise SystemExit(f"the tests do not compile at {_errors(built)[0]}")
    module = SOURCE / "python/subgrant/_native.abi3.so"
    module.unlink(missing_ok=True)
    module.symlink_to(SCRATCH / "debug/lib_native.so")
    tests = [each for each in built if each.get("executable") and each["profile"]["test"]]
    return mutants, {each["target"]["name"]: each["executable"] for each in tests}


def _copy_the_tree() -> None:
    SOURCE.mkdir(parents=True, exist_ok=True)
    copy = 'git ls-files -zco --exclude-standard | xargs -0 cp -a --parents -t "$0"'
    subprocess.run(["sh", "-c", copy, SOURCE], cwd=ROOT, check=True)
    with (SOURCE / "crates/subgrant-core/src/lib.rs").open("a") as library:
        library.write(SWITCH)


def _listed() -> list[Mutant]:
    command = ["cargo", "mutants", "--list", "--json", "--workspace", "--exclude-re=Display|Debug"]
    listing = subprocess.check_output([*command, *(f"--file={it}" for it in DECIDING)], cwd=ROOT)
    mutants: list[Mutant] = []
    functions: dict[tuple[str, int], int] = {}
    for number, found in enumerate(json.loads(listing), 1):
        if not found["function"]:
            continue
        file = found["file"]
        text = (ROOT / file).read_text()
        start, end = _offsets(text, found["function"]["span"])
        signature = re.compile(r"\bfn \w+[<(][^{]*\{").search(text, start)
        assert signature
        function = functions.setdefault((file, start), number)
        where = (signature.end(), end - 1), _offsets(text, found["span"])
        is_iterator = found["function"]["return_type"].startswith("-> impl Iterator")
        mutants.append(
            Mutant(number, found["name"], file, function, *where, found["replacement"], is_iterator)
        )
    return [_in_outermost(mutant, mutants) for mutant in mutants]


def _in_outermost(mutant: Mutant, mutants: list[Mutant]) -> Mutant:
    """A function within a function is copied as a part of it."""
    around = (it for it in mutants if it.file == mutant.file and it.body[1] >= mutant.body[1])
    outer = min(around, key=lambda it: it.body)
    return replace(
        outer,
        number=mutant.number,
        name=mutant.name,
        span=mutant.span,
        replacement=mutant.replacement,
    )


def _offsets(text: str, span: Any) -> tuple[int, int]:
    lines = text.split("\n")
    start, end = (
        sum(len(line) + 1 for line in lines[: at["line"] - 1]) + at["column"] - 1
        for at in (span["start"], span["end"])
    )
    return start, end


def _write(mutants: list[Mutant]) -> dict[tuple[str, int], int]:
    """Puts a mutated copy of each body before it. Gives the mutant that each line belongs to."""
    files: dict[str, dict[tuple[int, int], list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for mutant in mutants:
        files[mutant.file][mutant.body].append(mutant)
    places: dict[tuple[str, int], int] = {}
    for file, functions in files.items():
        text, pieces, done = (ROOT / file).read_text(), [], 0
        switch = "crate::mutant" if "-core/" in file else "subgrant_core::mutant"
        for (start, end), within in sorted(functions.items()):
            # Each copy would otherwise return an iterator of a type of its own.
            boxed = "Box::new({{ {} }}) as Box<dyn Iterator<Item = _>>"
            form = boxed if within[0].returns_iterator else "{{ {} }}"
            pieces.append((0, f"{text[done:start]} let chosen = {switch}({within[0].function});\n"))
            for it in within:
                body = form.format(
                    text[start : it.span[0]] + it.replacement + text[it.span[1] : end]
                )
                pieces.append((it.number, f"if chosen == {it.number} {{ return {body}; }}\n"))
            pieces.append((0, form.format(text[start:end])))
            done = end
        line = 1
        for number, piece in pieces:
            lines = range(line, line := line + piece.count("\n"))
            places |= {(file, each): number for each in lines if number}
        (SOURCE / file).write_text("".join(piece for _, piece in pieces) + text[done:])
    return places


def _cargo(*arguments: str) -> list[Any]:
    command = [
        "cargo",
        *arguments,
        "--quiet",
        "--target-dir",
        str(SCRATCH),
        "--message-format=json",
    ]
    command += [
        "--config=profile.dev.opt-level=1",
        "--config=build.rustflags=['--cap-lints=allow']",
    ]
    ran = subprocess.run(command, cwd=SOURCE, capture_output=True, text=True)
    return [json.loads(line) for line in ran.stdout.splitlines()] or sys.exit(ran.stderr)


def _errors(messages: list[Any]) -> list[tuple[str, int]]:
    diagnostics = (each["message"] for each in messages if each["reason"] == "compiler-message")
    spans = [span for each in diagnostics if each["level"] == "error" for span in each["spans"]]
    for span in spans:
        if span["expansion"]:
            spans.append(span["expansion"]["span"])
    return [(span["file_name"], span["line_start"]) for span in spans]
