//! One file under many spellings. `tests/engine/test_case_insensitive_disk.py` has a disk that agrees.

use std::os::unix::fs::symlink;

use serde_json::json;
use subgrant::{Authority, Call, ToolCall};

use super::{Project, sorts_by};

const COMPOSED: &str = "r\u{e9}sum\u{e9}s";
const DECOMPOSED: &str = "re\u{301}sume\u{301}s";

#[test]
fn a_name_is_excepted_in_any_case_and_as_windows_reads_it() {
    let except = ["**/.env*", ".mcp.json", ".claude/settings.json", "Keys/[A-C]*", "Straße", "ÉTÉ"];
    Project::with(&json!({"under": ["."], "except": except})).sorts(
        "read",
        &["KB/A.md", "mcp.json", ".mcp.json.md", "log:1.", ".claude/a", "keys/d", "ete", "a/.../b"],
        &[
            ".ENV",
            ".e\u{200c}nv",
            ".MCP.json",
            ".mcp.j\u{17f}on",
            ".mcp.json::$DATA",
            ".mcp.json:stream",
            ".mcp.json.",
            ".mcp.json . .",
            ".CLAUDE/Settings.json",
            ".claude./settings.json",
            ".claude /settings.json",
            ".claude::$INDEX_ALLOCATION/settings.json",
            r".claude\settings.json",
            "keys/b.pem",
            "\u{212a}EYS/B.pem",
            "STRASSE",
            "e\u{301}te\u{301}/a",
        ],
    );
}

#[test]
fn folding_loses_nothing_that_a_glob_matches_as_written() {
    let except = ["a[!b]", "c?", "*:secret", "dot."];
    Project::with(&json!({"except": except})).sorts(
        "read",
        &["ab", "css", "x", "dot"],
        &["aB", "cß", "x:secret", "X:SECRET", "dot."],
    );
}

#[test]
fn a_child_keeps_its_parents_exceptions_in_every_spelling() {
    let authority = |rule| {
        Authority::builder().scope_with("fs.read", json!({"args": {"path": rule}})).build().unwrap()
    };
    let parent = authority(json!({"under": ["/srv/desk"], "except": ["**/.env", "**/[id]"]}));
    let child = parent.meet(&authority(json!({"under": ["/srv/desk/kb", "/srv/DESK"]})));
    sorts_by(
        |path: &&str| child.permits(Call::new("fs.read").arg("path", *path)),
        &["/srv/desk/kb/a.md"],
        &["/srv/desk/kb/.ENV", "/srv/desk/kb/.env.", "/srv/desk/kb/[ID]/a", "/srv/DESK/kb/a.md"],
    );
}

#[test]
fn a_recursive_tool_finds_an_exception_in_any_case() {
    let project = Project::with(&json!({"under": ["."], "except": ["*.pem"]}));
    project.write("kb/deep/ID.PEM");
    project.sorts("search", &["kb/deep/er"], &["kb/deep"]);
}

#[test]
fn the_store_and_the_policy_are_protected_in_any_spelling() {
    let project = Project::with(&json!({"under": ["/"]}));
    project.sorts(
        "read",
        &["SUBGRANT.JSON.md", "kb/SUBGRANT.JSON", ".SUBGRANTS/a"],
        &[
            "SUBGRANT.JSON",
            "subgrant.json.",
            "subgrant.json::$DATA",
            "\u{17f}ubgrant.json",
            ".SubGrant/signing.key",
            ".subgrant. /signing.key",
            r".subgrant\signing.key",
            "../APP [1]/subgrant.json",
        ],
    );
    project.sorts("search", &["SRC"], &["../APP [1]", "../../PRIVATE"]);
}

#[test]
#[cfg(target_os = "linux")]
fn another_case_is_another_folder_where_the_disk_says_so() {
    let project = Project::with(&json!({"under": ["kb"]}));
    project.sorts("read", &["kb/A.md"], &["KB/a.md", "kb./a.md"]);
    project.write("KB/a.md");
    project.write("kb./a.md");
    project.sorts("read", &["kb/a.md"], &["KB/a.md", "kb./a.md"]);
}

#[test]
fn a_folder_is_excepted_or_allowed_in_either_unicode_form() {
    let forms = [COMPOSED, DECOMPOSED];
    let files = forms.map(|form| format!("kb/{form}/a.txt"));
    let files = files.each_ref().map(String::as_str);
    for (written, stored) in forms.iter().flat_map(|written| files.map(|file| (written, file))) {
        let folder = format!("kb/{written}");
        let project = Project::with(&json!({"under": ["kb"], "except": [format!("{folder}/**")]}));
        project.write(stored);
        project.sorts("read", &["kb/resumes/a.txt"], &files);

        let project = Project::with(&json!({"under": [folder]}));
        project.write(stored);
        project.sorts("read", &files, &["kb/resumes/a.txt"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_in_another_unicode_form_leads_nowhere_new() {
    let project = Project::with(&json!({"under": ["kb", DECOMPOSED]}));
    // A tool that finds the first link leaves `kb`. One that misses the second never enters it.
    symlink("../private", project.home.join("kb").join(DECOMPOSED)).unwrap();
    symlink("../kb", project.home.join("src").join(DECOMPOSED)).unwrap();
    // Where both forms are on the disk, they are two folders.
    project.write(&format!("{DECOMPOSED}/a"));
    project.write(&format!("{COMPOSED}/a"));
    project.sorts(
        "read",
        &[&format!("{DECOMPOSED}/a"), &format!("src/{DECOMPOSED}/a.md")],
        &[
            &format!("kb/{COMPOSED}/pay.txt"),
            &format!("src/{COMPOSED}/a"),
            &format!("{COMPOSED}/a"),
        ],
    );
}

#[test]
fn brackets_and_braces_in_an_exception_also_spell_a_name() {
    let except = ["app/[id]/*.{pem,key}", "{{name}}/**", "[[...slug]]", "[!a] {b,[c]}", "a,[]b]"];
    Project::with(&json!({"under": ["."], "except": except})).sorts(
        "read",
        &["app/[id]/a.md", "app/id/a.pem", "app/[x]/a.pem", "names/a", "[slug]", "a b", "a"],
        &[
            "app/[id]/a.pem",
            "app/[ID]/a.key",
            "app/i/a.pem",
            "{{name}}/a",
            "name/a",
            "app/[[...slug]]/page.tsx",
            "[!a] {b,[c]}",
            "x [c]",
            "a,[]b]",
        ],
    );
}

#[test]
fn a_glob_is_judged_on_the_folders_that_its_pattern_names() {
    let project = Project::with(&json!({"under": ["kb"], "except": ["private/**", "**/.git"]}));
    let glob = |pattern: &&str| {
        let pattern = pattern.replace("HOME", project.home.to_str().unwrap());
        let call = ToolCall::new("Glob", json!({"path": "kb", "pattern": pattern}));
        project.run.root().admit(call).decision().clone()
    };
    sorts_by(
        glob,
        &["*", "**/*.{md,txt}", "deep/**", "**/er/*", "{deep,keys}/*", "[id]/*", "HOME/kb/deep/*"],
        &[
            "private/*",
            "./PRIVATE/**/*.md",
            "private/c.md",
            "{deep,private}/*",
            "{a.md,{deep,pri{vate,m}}/*}",
            "**/.git/**",
            "out/*",
            "../src/*",
            "**/../*",
            "HOME/src/*",
            &"{a,b}".repeat(100),
        ],
    );
}
