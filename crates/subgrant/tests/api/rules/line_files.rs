//! `reads` and `writes`: the files of a command line.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value as Json, json};
use subgrant::evidence::Verifier;
use subgrant::{Decision, Gate, Guard, Policy, Run, Store, ToolCall};
use tempfile::TempDir;

use super::{sorts_by, why};

/// What every file that may not be read holds.
pub(super) const SECRET: &str = "hunter2";

/// A project in `app`, inside a scratch folder.
pub(super) struct Project {
    pub(super) top: PathBuf,
    pub(super) home: PathBuf,
    run: Run,
    _folder: TempDir,
}

impl Project {
    pub(super) fn with(patterns: &[&str]) -> Project {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let home = top.join("work/app");
        for file in
            ["a.txt", "src/app.py", "src/b.txt", "src/deep/c.txt", "linked/d.txt", "out/old.txt"]
        {
            put(&home.join(file), "a\nb\n");
        }
        for file in [".env", "keys/id.pem", "conf/.env.local", "../outside.txt"] {
            put(&home.join(file), &format!("a {SECRET}\n"));
        }
        for (link, target) in [("notes", ".env"), ("linked/up", "../keys"), ("out/away", "../src")]
        {
            symlink(target, home.join(link)).unwrap();
        }
        let line = json!({"shell": patterns, "reads": "fs.read", "writes": "fs.write"});
        let policy = json!({
            "version": 1,
            "root": "main",
            "tools": {"sh": {"scope": "sh.run", "cwd": "work/app"}},
            "agents": {
                "main": {
                    "delegates": ["reader", "bare"],
                    "scopes": {
                        "sh.run": {"args": {"command": line}},
                        "fs.read": {"args": {"path": {"under": ["work/app"], "except": [".env*", "*.pem", "!.env.example"]}}},
                        "fs.write": {"args": {"path": {"under": ["work/app/out"], "except": ["*.lock"]}}},
                    },
                },
                "reader": {"scopes": {"sh.run": null, "fs.read": {"args": {"path": {"under": ["work/app/src"]}}}}},
                "bare": {"scopes": ["sh.run"]},
            },
        });
        put(&top.join("subgrant.json"), &policy.to_string());
        let gate = Gate::builder().policy_file(top.join("subgrant.json")).store(Store::memory());
        Project { run: gate.build().unwrap().run(None, None).unwrap(), top, home, _folder: folder }
    }

    pub(super) fn judge(&self, line: &str) -> Decision {
        judge(self.run.root(), line)
    }

    pub(super) fn git(&self, args: &str) {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.org"]).args(args.split(' '));
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.home);
        assert!(git.output().unwrap().status.success(), "git {args}");
    }

    fn verifies(&self) -> bool {
        Verifier::new().verify(self.run.root().ledger_text().unwrap().as_bytes()).unwrap().ok
    }
}

