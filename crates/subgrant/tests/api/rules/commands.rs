//! Wrappers, lists of words, `except` and `@read-only`.

use serde_json::{Value as Json, json};
use subgrant::{Authority, Call, Policy, Value};
use subgrant_core::Format;
use subgrant_core::rule::{ArgRule, PathFact, PathFacts};

use super::{judge, narrows, refuses_to_load, sorts, sorts_by, why};

#[test]
#[rustfmt::skip]
fn a_command_is_judged_through_its_wrappers() {
    sorts(
        &json!({"shell": ["make test *", "git status", "CI=1 npm test", "cd *"]}),
        &[
            "timeout 20 make test", "timeout -k 5 --signal=INT 1m git status", "time make test",
            "nice -n 5 make test", "env make test", "env CI=1 npm test", "CI=1 timeout 5 npm test",
            "git status | xargs -n1 make test", "uv run --frozen make test", "sh -c 'cd a && make test'",
            "/bin/bash -lc \"nice timeout 5 sh -c 'git status'\"",
        ],
        &[
            "timeout 20 rm -r out", "timeout 20 rm -r out make test", "timeout $t make test",
            "env PATH=. make test", "env -S 'rm x' make test", "env -C / make test", "xargs git status",
            "xargs -I test make test", "xargs -I{} sh -c 'make test {}'", "uv run --with evil make test",
            "sh -c 'make test; rm x'", "sh -c \"make test $x\"", "sh -c 'make test > a'", "sh make test",
            "BASH_ENV=x bash -c 'make test'", "bash -ic 'make test'", "./timeout 5 make test",
            "sudo make test", "timeout 5 CI=1 npm test", "sh -c make\\ test\\ ?",
            "nice nice nice nice nice nice nice nice nice make test",
        ],
    );
}

