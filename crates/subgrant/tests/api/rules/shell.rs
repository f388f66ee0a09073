use serde_json::{Value as Json, json};

use super::{judge, narrows, refuses_to_load, sorts, sorts_by, why};

fn rule() -> Json {
    json!({"shell": [
        "cd *", "git status", "git log *", "git commit *", "cat", "ls *", "echo *", "grep *", "pwd",
        "npm run test:*", "CI=1 npm test", "[ * ]", "find . -name *.py",
    ]})
}

#[test]
fn every_command_of_a_line_must_match() {
    sorts(
        &rule(),
        &[
            "cd api && git log -3",
            "git status",
            "  git   status ;\n",
            "ls",
            "ls -la | grep x || echo none",
            "ls |& cat",
            "ls &",
            "(cd api; ls)",
            "{ pwd; ls; } 2>&1",
            "! git status",
            "git log \\\n  --oneline",
            "ls &&\n  pwd",
            "if [ -f a ]; then ls; elif pwd; then ls; else echo no; fi",
            "for f in *.py; do echo \"$f\"; done",
            "echo if then done",
            "'git' \"sta\"tus",
            "npm run test:unit",
            "CI=1 npm test",
            "find . -name '*.py'",
            "ls # and; rm it's",
        ],
        &[
            "cd api && rm -rf x",
            "git status --porcelain",
            "git logs",
            "lsof",
            "ls; rm x",
            "ls\nrm x",
            "ls | sh",
            "ls & rm x",
            "(rm x)",
            "if rm x; then ls; fi",
            "while pwd; do rm x; done",
            "./ls",
            "sudo ls",
            "npm run test:unit extra",
            "ls() { rm x; }",
            "case a in a) rm x;; esac",
            "ls &&",
            "ls 'open",
            "# ls",
            "",
        ],
    );
}

#[test]
fn quoted_text_and_here_documents_are_data() {
    sorts(
        &rule(),
        &[
            "echo 'a && rm x'",
            "echo \"a; rm x | b > c\"",
            "echo a\\;rm",
            "echo '$(rm x)' \"\\$(rm x)\" \"\\`rm\\`\"",
            "grep \"end$\" a#b",
            "grep $'\\t' a",
            "git commit -m \"two\nlines\"",
            "git commit -F - <<'EOF'\nUse `rm` and $(rm x)\nEOF",
            "git commit -m \"$(cat <<'EOF'\nFix `parse`: it's 1) \"odd\n\n# $(rm x)\nEOF\n)\"",
            "cat <<\"EOF\" | grep a\n`rm x`\nEOF\nls",
            "cat <<-\\EOF\n\t$(rm x)\n\tEOF\n",
            "cat <<EOF\nit's $HOME in $(pwd), for \\$(rm x)\nEOF",
            "cat <<A <<'B'\na\nA\n`rm x`\nB",
            "cat <<< 'rm x'",
        ],
        &[
            "echo \"$(rm x)\"",
            "echo \"`rm x`\"",
            "echo \\$'\\'; rm x #'",
            "echo $'\\'' ; rm x #'",
            "echo \"$\\\n(rm x)\"",
            "echo $(ls  #'\nrm x #'\n)",
            "git commit -F - <<EOF\nUse `rm x`\nEOF",
            "git commit -m \"$(rm x <<'EOF'\nit's\nEOF\n)\"",
            "cat <<EOF\n'$(rm x)'\nEOF",
            "cat <<'EOF'\na\nEOF\nrm x",
            "cat <<EOF\nE\\\nOF\nrm x\nEOF",
            "echo \"$(cat <<'EOF'\nEOF)\"; rm x; echo \"\nEOF\n)\"",
            "cat <<'EOF'\nnever ends",
            "cat <<< \"$(rm x)\"",
        ],
    );
}

