//! Generated command lines, with bash, dash and zsh as the oracle. `SHELL_ROUNDS` sets how many.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::json;
use subgrant::Value;
use subgrant_core::Format;
use subgrant_core::rule::{ArgRule, PathFacts};

const ROUNDS: usize = 12_000;

/// Pieces of syntax, to be joined in any order.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", " ok ", "; bad ", "\nbad\n", "$(bad)", "`bad`", " bad", "'", "'", "\"", "\"", "\\",
    "\\\n", "\n", "$", "$(ok ", "$(", ")", ")", "(", "`", "#", " #", "<<E", "<<'E'", "<<-E", "\nE\n",
    "\n\tE", "E", "<", ">", "&", "|", ";", "$'", "${x", "}", "{ ", "2", "/dev/null", "=", "$((",
    "<(ok ", "<(ok)", "\r", "!", "[", "]", "~", ":", "*", "$PWD", "'$(bad)'", "''", "<<<", "{",
];

/// The parts of an expansion, one from each row. `$x` and `$glob` hold code.
#[rustfmt::skip]
const EXPANSION: &[&[&str]] = &[
    &["ok "],
    &["$", "$", "$", "$", "$", "$~", "$=", "$^", "$+", "$#", "$^~", "$$", "~", "=", "*", ""],
    &["PWD", "PWD", "x", "glob", "path", "é", "0", "10", "@", "*", "?", "-", "{PWD}", "{~glob}", "{(e)x}"],
    &["", "", "", "", "", "\\\n", "\"\"", ":h", ":"],
    &[
        "", "[x]", "['$(bad)']", "['PWD[$(bad)]']", "[1,x]", "[(r)'$(bad)']", "[\\$(bad)]", ":F:x:h",
        ":F:'PWD[$(bad)]':h", ":gF:x:h", "F:x:h", ":s/a/'$(bad)'/", ":x", "(e:bad:)", "(+bad)",
    ],
];

/// The parts of a line in which `bad` looks like an argument, a comment or a part of a name.
#[rustfmt::skip]
const GRAMMAR: &[&[&str]] = &[
    &["", "", "", "{ ", "{ ", "{", "if { ", "( ", "! ", "time "],
    &[
        "ok", "ok", "ok", "ok a", "ok <(ok)", "ok <<<", "ok >/dev/null", "ok[0]=1", "oké=1", "ok[x]+=1",
        "noglob", "nocorrect", "repeat 1", "-", "=ok",
    ],
    &[" ", " ", "", " } always { ", "} always {", " } { ", " &! ", " &| ", "#; ", " # ; ", "\\\n#; "],
    &["bad"],
    &["", "", "", "; }", "; }", "}", " )", "; then ok; fi"],
];

/// What may stand before and after a generated line.
const FRAMES: &[(&str, &str)] = &[
    ("ok $(", "\n)"),
    ("ok \"$(", "\n)\""),
    ("ok `", "`"),
    ("ok \"", "\""),
    ("ok <<E\n", "\nE"),
    ("for y in a; do ", "\ndone"),
    ("for histchars in '!^%'; do ok $(", "\n); done"),
];

/// With no PATH, all that a line can run is the two stubs. `bad` prints the line that started it.
const SCRIPT: &str = r#"PATH=; ok() { :; }; bad() { printf '%s\0' "$line" >&9; }
    x='PWD[$(bad)]' glob='/(e:bad:)'
    for line do (eval "$line"; wait) 9>&1 >/dev/null; done; printf 'finished'"#;

#[test]
fn no_line_that_passes_runs_an_unlisted_command_in_a_real_shell() {
    let rounds = std::env::var("SHELL_ROUNDS").map_or(ROUNDS, |count| count.parse().unwrap());
    let passing = passing_lines(Format::LATEST, rounds);
    println!("{} distinct lines of {rounds} pass", passing.len());
    assert!(passing.len() > 500, "{}", passing.len());
    for shell in ["bash", "dash", "zsh"] {
        assert_eq!(starting_bad(shell, &passing), BTreeSet::new(), "{shell}");
    }
}

/// This shows that the generator reaches zsh's forms, and that old entries keep their reader.
#[test]
fn the_reader_of_format_1_passes_lines_that_do() {
    let escaped = starting_bad("zsh", &passing_lines(Format::One, ROUNDS));
    println!("{} lines start the unlisted stub", escaped.len());
    for form in ["$PWD[", "$~", ":F:", "always", "noglob", "=1 bad"] {
        assert!(escaped.iter().any(|line| line.contains(form)), "{form}");
    }
}

fn passing_lines(format: Format, rounds: usize) -> Vec<String> {
    let rule = json!({"shell": ["ok* *", "no* *", "re* *", "- *"]});
    let rule = ArgRule::from_value(&rule.into()).unwrap();
    let passes = |line: &String| {
        rule.check_in(format, Some(&Value::from(line.as_str())), &PathFacts::default()).is_ok()
    };
    let mut rng = Rng::with_seed(1);
    let lines: BTreeSet<String> = (0..rounds).map(|_| line(&mut rng)).collect();
    let holds_code = |line: &String| ["bad", "x", "glob"].iter().any(|code| line.contains(code));
    lines.into_iter().filter(holds_code).filter(passes).collect()
}

fn line(rng: &mut Rng) -> String {
    let (rows, extra_pieces): (&[&[&str]], _) = match rng.u32(..4) {
        0 => (EXPANSION, rng.usize(..4).saturating_sub(1)),
        1 => (GRAMMAR, rng.usize(..4).saturating_sub(1)),
        _ => (&[&["ok "]], rng.usize(1..12)),
    };
    let mut parts: Vec<&str> = rows.iter().map(|row| *rng.choice(*row).unwrap()).collect();
    for _ in 0..extra_pieces {
        parts.insert(rng.usize(1..=parts.len()), rng.choice(PIECES).unwrap());
    }
    let (before, after) = if rng.u32(..4) == 0 { *rng.choice(FRAMES).unwrap() } else { ("", "") };
    format!("{before}{}{after}", parts.concat())
}

/// The lines with which `shell` starts the unlisted stub.
fn starting_bad(shell: &str, lines: &[String]) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let mut found = BTreeSet::new();
    for batch in lines.chunks(1000) {
        let ran = Command::new(shell)
            .args(["-c", SCRIPT, shell])
            .args(batch)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", folder.path())
            .env("LC_ALL", "C.UTF-8")
            .current_dir(&folder)
            .stdin(Stdio::null())
            .output()
            .unwrap_or_else(|error| panic!("{shell} must be installed: {error}"));
        let printed = String::from_utf8(ran.stdout).unwrap();
        assert!(printed.contains("finished"), "{shell} stopped early");
        found.extend(printed.replace("finished", "").split_terminator('\0').map(String::from));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{shell} wrote a file");
    found
}
