mod spellings;
mod taken_back;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value as Json, json};
use subgrant::{Decision, Gate, Guard, Object, Run, Store, ToolCall};
use tempfile::TempDir;

use super::{refuses_to_load, sorts_by, why};

/// A project that lies below folders whose names its own globs match.
struct Project {
    home: PathBuf,
    run: Run,
    _folder: TempDir,
}

impl Project {
    fn with(rule: &Json) -> Project {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap().join(".envs/private/app [1]");
        for file in [
            "kb/a.md",
            "kb/ünï code.md",
            "kb/.env",
            "kb/deep/er/b.md",
            "kb/keys/id.pem",
            "kb/private/c.md",
            "kb2/a.md",
            "private/pay.txt",
            "db.json",
            "src/app.py",
            "src/db.json",
            "../outside.txt",
        ] {
            fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
            fs::write(home.join(file), "x").unwrap();
        }
        for (link, target) in [
            ("kb/out", "../private"),
            ("kb/pay", "../private/pay.txt"),
            ("kb/in", "deep/er"),
            ("kb/notes", ".env"),
            ("kb/.env.local", "a.md"),
            ("kb/dangling", "../private/new.txt"),
            ("kb/loop", "loop"),
            ("docs", "kb"),
            ("src/rules", "../subgrant.json"),
            ("kb2/notes", "../kb/.env"),
        ] {
            symlink(target, home.join(link)).unwrap();
        }
        let policy = json!({
            "version": 1,
            "root": "reader",
            "tools": {
                "read": {"scope": "fs.read", "cwd": "."},
                "read_here": "fs.read",
                "search": {"scope": "fs.read", "cwd": ".", "recursive": true},
                "Glob": {"scope": "fs.read", "cwd": "."},
            },
            "agents": {"reader": {"scopes": {"fs.read": {"args": {"path": rule, "pattern": "any"}}}}},
        });
        fs::write(home.join("subgrant.json"), policy.to_string()).unwrap();
        let gate = Gate::builder().policy_file(home.join("subgrant.json"));
        let gate = gate.store(Store::folder(home.join(".subgrant"))).build().unwrap();
        Project { run: gate.run(Some("r"), None).unwrap(), home, _folder: folder }
    }

    fn call(&self, tool: &str, path: &str) -> Decision {
        let path = path.replace("HOME", self.home.to_str().unwrap());
        self.run.root().admit(ToolCall::new(tool, json!({"path": path}))).decision().clone()
    }

    fn write(&self, file: &str) {
        fs::create_dir_all(self.home.join(file).parent().unwrap()).unwrap();
        fs::write(self.home.join(file), "x").unwrap();
    }

    #[track_caller]
    fn sorts(&self, tool: &str, passing: &[&str], failing: &[&str]) {
        sorts_by(|path| self.call(tool, path), passing, failing);
    }
}

#[test]
fn a_path_must_really_lie_in_the_folder() {
    for folder in ["kb", "./kb/", "docs"] {
        Project::with(&json!({"under": [folder]})).sorts(
            "read",
            &[
                "kb/a.md",
                "./kb//a.md",
                "kb",
                "kb/",
                "kb/.",
                "HOME/kb/a.md",
                "kb/ünï code.md",
                "kb/new.md",
                "kb/new/folder/file.md",
                "kb/deep/../a.md",
                "private/../kb/a.md",
                "docs/a.md",
                "kb/in/b.md",
                "kb/in/../new.md",
                "kb/~a",
                "kb/..a",
                "kb/[id].tsx",
                "kb/$route:x",
            ],
            &[
                "kb/../private/pay.txt",
                "kb/pay",
                "kb/out/pay.txt",
                "kb/out/new.txt",
                "kb/out/../db.json",
                "kb/in/../../db.json",
                "kb/new/../../db.json",
                "kb/new/../out/pay.txt",
                "kb/dangling",
                "kb/loop",
                "kb2/a.md",
                ".",
                "/",
                "~/kb/a.md",
                "kb/a.md\0",
                "",
                "kb/..\\db.json",
                "kb/.. ",
            ],
        );
    }
}

#[test]
fn an_excepted_file_is_refused_by_any_name() {
    for rule in [json!({"under": ["kb"], "except": ["**/.env*"]}), json!({"except": [".env*"]})] {
        Project::with(&rule).sorts(
            "read",
            &[
                "kb/a.md",
                "HOME/kb/a.md",
                "kb",
                "kb/env",
                "kb/a.env",
                "docs/deep/er/b.md",
                "kb/in/b.md",
                "kb/private/c.md",
                "kb/new.md",
            ],
            &[
                "kb/.env",
                "./kb/.env",
                "HOME/kb/.env",
                "kb/notes",
                "docs/.env",
                "kb/.env.local",
                "kb/.env/",
                "kb/deep/.env.new",
                "kb/.envs/a\nb",
            ],
        );
    }
}

