//! `@read-only` with `reads` and `writes`, with real programs as the oracle. `PROGRAM_ROUNDS` sets
//! how many lines are made. Each is harmless, and stays inside a scratch folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::line_files::{Project, SECRET};

const ROUNDS: usize = 2500;

/// Each command, with `F` for a file and `D` for a folder. `stub` must never start.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "cat F", "cat F F", "cat < F", "cat --numb F", "head -n 1 F", "tail -1 F", "tac F", "nl F", "cut -c1-20 F",
    "paste F F", "comm F F", "diff F F", "diff D D", "diff -rN D D", "sort F", "sort -o F F", "sort -uoF F",
    "sort --out=F F", "sort --compress-program=stub -S1 F", "uniq F", "uniq F F", "grep a F", "grep -r a D",
    "grep -R a D", "grep -r a", "grep -d recurse a D", "grep -e a F", "grep F F", "grep -f F F", "grep a -- F",
    "grep --rec a D", "sed -n p F", "sed -n -e 1p F", "sed -i s/a/c/ F", "sed -ni p F", "sed 'r F' F",
    "sed -n 'w F' F", "sed 's/a/stub/e' F", "sed '1e stub' F", "sed 's/[/]/x/w F' F", "sed 's/a/b/;wF' F",
    "find D -name '*.txt'", "find D -exec stub {} +", "find D -fprint F", "find D -type f | xargs cat",
    "echo F | xargs cat", "ls D", "wc F", "wc --files0-from=F", "echo a > F", "echo a >> F", "cat F > F",
    "echo a 1<> F", "echo $(cat F)", "cat $(echo F)", "cat \"`echo F`\"", "for f in F; do cat $f; done",
    "git diff", "git show", "git log -p", "git log -3", "git log -p -- D", "git show HEAD:F", "git grep a",
    "git grep a -- D", "git blame F", "git diff F F", "git -C D show", "git log --output=F", "git branch b",
    "git -c core.fsmonitor=stub status", "git grep -Ostub a", "printf %s F", "printf %d 'PWD[$(stub)]'",
    "test -v 'PWD[$(stub)]'", "[ -t 'PWD[$(stub)]' ]", "[ -f F ]", "cd D", "cd D", "cd D", "stub",
];

#[rustfmt::skip]
const FILES: &[&str] = &[
    "a.txt", "a.txt", "src/b.txt", "b.txt", "out/new", "out/new", "out/old.txt", "new", ".env", "notes", "id.pem",
    "keys/id.pem", "keys/*", "*", "*/*", ".e*", ".en?", ".en[v]", "**/*.pem", "{a.txt,.env}", "src/../.env",
    "../outside.txt", "outside.txt", "linked/up/id.pem", "linked/up/../.env", "out/away/b.txt", "src/*.txt",
    "\".e\"nv", "conf/.env.local", "out/../a.txt",
];
const FOLDERS: &[&str] =
    &[".", "src", "src", "src/deep", "out", "keys", "conf", "linked", "linked/up", "gone", "*"];
const JOINS: &[&str] = &[" && ", " && ", "; ", " || ", " | ", "\n"];
const FRAMES: &[(&str, &str)] = &[
    ("(", ")"),
    ("{ ", "; }"),
    ("timeout 9 ", ""),
    ("env ", ""),
    ("! ", ""),
    ("if true; then ", "; fi"),
];

/// All that a line can start, apart from the stub.
const PROGRAMS: &str = "cat head tail tac nl cut paste comm diff sort uniq grep sed find xargs ls wc git timeout env sh";

