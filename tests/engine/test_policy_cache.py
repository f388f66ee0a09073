"""The compiled policy that the hook keeps for the next conversation."""

import itertools
import json
import shutil

import pytest
from hooked import Hooked, kind

SESSIONS = (f"session-{number}" for number in itertools.count())


@pytest.fixture
def shop(tmp_path):
    """A project whose policy is cached: the first conversation makes the key that signs it."""
    shop = Hooked(tmp_path)
    shop.init()
    assert [first_read(shop, "a.md") for _ in range(2)] == ["pass", "pass"]
    return shop


def first_read(shop, name, session=None):
    use = {"tool_name": "Read", "tool_input": {"file_path": str(shop.root / name)}}
    return kind(shop.event("PreToolUse", session_id=session or next(SESSIONS), **use))


def cache(shop):
    (file,) = (shop.root / ".subgrant/compiled-policies").iterdir()
    return file


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_run_pins_the_same_policy_with_and_without_it(shop):
    def pinned(session):
        assert first_read(shop, ".env", session) == "deny"
        shop.run("verify", session, "--open")
        with (shop.root / f".subgrant/runs/{session}.jsonl").open() as ledger:
            return json.loads(ledger.readline())["pinned_policy"]

    before = cache(shop).stat().st_ino
    from_cache = pinned("cached")
    # A hook that compiles the policy puts a new file in its place.
    assert cache(shop).stat().st_ino == before
    shutil.rmtree(cache(shop).parent)
    assert pinned("compiled") == from_cache


def test_one_that_was_edited_or_cut_is_ignored_and_replaced(shop):
    whole = cache(shop).read_bytes()
    for spoilt in (whole.replace(b"**/.env*", b"**/.xyz*"), whole[:-9], b""):
        cache(shop).write_bytes(spoilt)
        assert (first_read(shop, ".env"), first_read(shop, "a.md")) == ("deny", "pass")
        assert cache(shop).read_bytes() == whole


def test_that_of_an_older_text_is_ignored(shop):
    older = cache(shop).read_bytes()
    edit(shop.root / "subgrant.yaml", "**/*.pem", "**/*.key")
    assert first_read(shop, "a.key") == "deny"
    cache(shop).write_bytes(older)
    assert first_read(shop, "a.key") == "deny"


def test_a_broken_policy_still_blocks(shop):
    edit(shop.root / "subgrant.yaml", "root: main", "root: nobody")
    assert first_read(shop, "a.md") == "block"


def test_each_run_finds_out_where_the_folders_of_its_rules_lead(shop):
    shop.put("cloud/credentials")
    assert first_read(shop, "cloud/credentials") == "pass"
    (shop.home / ".aws").symlink_to(shop.root / "cloud")
    assert first_read(shop, "cloud/credentials") == "deny"


def test_other_values_get_a_policy_of_their_own(shop):
    assert first_read(shop, "other-home/.netrc") == "pass"
    shop.env["HOME"] = str(shop.root / "other-home")
    assert first_read(shop, "other-home/.netrc") == "deny"


def test_a_policy_that_needs_the_principal_gets_each_users_own(shop):
    policy = shop.root / "subgrant.yaml"
    edit(policy, "vars: [project, home]", "vars: [project, home, principal]")
    edit(policy, '  - "**/*.pem"\n', '  - "**/*.pem"\n  - "**/${principal}.txt"\n')
    for user, other in [("ana", "bo"), ("ana", "bo"), ("bo", "ana")]:
        shop.env["USER"] = user
        assert first_read(shop, f"{user}.txt") == "deny"
        assert first_read(shop, f"{other}.txt") == "pass"