#[test]
fn a_wildcard_for_one_letter_takes_a_whole_one() {
    let except = ["a?", "b[!x]", "c*??", r"d\[^x\]", "e[!]]"];
    Project::with(&json!({"except": except})).sorts(
        "read",
        &["a", "aéé", "bx", "béé", "cé", "c😀", "dé", "e]"],
        &["aé", "a😀", "by", "bé", "céé", "c😀é😀", "d[^x]", "eé"],
    );
}

#[test]
fn globs_are_taken_from_the_policy_or_the_listed_folder() {
    let except = ["private/**", "*.{pem,key}", "docs/deep/er", "**/kb/?.txt"];
    Project::with(&json!({"under": ["kb"], "except": except})).sorts(
        "read",
        &["kb/a.md", "kb/keys", "kb/deep/private/a", "kb/privateer", "kb/deep/era", "kb/ab.txt"],
        &[
            "kb/private/c.md",
            "kb/private",
            "kb/keys/id.pem",
            "kb/deep/er/b.md",
            "kb/in/b.md",
            "kb/é.txt",
        ],
    );
    Project::with(&json!({"except": ["./db.json", "**/private/**", "../outside.txt"]})).sorts(
        "read",
        &["src/db.json", "kb/a.md", ".", "/srv/elsewhere.txt"],
        &["db.json", "kb/pay", "../outside.txt", "/srv/private/a"],
    );
}

#[test]
fn the_store_and_the_policy_are_never_admitted() {
    let project = Project::with(&json!({"under": ["/"]}));
    project.sorts(
        "read",
        &[
            ".",
            "db.json",
            "subgrant.json.md",
            ".subgrant-notes/a",
            "src/app.py",
            "../outside.txt",
            "./~a",
        ],
        &[
            "subgrant.json",
            "src/rules",
            ".subgrant",
            ".subgrant/runs/r.jsonl",
            ".subgrant/new",
            "file:///a",
            " /a",
        ],
    );
    project.sorts("search", &["src", "kb"], &[".", ".."]);
    if cfg!(target_os = "linux") {
        project.sorts("read", &[], &["/proc/self/cwd/a"]);
    }
}

#[test]
fn a_recursive_tool_fails_on_a_folder_that_holds_an_exception() {
    let project = Project::with(&json!({"under": ["."], "except": ["**/.env*", "*.pem"]}));
    project.sorts(
        "search",
        &["kb/deep", "kb/a.md", "src", "kb/new"],
        &["kb", "docs", "kb/keys", "kb2"],
    );
    project.sorts("read", &["kb", "kb/keys"], &[]);
}

#[test]
fn an_omitted_path_is_the_tools_default_or_else_is_denied_by_name() {
    for rule in [json!({"under": ["kb"]}), json!({"under": ["kb"], "optional": true})] {
        let project = Project::with(&rule);
        let search = |defaults| {
            project.run.root().admit(ToolCall::new("search", json!({})).defaults(defaults))
        };
        assert!(search(Object::from([("path", "kb")])).is_allowed());
        assert!(!search(Object::from([("path", "src")])).is_allowed());
        assert!(why(search(Object::new()).decision()).contains("`path` is missing"));
        let read = project.run.root().admit(ToolCall::new("read", json!({})));
        assert_eq!(read.is_allowed(), rule.get("optional").is_some());
    }
}

#[test]
fn a_relative_path_starts_in_the_callers_folder_unless_the_tool_names_one() {
    Project::with(&json!({"under": ["kb"]})).sorts("read_here", &["HOME/kb/a.md"], &["kb/a.md"]);
}

#[test]
fn each_path_of_a_list_is_judged() {
    let project = Project::with(&json!({"under": ["kb"]}));
    let read = |paths: &Json| {
        project.run.root().admit(ToolCall::new("read", json!({"path": paths}))).decision().clone()
    };
    let long = json!(format!("kb/{}", "a/".repeat(3000)));
    sorts_by(
        read,
        &[json!(["kb/a.md", "docs/new.md"])],
        &[json!(["kb/a.md", "kb/pay"]), json!(["kb/a.md", 1]), long],
    );
}

#[test]
fn folders_are_fixed_when_the_run_starts_and_the_ledger_says_where_a_path_led() {
    let project = Project::with(&json!({"under": ["docs", "later"], "except": ["private/**"]}));
    fs::remove_file(project.home.join("docs")).unwrap();
    symlink("private", project.home.join("docs")).unwrap();
    project.sorts("read", &["kb/in/b.md", "later/a.md"], &["docs/pay.txt", "kb/private/c.md"]);

    let resumed = Guard::open(project.run.path().unwrap()).unwrap();
    assert!(resumed.ledger_text().unwrap().contains("app [1]/kb/deep/er/b.md"));
    let read = |path: &&str| {
        resumed.admit(ToolCall::new("read", json!({"path": path}))).decision().clone()
    };
    sorts_by(read, &["kb/a.md"], &["kb/private/c.md"]);
}