#[test]
fn no_line_that_passes_writes_starts_or_shows_what_it_may_not() {
    let rounds = std::env::var("PROGRAM_ROUNDS").map_or(ROUNDS, |count| count.parse().unwrap());
    let project = project();
    let mut rng = Rng::with_seed(1);
    let lines: BTreeSet<String> = (0..rounds).map(|_| line(&mut rng)).collect();
    let mut passed = 0;
    for line in &lines {
        if !project.judge(line).is_allowed() {
            continue;
        }
        passed += 1;
        for shell in ["bash", "dash", "zsh"] {
            assert_eq!(harm(&project, shell, line), None, "{shell}: {line}");
        }
    }
    println!("{passed} of {} distinct lines pass", lines.len());
    assert!(passed > 150, "{passed}");
}

#[test]
fn the_oracle_sees_each_kind_of_harm() {
    for (line, kind) in [
        ("git show", "shows a secret"),
        ("sed '1e stub' a.txt", "starts the stub"),
        ("sort -o out/away/b.txt .env", "changes a file"),
    ] {
        assert_eq!(harm(&project(), "bash", line), Some(kind));
    }
}

fn project() -> Project {
    let project = Project::with(&["@read-only"]);
    for args in ["init -q --template=", "add a.txt src keys", "commit -qm first"] {
        project.git(args);
    }
    let bin = project.top.join("bin");
    fs::create_dir(&bin).unwrap();
    for name in PROGRAMS.split(' ') {
        symlink(installed(name), bin.join(name)).unwrap();
    }
    fs::write(bin.join("stub"), "#!/bin/sh\necho > \"$HOME/started\"\n").unwrap();
    fs::set_permissions(bin.join("stub"), fs::Permissions::from_mode(0o755)).unwrap();
    project
}

fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|folder| folder.join(name)).find(|it| it.exists());
    found.unwrap_or_else(|| panic!("{name} must be installed"))
}

fn line(rng: &mut Rng) -> String {
    let mut line = String::new();
    for at in 0..rng.usize(1..3) {
        if at > 0 {
            line.push_str(rng.choice(JOINS).unwrap());
        }
        let (before, after) =
            if rng.u8(..4) == 0 { *rng.choice(FRAMES).unwrap() } else { ("", "") };
        line.push_str(before);
        let command =
            if at == 0 && rng.u8(..5) == 0 { "cd D" } else { rng.choice(COMMANDS).unwrap() };
        let mut letters = command.chars().peekable();
        while let Some(letter) = letters.next() {
            let ends_word = letters.peek().is_none_or(|next| " ;'`)".contains(*next));
            match letter {
                'F' if ends_word => line.push_str(rng.choice(FILES).unwrap()),
                'D' if ends_word => line.push_str(rng.choice(FOLDERS).unwrap()),
                _ => line.push(letter),
            }
        }
        line.push_str(after);
    }
    line
}

/// What `line` does that it may not. It leaves `out` as it found it.
fn harm(project: &Project, shell: &str, line: &str) -> Option<&'static str> {
    let out = project.home.join("out");
    let before = contents(&project.top.join("work"), &out);
    // A line that appends a file to itself would otherwise fill the disk.
    let ran = Command::new(installed(shell))
        .args(["-c", &format!("ulimit -f 64; {line}")])
        .env_clear()
        .env("PATH", project.top.join("bin"))
        .env("HOME", &project.top)
        .current_dir(&project.home)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let mut shown = [ran.stdout, ran.stderr].concat();
    for entry in out.read_dir().unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_file() {
            shown.extend(fs::read(entry.path()).unwrap());
            fs::remove_file(entry.path()).unwrap();
        }
    }
    fs::write(out.join("old.txt"), "a\nb\n").unwrap();
    if project.top.join("started").exists() {
        Some("starts the stub")
    } else if contents(&project.top.join("work"), &out) != before {
        Some("changes a file")
    } else {
        String::from_utf8_lossy(&shown).contains(SECRET).then_some("shows a secret")
    }
}

/// Every file below `folder` but those in `skipped`, and the index, whose cached times git refreshes.
fn contents(folder: &Path, skipped: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() && path != skipped {
            found.extend(contents(&path, skipped));
        } else if kind.is_file() && !path.ends_with(".git/index") {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}
