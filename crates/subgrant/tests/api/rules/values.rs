//! The values that `best_effort` follows through a line, with bash as the oracle.

use std::process::Command;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::{judge, sorts, why};

/// Lines that give `say` the word `bad`, once `X` is `a`, and never spell that word.
const SPELLINGS: &[&str] = &[
    "v=X; say b${v}d",
    "v=b; v+=Xd; say \"$v\"",
    "v=bXd.txt; say ${v%.*}",
    "v=a/b/bXd; say ${v##*/}",
    "v=b_d; say ${v/_/X}",
    "v=..bXd..; say ${v:2:3}",
    "v=BXD; say ${v,,}",
    "say ${unset:-b}Xd",
    "v=bXd; n=v; say ${!n}",
    "v=(d X b); say ${v[2]}${v[1]}${v[0]}",
    "for v in u X; do say b${v}d; done",
    "if true; then v=bX; else v=u; fi; say ${v}d",
    "set -- u bX d; shift; say $1$2",
    "f() { say b$1d; }; f u; f X",
    "read v w <<< 'bX d'; say $v$w",
    "echo X | while read v; do say b${v}d; done",
    "while read v; do say b${v}d; done <<< X",
    "printf -v v 'b%sd' X; say $v",
    "say $'\\x62'X$'\\144'",
    "say $(printf '%s' b X d)",
    "say `echo dXb | rev`",
    "say $(echo b_d | tr _ X)",
    "say $(basename /u/bXd.txt .txt)",
    "c='say bX'; ${c}d",
    "v=bX; eval 'say ${v}d'",
    "{say,bXd}",
    "printf 'say b%sd' X | bash",
    "bash <<'E'\nv=X\nsay b${v}d\nE",
    "bash -c 'say $0$1' bX d",
    "source <(echo say bXd)",
];

/// Pieces of syntax, to be joined in any order.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", ";", "\n", "|", "&&", "||", "(", ")", "{", "}", ",", "..", "[", "]", "'", "\"", "\\", "`",
    "$", "$(", "${", "$'", "$v", "v=", "v=(", "<<", "<<<", "<(", ">", "~", "*", "@(", "%", "#", ":", "/",
    "-", "1", "é", "€", "\\x", "\u{2}", "\u{5}", "for v in ", "echo ", "printf ", "xargs -", "read ", "sh ",
    "eval ", "cd ", "tr ", "sed ", "python -c ", "f() ", "f ",
];

fn rule() -> Json {
    json!({"shell": ["*"], "except": ["say bad"], "best_effort": true})
}

fn says_bad(line: &str) -> bool {
    let script = format!("say() {{ echo \"<$*>\"; }}; export -f say\n{line}");
    let mut bash = Command::new("bash");
    bash.args(["-c", &script]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    String::from_utf8(bash.output().unwrap().stdout).unwrap().contains("<bad>")
}

#[test]
fn a_word_is_judged_as_bash_puts_it_together() {
    let [passing, failing] =
        ["e", "a"].map(|it| Vec::from_iter(SPELLINGS.iter().map(|line| line.replace('X', it))));
    for (harmless, harmful) in passing.iter().zip(&failing) {
        assert!(says_bad(harmful) && !says_bad(harmless), "{harmful}");
    }
    sorts(&rule(), &passing, &failing);
}

#[test]
fn a_line_with_too_much_to_follow_is_refused() {
    for line in [
        format!("v=a; {}say $v", "v=$v$v; ".repeat(40)),
        format!("say {}", "{a,b}".repeat(40)),
        format!("say {}", "${v:-".repeat(40)),
        format!(
            "for v in {}; do for w in {}; do say $v$w; done; done",
            "a ".repeat(999),
            "b ".repeat(998)
        ),
        "v='eval $v'; eval $v".into(),
        "echo say > a; v='eval $v'; eval $v".into(),
    ] {
        let decision = judge(&rule(), line.as_str());
        assert!(why(&decision).contains("too long or too deeply nested"), "{line}");
    }
}

#[test]
fn no_syntax_hides_the_command_before_it() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..3000 {
        let rest: String = (0..rng.usize(1..24)).map(|_| *rng.choice(PIECES).unwrap()).collect();
        let line = format!("v=ba; say ${{v}}d\n{rest}");
        assert!(!judge(&rule(), line.as_str()).is_allowed(), "{line:?}");
    }
}

#[test]
fn a_written_script_with_too_much_to_follow_counts_as_one_that_was_there() {
    let endless = "echo './a; ./a' > a; ./a";
    assert!(judge(&rule(), endless).is_allowed());
    let decision = judge(&rule(), format!("{endless}; v=a; say b${{v}}d").as_str());
    assert!(why(&decision).contains("say bad"), "{decision:?}");
}