#[test]
fn only_harmless_redirects_pass() {
    sorts(
        &rule(),
        &[
            "git status 2>/dev/null",
            "ls > /dev/null 2>&1",
            "ls &>/dev/null",
            "echo a >&2",
            "cat </dev/null",
            "2>&- ls",
            "ls >>'/dev/null'",
            "cat < <(ls)",
            "echo 10 >/dev/stderr",
        ],
        &[
            "ls > a",
            "echo a >> .profile",
            "cat < a",
            "ls >&a",
            "ls &> a",
            "{ ls; } >| a",
            "ls > /dev/null$x",
            "ls &>/dev/null rm x",
            "> a",
        ],
    );
}

#[test]
fn an_expansion_matches_only_a_wildcard() {
    sorts(
        &rule(),
        &[
            "ls $HOME",
            "ls \"${DIR:-.}\" ~/a",
            "ls *.{py,rs}",
            "git log HEAD@{1}",
            "echo $(pwd) `ls`",
            "echo $(echo $(pwd))",
            "grep a <(ls)",
            "echo $((1 + 2)) $?",
            "npm run \"test:$kind\"",
            "echo a=b",
        ],
        &[
            "$CMD",
            "$(echo rm) x",
            "git $x",
            "{ls,-l}",
            "l*",
            "git status $x",
            "npm run test:$kind",
            "npm run test:{a,b}",
            "echo ${x:-$(rm x)}",
            "echo ${x@P}",
            "echo $((x))",
            "grep a <(rm x)",
        ],
    );
}

#[test]
fn a_variable_is_set_only_where_a_pattern_sets_it() {
    sorts(
        &json!({"shell": ["ls* *", "LANG=* sort", "CI=1 npm test"]}),
        &[
            "ls",
            "lsblk -a",
            "ls PATH=a",
            "LANG=C sort",
            "LANG=\"$l\" sort",
            "CI='1' npm test",
            "for f in a; do ls; done",
        ],
        &[
            "PATH=/tmp ls",
            "PATH=/tmp; ls",
            "ls_x=1 rm x",
            "LANG=C A=1 sort",
            "'CI=1' npm test",
            "ls {PATH}>/dev/null",
            "for PATH in /tmp; do ls; done",
        ],
    );
}

#[test]
fn a_loop_sets_no_variable_that_a_command_obeys() {
    let each = |name: &&str| judge(&rule(), format!("for {name} in a; do ls; done"));
    sorts_by(each, &["f2", "my_file"], &["path", "http_proxy", "npm_config_registry", "Home"]);
    sorts(&rule(), &["while pwd; do ls; done", "until pwd; do ls; done"], &[]);
}

#[test]
fn what_shells_read_in_different_ways_is_refused() {
    sorts(
        &json!({"shell": ["ls *", "cat", "one x*", "say $ 'a$b' 'a\\b' ab"]}),
        &[
            "ls \\\n",
            "ls $(ls) $(ls) $(ls) $(ls) $(ls) $(ls) $(ls) $(ls) $(ls)",
            "ls \"$'\" \"$\\a\" $$ $1 $?'a'",
            "ls `ls \"a\"`",
            "cat <<E\nE)\nsay \"hi\"\nE",
            "ls $(cat <<E\nEa\nE\n)",
            "cat <<E; ls 'a\nb'\nE",
            "one x\"$1\"",
            "say $ 'a$b' \"a\\b\" \"a\\\nb\"",
        ],
        &[
            "ls $(ls",
            "ls >1",
            "ls; ((ls))",
            "ls $[1]",
            "ls $\"a\"",
            "ls $$(ls)",
            "ls `ls \\a`",
            "ls \"`ls \"a\"`\"",
            "ls 12>/dev/null",
            "cat <<E; ls $(ls\n)\nE",
            "cat <<E\n\"$(rm x)\"\nE",
            "cat <<E\n\n\n\n\n\n\n$(rm x)\nE",
            "cat <<''\n\n",
            "cat <<E/F\nE/F",
            "one x$1",
            "one x$?",
            "one <(ls)",
        ],
    );
}