#[test]
#[rustfmt::skip]
fn an_exception_errs_towards_matching() {
    let rule = json!({"shell": ["*"], "except": ["git push *", "rm -rf *", "git commit --no-verify"]});
    sorts(
        &rule,
        &[
            "git commit -m \"push it\"", "git commit -m push", "git stash push -m x", "git log --grep push",
            "echo git push", "rm -r out", "rm *.pyc", "git commit -m \"$(cat <<'E'\ngit push\nE\n)\"",
            "git add $files", "bash build.sh", "bash --version", "command -v git", "ls | xargs git add",
            "$HOME/bin/uv --version", "uv run pytest", "sudo git status", "find . -exec wc -l {} +",
        ],
        &[
            "git push", "cd src && git push origin main", "git -C api push", "/usr/bin/git push",
            "git --no-pager -c a=b push", "GIT push", "A=1 git push", "'git' pu\\sh", "echo $(git push)",
            "sh -c 'git push'", "bash -o errexit -c 'git push'", "eval git push", "ssh box 'git push'",
            "timeout 5 git push", "sudo -u git git push", "env -i git push", "env -S 'git push'",
            "nohup git push &", "command git push", "poetry run git push", "echo push | xargs git",
            "find . -exec git push \\;", "sudo sh -c 'git push'", "git $verb", "$git push", "git pu?h",
            "git {push,origin}", "git -c alias.p=push p", "echo 'git push' | sh", "sh -c \"$x\"",
            "bash <<E\ngit push\nE", "rm -fr a", "rm a -r -f", "git commit -m x --no-verif",
        ],
    );
    assert!(why(&judge(&rule, "ls; git -C a push")).ends_with(r#""git -C a push", which matches "git push *""#));
}

#[test]
fn a_list_is_one_commands_words_only_where_the_name_says_so() {
    let rule = json!({"shell": ["git *", "ls *", "pwd"], "except": ["git push *"]});
    let under = |name: &'static str| {
        let authority = Authority::builder().scope_with("sh.run", json!({"args": {name: rule}}));
        let authority = authority.build().unwrap();
        move |list: &Json| authority.permits(Call::new("sh.run").arg(name, list.clone()))
    };
    let lines = [json!(["git status", "ls"]), json!(["pwd", "ls"])];
    let words = [json!(["git", "commit", "-m", "a; rm $(b)"]), json!(["bash", "-lc", "ls | ls"])];
    let never = [json!(["git", "push"]), json!(["sh", "-c", "rm x"]), json!(["ls -l", "rm x"])];
    sorts_by(under("command"), &[&lines[..], &words].concat(), &never);
    sorts_by(under("commands"), &lines, &[&words[..], &never, &[json!(["ls", "rm x"])]].concat());
    sorts(&json!({"shell": ["*"], "except": ["git push *"]}), &[], &[json!(["git", "push"])]);
}

#[test]
#[rustfmt::skip]
fn read_only_admits_what_changes_nothing() {
    let rule = json!({"shell": ["@read-only"]});
    sorts(
        &rule,
        &[
            "ls -la && pwd", "grep -rn 'a b' src --include=*.{py,rs} | sort -u | head -5", "rg -n -A3 foo -g '*.rs'",
            "find . -name '*.py' -not -path './x/*' | xargs wc -l", "sed -n '1,20p;/a[bc]/p' a", "cat $f *.md",
            "git log --oneline -5", "git -C api diff --stat HEAD~1", "git status --porcelain", "git branch -a",
            "jq -r .name a.json", "printf '%s\\n' a", "[ -f a ] && echo yes", "timeout 5 tail -f log", "sort ./*.txt",
        ],
        &[
            "rm a", "./cat a", "A=1 cat a", "cat a > b", "find . -delete", "find . -exec ls {} +",
            "find . -fprint a", "find $d", "sed -i s/a/b/ a", "sed -n 'w b' a", "sed 's/a/b/e' a",
            "sed -n 's/[/]/x/w b' a", "sed -f x a", "sed 'a\\\ns/x\nw b\n/y/' a", "uniq a -c", "sort -o b a", "sort --compress-program=x a", "sort *",
            "uniq a b", "uniq ./*", "rg --pre x a", "rg -z a", "ls | xargs sort", "tree -o a", "awk 1 a",
            "git push", "git branch new", "git -c core.pager=x log", "git log --output=a", "git diff --ext-diff",
            "git log --format=%GG", "git grep -O a", "printf %d x", "printf -v a b", "test -v a", "[ a -eq 1 ]",
            "git log --format=%+GG", "read a", "exit a", "uv run cat a", "file -C",
        ],
    );
    assert!(why(&judge(&rule, "sort -o b a")).ends_with("is not read-only: it writes a file"));
}

#[test]
fn a_rule_is_narrower_only_if_it_keeps_every_key() {
    let all = json!({"shell": ["*"]});
    let no_push = json!({"shell": ["*"], "except": ["git push *"]});
    let looks = json!({"shell": ["@read-only"]});
    for narrow in [&no_push, &looks] {
        assert!(narrows(narrow, &all) && !narrows(&all, narrow));
    }
    assert!(!narrows(&looks, &json!({"shell": ["@*"]})));
    assert!(!narrows(&json!({"one_of": ["git", "push"]}), &no_push));
    assert!(narrows(&json!({"one_of": ["ls"]}), &all));
    let writes = json!({"shell": ["*"], "writes": "fs.write"});
    assert!(!narrows(&writes, &all) && !narrows(&all, &writes));
    refuses_to_load(&json!({"reads": "fs.read"}), "only beside `shell`");
    refuses_to_load(&json!({"shell": ["*"], "reads": "fs.*"}), "no wildcard");
}

#[test]
fn format_1_keeps_its_reading() {
    let pinned = json!({"shell": ["git *"], "except": ["git push *"], "resolved_in": "/app"});
    let rule = ArgRule::from_value(&pinned.clone().into()).unwrap();
    assert_eq!(rule.to_value(), Value::from(pinned));
    let passes = |format, line: &str| {
        let mut facts = PathFacts::default();
        facts.get_or_look(line, || PathFact {
            real: vec![format!("/app/{line}")],
            ..PathFact::default()
        });
        rule.check_in(format, Some(&line.into()), &facts).is_ok()
    };
    let both = |line| [Format::One, Format::Two].map(|format| passes(format, line));
    assert_eq!(both("git status"), [true, true]);
    assert_eq!(both("git status && git push"), [true, false]);
    assert_eq!(both("timeout 5 git status"), [false, true]);
    sorts(&json!({"shell": ["cat *"], "except": ["**/.env*"]}), &["cat a/b"], &["cat a/.env"]);
}

#[test]
fn a_rule_that_misleads_is_warned_of() {
    let warnings = |rule: Json| {
        let agents = json!({"a": {"scopes": {"sh.run": {"args": {"command": rule}}}}});
        let policy = Policy::from_value(json!({"version": 1, "root": "a", "agents": agents}));
        policy.unwrap().doubts().iter().map(|(_, it)| it.message.clone()).collect::<String>()
    };
    for (rule, advice) in [
        (json!({"shell": ["git *", "!git push *"]}), r#"list "git push *" in `except`"#),
        (json!({"shell": ["git *"], "not_one_of": ["git push"]}), "list commands in `except`"),
        (json!({"shell": ["git stash:*"]}), r#"write "git stash *""#),
        (json!({"shell": ["git -C * log *"]}), "write `**`"),
        (json!({"shell": ["timeout * make *"]}), "needs no pattern"),
        (json!({"shell": ["*"], "except": ["curl * | sh"]}), "not one plain command"),
        (json!({"shell": ["*"], "reads": "fs.reed"}), "no agent holds"),
    ] {
        assert!(warnings(rule).contains(advice), "{advice}");
    }
    let fine = ["npm run test:*", "git -C ** log *", "git log * main", "[ * ]", "@read-only", "*"];
    assert_eq!(warnings(json!({"shell": fine, "except": ["git push *"]})), "");
}
