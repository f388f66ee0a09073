"""What the manual names outside its snippets: pages, commands, extras, figures and hooks."""

import re
from functools import cache

import tomllib

from .page import PAGES, REPO, Page, shell


def read(path):
    return path.read_text(encoding="utf-8")


def prose(path):
    return re.sub(r"(?s)```.*?```", "", read(path))


def code_spans(text):
    return [" ".join(span.split()) for _, span in re.findall(r"(?s)(`+)(.+?)\1", text)]


def links(path):
    """The file and the anchor of each link that stays in the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`[^`\n]*`", "", prose(path)))
    return [((path.parent / file).resolve() if file else path, anchor) for file, anchor in found]


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.+)", prose(path))
    named = re.findall(r'<a id="(.+?)">', prose(path))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings + named}


def test_links_lead_somewhere():
    broken = [
        f"{path.name}: {target.name}#{anchor}"
        for path in PAGES
        for target, anchor in links(path)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    indexes = [REPO / "docs/README.md", REPO / "docs/frameworks/README.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert {*REPO.glob("docs/**/*.md")} - listed - {*indexes} == set()


def test_the_text_names_each_file_that_a_reader_must_save():
    """A block's title is not shown. The index says that a policy is `subgrant.yaml` by default."""
    saved = {(path, block.file) for path in PAGES for block in Page(path).blocks}
    named = [(path, file) for path, file in saved if file not in (None, "subgrant.yaml")]
    assert named and [each for each in named if f"`{each[1]}`" not in prose(each[0])] == []


@cache
def help_of(command):
    return shell(f"{command} --help")


def test_the_commands_and_flags_that_are_named_exist():
    unknown = []
    for path in PAGES:
        for span in code_spans(prose(path)):
            named = re.match(r"subgrant (?:(?:token|pins) )?[a-z]+\b", span)
            if named and span != "subgrant answer 1":  # That is text which an approver signs.
                known = re.findall(r"--[\w-]+", help_of(named[0]))
                flags = re.findall(r"--[a-z][\w-]*", span.partition(" -- ")[0])
                unknown += [f"{path.name}: {named[0]} {f}" for f in flags if f not in known]
    assert unknown == []


def test_the_extras_that_are_named_exist():
    extras = tomllib.loads(read(REPO / "pyproject.toml"))["project"]["optional-dependencies"]
    named = re.findall(r"(?:subgrant|'\.)\[([\w-]+)\]", "".join(map(read, PAGES)))
    assert named and {*named} <= {*extras}


def test_every_reason_code_is_explained():
    source = read(REPO / "crates/subgrant-core/src/reason.rs")
    codes = re.findall(r'"(\w+)",', re.search(r"(?ms)^reason_codes! {.*?^}", source)[0])
    assert codes and {*codes} - {*code_spans(read(REPO / "docs/reasons.md"))} == set()


def test_every_crate_and_fuzz_target_is_described():
    crates = {f"crates/{path.name}" for path in REPO.glob("crates/*")}
    assert crates - {*code_spans(prose(REPO / "docs/architecture.md"))} == set()
    targets = {path.name for path in REPO.glob("crates/subgrant-fuzz/inputs/*")}
    assert targets - {*code_spans(prose(REPO / "docs/testing.md"))} == set()


def test_the_readme_has_the_benchmarks_figures():
    table = read(REPO / "README.md").partition("## Protection and speed")[2].partition("##")[0]
    figures = re.findall(r"\d[\d.,]*\d(?: [µm]?s\b)?", table)
    measured = re.findall(r"\d[\d.,]*\d(?: [µm]?s\b)?", read(REPO / "docs/benchmarks.md"))
    assert figures and {*figures} - {*measured} == set()


def test_the_private_names_that_adapters_are_said_to_wrap_are_in_their_source():
    source = "".join(map(read, REPO.glob("python/subgrant/adapters/**/*.py")))
    sections = "".join(prose(path).partition("## What it wraps")[2] for path in PAGES)
    named = re.findall(r"\b_\w+", " ".join(code_spans(sections)))
    assert named and [name for name in named if name not in source] == []