#[test]
fn a_folder_or_glob_that_would_not_do_what_it_says_does_not_load() {
    refuses_to_load(&json!({"under": ["~/kb"]}), "`~`");
    refuses_to_load(&json!({"under": ["kb/**"]}), "plain folders");
    refuses_to_load(&json!({"except": ["~/.ssh/**"]}), "`~`");
    refuses_to_load(&json!({"except": ["!keep.md"]}), "this list has none");
    refuses_to_load(&json!({"except": ["{a,b"]}), "is not a glob");
    refuses_to_load(&json!({"under": ["${HOME}/kb"]}), "a variable");
    for (glob, cause) in [
        ("$HOME/.ssh/**", "a variable"),
        ("%APPDATA%/keys", "a variable"),
        (r"kb\private\**", "parted by `/`"),
        (r"keys\*.pem", "parted by `/`"),
        (r".*\.pem", "no escape"),
        ("*.pem, *.key", "each glob apart"),
        ("*.{pem, key}", "no space"),
        (".env ", "white space"),
        ("**/./db.json", "after a wildcard"),
        ("kb/*/../.env", "after a wildcard"),
    ] {
        refuses_to_load(&json!({"except": [glob]}), cause);
    }
    let odd = ["$id.tsx", r"kb/\[id\].tsx", r"a\, b", "my files/", "[*]", r"\$TMP", "../x//y/*/"];
    Project::with(&json!({"except": odd})).sorts(
        "read",
        &["kb/i.tsx", "id.tsx", "kb/a.md"],
        &["kb/$id.tsx", "kb/[id].tsx", "a, b", "my files/a", "kb/*", "kb/$TMP"],
    );
}

#[test]
fn a_wildcard_or_a_variable_leads_nowhere_that_a_plain_path_could_not() {
    let project = Project::with(&json!({"under": ["kb"], "except": ["**/.env*"]}));
    project.sorts(
        "read",
        &["kb/[...slug]/a.tsx", "kb/[id]/../a.md", "kb/{{name}}/a.md", "kb/why?.md", "kb/*.md"],
        &["kb/**/../db.json", "kb/{..,a}/db.json", "kb/.*/db.json", "kb/.?/db.json"],
    );
    project.sorts(
        "search",
        &["kb/deep/*.md", "kb/deep/**/*.*", "kb/deep/{a,b}", "kb/deep/**/[...slug]/.*"],
        &["kb/.e*", "kb/*", "kb/{a.md,.env}", "kb/[.]env", "k*/a.md"],
    );
    let project = Project::with(&json!({"under": ["."]}));
    project.sorts(
        "read",
        &["$id.tsx", "./$TMP", "50%/a"],
        &["$TMP/a", "${d}/a", "$A_1/a", "{kb,/etc}/a"],
    );
    project.sorts("search", &["src/*.py"], &[".sub*/runs"]);
}

#[test]
fn a_spelling_that_tools_read_in_two_ways_is_refused_where_any_real_path_would_pass() {
    let project = Project::with(&json!({"under": ["/"]}));
    let longest = format!("{}a", "./".repeat(2047) + "k");
    project.sorts(
        "read",
        &["./c:/a", "ab:c", "a b:/c", r"a\b", &longest],
        &["", "~", "~/a", "a\0", "s3://a", r"\a", r"..\a", r"a\..", &format!("{longest}a")],
    );
    project.sorts("read", &[], &["c:/a", r"C:\Users\ana", "C:", "d:a"]);
    assert!(why(&project.call("read", "a\0")).contains("NUL"));
    assert!(why(&project.call("read", &"a".repeat(300))).contains("cannot be looked at"));
    assert!(why(&project.call("read", "kb/dangling")).contains("leads nowhere"));
}

#[test]
fn a_folder_that_cannot_be_looked_through_is_refused_where_the_rule_has_exceptions() {
    for (rule, passes) in [(json!({"under": ["kb2"]}), true), (json!({"except": ["*.key"]}), false)]
    {
        let project = Project::with(&rule);
        // Wrapped from the inside out, until its path is too long to open.
        let (inner, outer) = (project.home.join("kb2/deep"), project.home.join("kb2/next"));
        fs::create_dir(&inner).unwrap();
        for _ in 0..20 {
            fs::create_dir(&outer).unwrap();
            fs::rename(&inner, outer.join("d".repeat(250))).unwrap();
            fs::rename(&outer, &inner).unwrap();
        }
        assert_eq!(project.call("search", "kb2").is_allowed(), passes);
    }
}