#[test]
fn a_line_past_the_stated_limits_is_refused() {
    let nested = |open: &str, close: &str, n| format!("{}ls{}", open.repeat(n), close.repeat(n));
    sorts(
        &rule(),
        &[
            nested("echo $(", ")", 8),
            nested("( ", "; pwd )", 8),
            nested("{ ", "; }", 64),
            "ls;".repeat(1000),
            format!("echo {}", "a".repeat(200_000)),
        ],
        &[
            nested("echo $(", ")", 9),
            nested("( ", "; pwd )", 9),
            nested("{ ", "; }", 65),
            nested("echo $(", ")", 9000),
            nested("( ", " )", 9000),
            nested("{ ", "; }", 9000),
            "ls;".repeat(50_000),
            format!("echo {}", "a".repeat(300_000)),
        ],
    );
    sorts(
        &rule(),
        &[],
        &[nested("if ", "; then", 60), nested("( ( ( ( ", ";; ) ) ) )", 2), "ls\0".into()],
    );
}

#[test]
fn patterns_are_single_commands() {
    for pattern in ["cd api && ls", "ls > a", "ls $USER", "", "echo 'open"] {
        refuses_to_load(&json!({"shell": [pattern]}), "is not one plain command");
    }
    assert!(why(&judge(&rule(), "ls && rm -rf 'a b'")).ends_with(r#"it runs "rm -rf 'a b'""#));
    let within =
        |ours: &str, theirs: &str| narrows(&json!({"shell": [ours]}), &json!({"shell": [theirs]}));
    for (ours, theirs) in
        [("git log *", "git *"), ("git", "git *"), ("a b*", "a *"), ("A=1 a", "*")]
    {
        assert!(within(ours, theirs) && !within(theirs, ours), "{ours} {theirs}");
    }
    assert!(!within("git *", "git **"), "the first takes any number of words");
}

#[test]
fn what_zsh_takes_for_syntax_is_refused() {
    sorts(
        &json!({"shell": ["ls *", "[ * ]", "no* *", "re* *", "- *", "*/ls *"]}),
        &[
            "ls ${x}[0] \"$x\"[0] '$x[0]' \\$x[0] a[0]",
            "ls $PWD:/app $host:$port \"$f: ok\" $host:8080 ${rev}:src $rev:docs",
            "ls $# \"$#\" '$~x' \"a$\"",
            "ls $x\\\n  -l",
            "[ a = b ] && [ a == b ] && ls === a=b '=a' \\=a",
            "ls {} @{u} '}' a\\} {a,b}; { ls; }; { (ls) }",
            "ls noglob repeat - a[0]=1",
            "for prompt in a; do ls; done",
            "ls <(ls) # a",
        ],
        &[
            "ls $PWD['$(rm x)']",
            "ls \"$PWD[x]\"",
            "ls $PWD\\\n[x]",
            "ls $é[x]",
            "ls $10[x]",
            "ls $@[x]",
            "ls <<E\n$PWD[x]\nE",
            "ls $~x",
            "ls \"$=x\"",
            "ls $^x",
            "ls $+x",
            "ls $#x",
            "ls $PWD:F:'PWD[$(rm x)]':h",
            "ls $PWD:\\\nh",
            "ls *(e:'rm x':)",
            "ls ${(e)x}",
            "ls =rm",
            "ls ''=rm",
            "ls =(rm x)",
            "noglob rm x",
            "nocorrect rm x",
            "repeat 1 rm x",
            "- rm x",
            "{ ls } always { rm x; }",
            "{ ls a} always {rm x; }",
            "{bin/ls a",
            "no['$(rm x)']=1",
            "noé=1 rm x",
            "for histchars in abc; do ls; done",
            "ls <(ls)#; rm x",
        ],
    );
    assert!(why(&judge(&rule(), "git log $rev:src")).contains("write `${name}:`"));
}

#[test]
fn a_pattern_in_one_of_zshs_forms_still_loads() {
    sorts(&json!({"shell": ["ls =a b} $~ $é"]}), &["ls '=a' 'b}' '$~' '$é'"], &["ls"]);
}
