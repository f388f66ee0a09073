//! `!GLOB` in `except`.

use std::os::unix::fs::symlink;

use serde_json::json;
use subgrant::{Gate, Store, ToolCall};

use super::Project;
use crate::rules::{narrows, refuses_to_load};

fn excepting(globs: &[&str]) -> Project {
    Project::with(&json!({"under": ["."], "except": globs}))
}

#[test]
fn a_name_is_taken_back_only_as_it_is_spelled() {
    for globs in [["**/.env*", "!**/.env.example"], ["!.env.example", ".env*"]] {
        let project = excepting(&globs);
        symlink(".env", project.home.join("kb/.env.example")).unwrap();
        project.sorts(
            "read",
            &[".env.example", "src/.env.example", "src/../.env.example", "kb/a.md"],
            &[".env", ".ENV.example", ".env.example.old", "kb/.env.example", ".env.example/a"],
        );
    }
    excepting(&[".env*", "!*.md"]).sorts("read", &[".env.md"], &[".env:a.md"]);
}

#[test]
fn what_a_folder_holds_is_taken_back_only_where_the_glob_says_so() {
    for open in ["!private/open/**", "!private/open/"] {
        excepting(&["private/**", open, "!private/[id].tsx", "!private/shut", "*.pem"]).sorts(
            "read",
            &["private/open/a/b", "private/[id].tsx", "private/shut"],
            &["private/pay.txt", "private/open/../a", "private/shut/a", "private/open/id.pem"],
        );
    }
    // The project itself lies in a folder that is called `private`.
    excepting(&["*.pem", "!**/private/**"]).sorts("read", &["private/a.pem"], &["kb/keys/id.pem"]);
}

#[test]
fn a_link_that_is_taken_back_does_not_take_its_target_with_it() {
    let project = excepting(&["private/**", "!kb/pay", "!kb/out/**"]);
    project.sorts("read", &["kb/a.md"], &["kb/pay", "kb/out/pay.txt", "private/pay.txt"]);
}

#[test]
fn a_search_may_reach_what_is_taken_back() {
    let project = excepting(&[".env*", "!.env.example"]);
    project.write("src/.env.example");
    project.write("conf/.env.example");
    project.write("conf/.env");
    project.sorts("search", &["src"], &["conf"]);
}

#[test]
fn the_policy_and_the_store_are_never_taken_back() {
    let project = excepting(&["*.json", "!*.json", "!.subgrant/**"]);
    project.sorts("read", &["db.json"], &["subgrant.json", ".subgrant/signing.key"]);
}

#[test]
fn a_child_cannot_take_back_what_its_parent_excepts() {
    let reading = |except| json!({"fs.read": {"args": {"path": {"except": except}}}});
    let agents = json!({
        "lead": {"hands_down": reading(json!([".env*", "!.env.example"])), "delegates": ["aide"]},
        "aide": {"scopes": reading(json!([".env*", "!.env.example", "!.env.local"]))},
    });
    let policy =
        json!({"version": 1, "root": "lead", "tools": {"read": "fs.read"}, "agents": agents});
    let gate = Gate::builder().policy(subgrant::Policy::from_value(policy).unwrap());
    let run = gate.store(Store::memory()).build().unwrap().run(None, None).unwrap();
    let aide = run.root().handoff("aide", "", None).unwrap();
    let reads = |path| aide.admit(ToolCall::new("read", json!({"path": path}))).is_allowed();
    assert_eq!([".env.example", ".env.local"].map(reads), [true, false]);
}

#[test]
fn taking_back_more_is_wider() {
    let rule = |except: &[&str]| json!({"except": except});
    for (ours, theirs) in [
        (rule(&["a*"]), rule(&["a*", "!ab"])),
        (rule(&["a*", "!ab"]), rule(&["a*", "!ab", "!ac"])),
        (rule(&["a*", "!ab", "*b"]), rule(&["a*", "*b", "!ab"])),
        (rule(&["a*", "!ab", "*b"]), rule(&["!ab", "a*", "*b"])),
    ] {
        assert!(narrows(&ours, &theirs) && !narrows(&theirs, &ours), "{ours} {theirs}");
    }
}

#[test]
fn only_a_file_can_be_taken_back() {
    refuses_to_load(
        &json!({"host": ["*"], "except": ["*.example", "!a.example"]}),
        "name of a file",
    );
    refuses_to_load(&json!({"shell": ["*"], "except": ["git *", "!git log"]}), "name of a file");
    refuses_to_load(&json!({"except": ["a", "!"]}), "is not a glob");
}