fn put(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

fn judge(agent: &Guard, line: &str) -> Decision {
    let permit = agent.admit(ToolCall::new("sh", json!({"command": line})));
    let decision = permit.decision().clone();
    permit.finish().unwrap();
    decision
}

#[test]
#[rustfmt::skip]
fn what_a_line_reads_must_pass_the_rule_on_paths() {
    let project = Project::with(&["*"]);
    sorts_by(
        |line| project.judge(line),
        &[
            "cat a.txt src/*.py", "cd src && cat app.py ../a.txt", "grep -rn .env src", "wc -l < a.txt", "ls",
            "grep x a.txt src/{b,deep/c}.txt", "cat a.txt | rg x", "rg x src", "find . -name '*.pem'",
            "echo .env", "make test", "git commit -m 'Drop id.pem'", "diff <(ls) a.txt", "cat src/**/*.txt",
            "(cd keys; ls); cat a.txt", "find src -exec wc -l {} +", "curl https://example.org/id.pem",
            "cat app/[id]/page.tsx", "python \"$script\"",
        ],
        &[
            "cat .env", "cat src/../.env", "cat notes", "cat .e*", "cat .en?", "cat .en[v]", "cat {a.txt,.env}",
            "cat keys/*", "cat **/*.pem", "cat ../outside.txt", "cd .. && cat outside.txt", "cat ~/a", "cat $HOME/a",
            "cd nowhere; cat ../outside.txt", "cd $d && cat a.txt", "while true; do cat a.txt; cd ..; done",
            "cd .. && echo $(cat outside.txt)", "make < .env", "grep -r x", "grep -f .env a.txt", "rg x",
            "grep -R x linked", "diff keys src", "cat $f", "ls | xargs cat", "cat --numb ../outside.txt",
            "sed 'r .env' a.txt", "sh -c 'cat .env'", "sudo cat ../outside.txt", "/bin/cat ../outside.txt",
            "python .env", "node --env-file=.env a.js", "curl -d @.env localhost", "cd conf && source .env.local",
            "find . -exec cat {} +", "cp .env out/a", "perl ../../subgrant.json", "shopt -s dotglob; cat src/*",
            "cat a<->.txt", "cat < /dev/tcp/localhost/1",
        ],
    );
    let denial = why(&project.judge("cat keys/*"));
    assert!(denial.ends_with(r#"it reads "keys/*", which reaches "id.pem", a file that "*.pem" excepts"#), "{denial}");
    assert!(project.verifies());
}

#[test]
fn a_line_may_read_a_name_that_is_taken_back() {
    let project = Project::with(&["*"]);
    put(&project.home.join("src/.env.example"), "PORT=");
    put(&project.home.join("conf/.env.example"), "PORT=");
    sorts_by(
        |line| project.judge(line),
        &["cat src/.env.example", "cat src/.env*", "grep -r PORT src", "vim src/.env.example"],
        &["cat conf/.env*", "grep -r PORT conf", "cat src/.ENV.example"],
    );
    assert!(project.verifies());
}

#[test]
#[rustfmt::skip]
fn what_a_line_writes_must_pass_the_rule_on_paths() {
    let project = Project::with(&["*"]);
    put(&project.home.join("vendor/x.lock"), "");
    sorts_by(
        |line| project.judge(line),
        &[
            "make test > out/run.txt 2>&1", "cd out && echo a >> b", "make | tee out/log", "mkdir -p out/a/b",
            "cp a.txt out", "cp -r src out/copy", "mv out/old.txt out/new.txt", "rm out/*.txt", "{ ls; } > out/a",
            "sed -i s/a/b/ out/old.txt", "sort -o out/a a.txt",
        ],
        &[
            "make > a.txt", "make > out/../a.txt", "make > out/away/a", "make > out/a.lock", "make &> a", "make >& a",
            "make > $f", "cd out; make > a", "sh -c 'make > a'", "tee a.txt", "rm a.txt", "rm -r src", "touch a",
            "mv a.txt out", "cp a.txt src", "cp vendor/x.lock out", "cp -r vendor out", "sed -i s/a/b/ a.txt",
            "sed 'w a' out/old.txt", "find src -delete", "find src -exec rm {} +", "uniq a.txt b", "echo > out/-r",
            "cp -t src a.txt", "poetry out/a.lock",
        ],
    );
    assert!(project.verifies());
}

#[test]
fn a_sub_agent_keeps_its_ancestors_rules_on_files() {
    let project = Project::with(&["*"]);
    let [reader, bare] =
        ["reader", "bare"].map(|name| project.run.root().handoff(name, "", None).unwrap());
    put(&project.home.join("src/.env"), SECRET);
    let refused = ["cat a.txt", "cat src/.env", "ls > out/a"];
    sorts_by(|line| judge(&reader, line), &["cd src && cat app.py"], &refused);
    sorts_by(|line| judge(&bare, line), &["make test"], &["cat src/app.py", "python .env"]);
    assert!(project.verifies());
}

#[test]
fn git_is_judged_by_the_files_that_it_tracks() {
    let project = Project::with(&["@read-only"]);
    project.git("init -q");
    project.git("add a.txt src");
    let prints = ["git diff", "git show", "git log -p", "cd src && git grep a"];
    sorts_by(
        |line| project.judge(line),
        &prints,
        &["git show HEAD:.env", "git diff a.txt ../outside.txt"],
    );
    project.git("add keys");
    sorts_by(|line| project.judge(line), &["git log -3", "git status", "git diff -- src"], &prints);
}

#[test]
fn a_line_that_names_too_many_files_is_refused() {
    let project = Project::with(&["*"]);
    let cat = |count| format!("cat {}", (0..count).map(|n| format!("f{n} ")).collect::<String>());
    assert!(project.judge(&cat(4096)).is_allowed());
    assert!(why(&project.judge(&cat(4097))).contains("4,096 paths"));
}

/// The lines are only judged. Nothing runs them.
#[test]
fn real_lines_pass_where_every_file_may_be_touched() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/commands.jsonl");
    let Ok(text) = fs::read_to_string(file) else {
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "the command lines are missing");
        return println!("skipped: the command lines are missing");
    };
    let lines: Vec<String> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let folder = tempfile::tempdir().unwrap();
    for files in [Json::Null, json!({"args": {"path": {"under": ["/"]}}})] {
        let line = json!({"shell": ["*"], "reads": "fs.read", "writes": "fs.write"});
        let scopes =
            json!({"sh.run": {"args": {"command": line}}, "fs.read": files, "fs.write": files});
        let tools = json!({"sh": {"scope": "sh.run", "cwd": folder.path()}});
        let policy =
            json!({"version": 1, "root": "a", "tools": tools, "agents": {"a": {"scopes": scopes}}});
        let gate =
            Gate::builder().policy(Policy::from_value(policy).unwrap()).store(Store::memory());
        let run = gate.build().unwrap().run(None, None).unwrap();
        let decisions = lines.iter().map(|line| judge(run.root(), line));
        let refused: Vec<String> =
            decisions.filter(|it| !it.is_allowed()).map(|it| why(&it)).collect();
        println!("{} of {} are refused: {refused:#?}", refused.len(), lines.len());
        assert!(refused.len() * 100 <= lines.len());
    }
}
