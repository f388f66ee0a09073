//! `remote: true`: paths on another machine.

use serde_json::{Value as Json, json};
use subgrant::evidence::Verifier;
use subgrant::{Gate, Policy, Run, Store, ToolCall};

use super::{narrows, refuses_to_load, sorts, sorts_by};

fn remote(under: &[&str], except: &[&str]) -> Json {
    json!({"under": under, "except": except, "remote": true})
}

#[test]
#[rustfmt::skip]
fn a_path_is_tidied_as_text() {
    sorts(
        &remote(&["docs", "/srv/www/", "C#"], &[]),
        &[
            "docs", "docs/a.md", "./docs//a.md", "docs/a/../b.md", "docs/..a", "docs/[id].tsx", "docs/größe 100%.md",
            "docs/a%20b.md", "docs/why?.md", "docs/C#/a.md", "C#/a.cs", "/srv/www/a",
        ],
        &[
            "", "docs2/a", "DOCS/a", "/docs/a", "srv/www/a", "docs/..", "docs/../ci/a", "docs/../../docs/a",
            "/../srv/www/a", "docs/..\\ci", "docs/%2e%2E/ci", "docs/..%252fci", "docs/%2525252e", "ci/a#/../../docs/a",
            "docs/..?a", "docs/.\t./ci", "docs/.. /ci", "docs/{..,a}/ci", "~/docs", "https://docs/a",
        ],
    );
    sorts(&remote(&["."], &[]), &["a", "."], &["..", "a/../../b", "/a", "C:/a"]);
    sorts(&remote(&["."], &[]), &[json!(["a", "b"])], &[json!(["a", "../b"]), json!(1), json!(null)]);
}

#[test]
#[rustfmt::skip]
fn exceptions_start_at_the_top_and_in_each_folder() {
    sorts(
        &remote(&[".", "/", "docs"], &[".env*", "!.env.example", ".github/**", "./a.json"]),
        &["a.md", "src/.env.example", "src/.github/a", "docs/a.json"],
        &["src/.env", ".ENV", ".%65nv", ".github/a", "/.github/a", "docs/.GitHub/a", "a.json", "a.json?b"],
    );
}

fn run_with(path: &Json) -> Run {
    let tools = json!({"get": "repo.read", "list": {"scope": "repo.read", "recursive": true}, "ssh": "sh.run"});
    let scopes = json!({
        "repo.read": {"args": {"path": path}},
        "sh.run": {"args": {"command": {"shell": ["*"], "reads": "repo.read"}}},
    });
    let policy =
        json!({"version": 1, "root": "a", "tools": tools, "agents": {"a": {"scopes": scopes}}});
    let gate = Gate::builder().policy(Policy::from_value(policy).unwrap()).store(Store::memory());
    gate.build().unwrap().run(None, None).unwrap()
}

#[test]
fn no_local_file_is_consulted_or_recorded() {
    let run = run_with(&remote(&["/proc", "src"], &[]));
    for path in ["/proc/self/cwd", "src/lib.rs"] {
        run.root().admit(ToolCall::new("get", json!({"path": path}))).finish().unwrap();
    }
    let ledger = run.root().ledger_text().unwrap();
    assert_eq!(ledger.matches(r#""event":"allow""#).count(), 2);
    assert!(!ledger.contains(r#""real""#) && !ledger.contains("resolved_in"), "{ledger}");
    assert!(Verifier::new().verify(ledger.as_bytes()).unwrap().ok);
}

#[test]
fn a_search_fails_where_it_could_reach_an_exception() {
    let mut rule = remote(&["."], &["docs/private/**"]);
    rule["optional"] = json!(true);
    let run = run_with(&rule);
    sorts_by(
        |args| run.root().admit(ToolCall::new("list", args.clone())).decision().clone(),
        &[json!({"path": "src"}), json!({"path": "docs/open"})],
        &[json!({"path": "."}), json!({"path": "Docs"}), json!({"path": "d*"}), json!({})],
    );
    assert!(run.root().admit(ToolCall::new("get", json!({"path": "docs"}))).is_allowed());
}

#[test]
fn the_files_of_a_line_must_be_written_out() {
    let run = run_with(&remote(&["/srv"], &["/srv/keys/**"]));
    sorts_by(
        |line| run.root().admit(ToolCall::new("ssh", json!({"command": line}))).decision().clone(),
        &["cat /srv/a", "cd /srv && cat a", "grep -r x /srv/www", "make test"],
        &["cat /etc/a", "cat /srv/k*/a", "grep -r x /srv", "vim /srv/keys/a", "cat $f"],
    );
}

#[test]
fn narrowing_compares_folders_and_never_a_local_rule() {
    for (ours, theirs) in [
        (remote(&["docs/api"], &[]), remote(&["./docs/"], &[])),
        (remote(&["docs"], &["*.pem"]), remote(&["."], &["*.pem"])),
        (remote(&["docs"], &["*.pem"]), remote(&["docs"], &[])),
    ] {
        assert!(narrows(&ours, &theirs) && !narrows(&theirs, &ours), "{ours} {theirs}");
    }
    let (local, remote) = (json!({"under": ["/srv"]}), remote(&["/srv"], &[]));
    assert!(!narrows(&local, &remote) && !narrows(&remote, &local));
}

#[test]
fn a_rule_that_could_not_bind_does_not_load() {
    refuses_to_load(&json!({"remote": true}), "stands only beside");
    refuses_to_load(&json!({"under": ["a"], "remote": "yes"}), "`true` or `false`");
    refuses_to_load(&remote(&["../a"], &[]), "climbs above the top");
    refuses_to_load(&remote(&["a"], &["../b/**"]), "climbs above the top");
    refuses_to_load(&remote(&["s3://a/b"], &[]), "is a URL");
}
