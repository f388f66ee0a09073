use serde_json::json;

use super::{Project, is, tool_use, verdict};

const FILES: &str = r#"
agents:
  main:
    scopes:
      fs.*: {args: {path: {under: [src], except: ["**/.env"]}, "*": any}}
      shell.run: {ask_unless: {command: {shell: [ls *]}}}
      web.search:
    budgets: {calls: 12}
"#;

#[test]
fn built_in_tools_are_mapped_and_any_other_is_denied() {
    let project = Project::new(FILES);
    project.0.write("src/secret/.env", "");
    let (inside, outside) = (project.0.path("src/new.py"), project.0.path("notes.txt"));
    for (tool, key) in [
        ("Read", "file_path"),
        ("Write", "file_path"),
        ("Edit", "file_path"),
        ("NotebookEdit", "notebook_path"),
        ("Glob", "path"),
        ("Grep", "path"),
    ] {
        is(project.call("main", tool, json!({key: inside, "more": 1})), "pass", "");
        is(project.call("main", tool, json!({key: outside})), "deny", "leads outside");
    }
    is(project.call("main", "Grep", json!({"path": "src"})), "deny", "holds a file that matches");
    is(
        project.call("main", "Bash", json!({"command": "ls -l", "description": "List"})),
        "pass",
        "",
    );
    is(project.call("main", "WebSearch", json!({"query": "x"})), "pass", "");
    is(project.call("main", "WebFetch", json!({"url": "https://a.example"})), "deny", "web.fetch");
    is(project.call("main", "TodoWrite", json!({"todos": []})), "pass", "");
    is(
        project.call("main", "PowerShell", json!({"command": "ls"})),
        "deny",
        "does not list this tool",
    );
}

#[test]
fn a_search_is_judged_on_the_folder_really_searched() {
    let project = Project::new(FILES);
    project.0.write("src/a.py", "");
    let glob = |cwd: &str, pattern: &str| {
        let mut event = tool_use("Glob", json!({"pattern": pattern}), "t");
        event["cwd"] = json!(project.0.path(cwd));
        project.send("PreToolUse", "main", event)
    };
    is(glob("src", "**/*.{py,rs}"), "pass", "");
    is(glob("", "**/*.py"), "deny", "leads outside");
    is(glob("", project.0.path("src/**/*.py").to_str().unwrap()), "pass", "");
    for pattern in ["../*", "*/../../*", "{..,a}/*", project.0.path("*").to_str().unwrap()] {
        is(glob("src", pattern), "deny", "leads outside");
    }
}

#[test]
fn a_pattern_may_not_point_into_an_excepted_folder() {
    let project = Project::new(FILES);
    project.0.write("src/a/b/c.py", "");
    let glob = |pattern: &str| {
        let mut event = tool_use("Glob", json!({"pattern": pattern}), "t");
        event["cwd"] = json!(project.0.path("src/a/b"));
        project.send("PreToolUse", "main", event)
    };
    for pattern in ["lib/**/*.py", "../../*.py", "../../{a,lib}/*"] {
        is(glob(pattern), "pass", "");
    }
    for pattern in [".env/*", "../../{a,.env}/**"] {
        is(glob(pattern), "deny", "must not reach an excepted file");
    }
}

#[test]
fn twenty_hooks_at_once_keep_one_ledger_and_an_exact_budget() {
    let project = Project::new(FILES);
    let event = |n: u32| {
        project.event("PreToolUse", "main", tool_use("WebSearch", json!({}), &n.to_string()))
    };
    let hooks: Vec<_> = std::thread::scope(|scope| {
        let (project, event) = (&project, &event);
        let threads: Vec<_> = (0..20)
            .map(|n| scope.spawn(move || verdict(project.start(&event(n).to_string()))))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(hooks.iter().filter(|verdict| *verdict == "pass").count(), 12, "{hooks:?}");
    assert_eq!(["root", "allow", "deny"].map(|event| project.count(event)), [1, 12, 8]);
}

#[test]
fn every_error_blocks() {
    let project = Project::new(FILES);
    let good = project
        .event("PreToolUse", "main", tool_use("WebSearch", json!({"q": 1}), "t"))
        .to_string();
    let changed = [
        ("\"q\":1", "\"q\":1,\"q\":2"),
        ("PreToolUse", "pretooluse"),
        ("tool_input", "input"),
        ("\"s1\"", "\"\""),
        ("{\"q\":1}", "[]"),
    ];
    let garbled = changed.map(|(from, to)| good.replace(from, to));
    for input in garbled.iter().map(String::as_str).chain([
        "",
        "{}",
        "null",
        &good[..40],
        &"[".repeat(9_000),
    ]) {
        is(verdict(project.start(input)), "block", "");
    }
    assert_eq!(project.0.run(&["hook", "claude"]).code, 2);
    assert_eq!(project.0.run(&["hook", "claude-code", "--polcy"]).code, 2);

    is(
        Project::new("agents: {main: {scope: []}}").call("main", "TodoWrite", json!({})),
        "block",
        "`scopes`",
    );
    let unwritable = Project::new(FILES);
    unwritable.0.write(".subgrant", "a file, where a folder should be");
    is(unwritable.call("main", "WebSearch", json!({})), "block", ".subgrant");
}

#[test]
fn the_prompt_points_out_invisible_characters() {
    let project = Project::new(FILES);
    let ask =
        |note: &str| project.call("main", "Bash", json!({"command": "make", "description": note}));
    is(ask("build\u{e0041}"), "ask", r#"invisible characters, first in "build\u{e0041}""#);
    let ordinary = ask("ビルド\r\n\t👩\u{200d}💻");
    assert!(ordinary.starts_with("ask") && !ordinary.contains("invisible"), "{ordinary}");
}

#[test]
fn the_hook_supplies_the_project_and_the_home_folder() {
    let project = Project::new(
        r#"vars: [project, home, team]
agents:
  main:
    scopes:
      fs.read: {args: {path: {under: ["${project}/${team}", "${home}"], except: ["${home}/.ssh"]}}}
"#,
    );
    let read = |flags: &[&str], path: &str| {
        let input = json!({"file_path": project.0.path(path)});
        let event = project.event("PreToolUse", "main", tool_use("Read", input, "t"));
        verdict(project.start_with(flags, &event.to_string()))
    };
    is(read(&[], "red/a"), "block", "variable `team`");
    let red = ["--var", "team=red"];
    is(read(&red, "red/a"), "pass", "");
    is(read(&red, "home/notes"), "pass", "");
    is(read(&red, "blue/a"), "deny", "leads outside");
    is(read(&red, "home/.ssh/id"), "deny", "excepted");
    is(read(&["--var", "team=blue"], "blue/a"), "block", "another `team`");
}

#[test]
fn the_hook_keeps_a_project_within_the_policy_above_it() {
    let policy =
        "tools: {Bash: web.search}\nagents: {main: {scopes: [fs.*, shell.run, web.search]}}";
    let send = |project: &Project, flags: &[&str], tool, input| {
        let event = project.event("PreToolUse", "main", tool_use(tool, input, "t"));
        verdict(project.start_with(flags, &event.to_string()))
    };
    let (project, within) = (Project::new(policy), ["--within", "org/all.yaml"]);
    let bash = |project, flags, line| send(project, flags, "Bash", json!({"command": line}));
    is(bash(&project, &within, "ls"), "block", "all.yaml");
    project.0.write(
        "org/all.yaml",
        r#"version: 1
root: org
vars: [project]
agents:
  org:
    scopes:
      shell.run: {args: {command: {shell: [ls]}}}
      fs.write: {args: {path: {under: ["${project}"]}}}
      web.search:
"#,
    );
    is(bash(&project, &within, "ls"), "pass", "");
    is(bash(&project, &within, "git push"), "deny", "`command`");
    let write = |path| send(&project, &within, "Write", json!({"file_path": project.0.path(path)}));
    is(write("org/notes"), "pass", "");
    is(write("org/all.yaml"), "deny", "is the policy");

    let earlier = Project::new(policy);
    is(bash(&earlier, &[], "git push"), "pass", "");
    is(bash(&earlier, &within, "git push"), "block", "all.yaml");
    earlier.0.write("org/all.yaml", project.0.read("org/all.yaml"));
    is(bash(&earlier, &within, "git push"), "deny", "`command`");
}

#[cfg(unix)]
#[test]
fn a_hook_that_runs_out_of_time_blocks() {
    use std::io::Write;
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process};

    let project = Project::new("agents: {main: {}}");
    let mut command = project.0.command(&["hook", "claude-code"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut hook = command.spawn().unwrap();
    let mut input = hook.stdin.take().unwrap();
    // This is more than a pipe holds, so the hook has begun to read by the time that it is written.
    input.write_all(&vec![b' '; 1 << 20]).unwrap();
    kill_process(Pid::from_child(&hook), Signal::ALARM).unwrap();
    is(super::verdict(hook), "block", "ran out of time");
    assert!(!project.0.path(".subgrant").exists());
}
