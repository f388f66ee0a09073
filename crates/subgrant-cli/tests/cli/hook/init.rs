use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const SETTINGS: &str = ".claude/settings.json";
const INIT: &[&str] = &["init", "claude-code"];

#[test]
fn settings_are_merged_once_and_nothing_in_them_is_lost() {
    let sandbox = Sandbox::new();
    let theirs = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}"#;
    let before = format!(
        "\u{feff}{{\"z\": 1.50,\r\n\"hooks\": {{\"Setup\": [], \"PreToolUse\": [{theirs}]}}, \"a\": 12345678901234567890123}}"
    );
    sandbox.write(SETTINGS, before);
    sandbox.write("my policy.yaml", "kept");
    let init = [INIT, &["--policy", "my policy.yaml"]].concat();
    assert_eq!(sandbox.run(&init).code, 0);

    let after = sandbox.read(SETTINGS);
    let places = ["\"z\": 1.50", "\"Setup\": []", theirs, "\"a\": 12345678901234567890123"]
        .map(|kept| after.find(kept).unwrap());
    assert!(places.is_sorted(), "{after}");
    let settings: Value = serde_json::from_str(&after).unwrap();
    let ours = &settings["hooks"]["PreToolUse"][1]["hooks"][0];
    assert_eq!(ours["onFailure"], "block");
    assert!(
        ours["command"].as_str().unwrap().ends_with(" hook claude-code --policy 'my policy.yaml'")
    );
    assert_eq!(&settings["hooks"]["SubagentStop"][0]["hooks"][0], ours);

    assert_eq!(sandbox.run(&init).code, 0);
    assert_eq!((sandbox.read(SETTINGS), sandbox.read("my policy.yaml")), (after, "kept".into()));
}

#[test]
fn a_hook_that_would_fail_open_is_put_right() {
    let sandbox = Sandbox::new();
    let command = "uvx subgrant hook claude-code";
    let hooks =
        json!([{"type": "command", "command": command}, {"type": "command", "command": "lint"}]);
    sandbox.write(
        SETTINGS,
        json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": hooks}]}}).to_string(),
    );
    assert_eq!(sandbox.run(INIT).code, 0);
    let settings: Value = serde_json::from_str(&sandbox.read(SETTINGS)).unwrap();
    let ours = json!({"matcher": "*", "hooks": [{"type": "command", "command": command, "onFailure": "block"}]});
    assert_eq!(
        settings["hooks"]["PreToolUse"],
        json!([{"matcher": "Bash", "hooks": [hooks[1]]}, ours])
    );
}

#[test]
fn a_hook_that_claude_code_would_not_wait_for_is_put_right() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(INIT).code, 0);
    let right = sandbox.read(SETTINGS);
    for setting in ["\"async\": true", "\"if\": \"Bash(git *)\""] {
        sandbox
            .write(SETTINGS, right.replace("\"onFailure\"", &format!("{setting}, \"onFailure\"")));
        assert_eq!(sandbox.run(INIT).code, 0);
        assert_eq!(sandbox.read(SETTINGS), right);
    }
}

#[test]
fn an_earlier_installation_gains_the_hook_on_prompts_with_its_own_command() {
    let sandbox = Sandbox::new();
    let command = "uvx subgrant hook claude-code --policy team.yaml";
    let hooks = json!([{"type": "command", "command": command, "onFailure": "block"}]);
    let before = json!({"hooks": {"PreToolUse": [{"matcher": "*", "hooks": hooks}]}});
    sandbox.write(SETTINGS, before.to_string());
    assert_eq!(sandbox.run(INIT).code, 0);
    let settings: Value = serde_json::from_str(&sandbox.read(SETTINGS)).unwrap();
    assert_eq!(
        settings["hooks"]["UserPromptSubmit"][0]["hooks"],
        json!([{"type": "command", "command": command}])
    );
}

#[test]
fn check_writes_out_each_long_rule_of_the_starter_once() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["init", "claude-code"]).code, 0);
    let shown = sandbox.run(&["check"]).out;
    assert_eq!(shown.matches("git push --mirror").count(), 1, "{shown}");
    assert_eq!(shown.matches("shell.run: as under main\n").count(), 5, "{shown}");
}

#[test]
fn settings_that_cannot_be_merged_are_left_alone() {
    for text in ["{\"a\": 1,}", "[]", "{\"hooks\": []}", "{\"hooks\": {\"PreToolUse\": {}}}"] {
        let sandbox = Sandbox::new();
        sandbox.write(SETTINGS, text);
        let ran = sandbox.run(INIT);
        assert!(ran.code == 1 && ran.err.contains("nothing was changed"), "{ran:?}");
        assert_eq!(sandbox.read(SETTINGS), text);
        assert!(!sandbox.path("subgrant.yaml").exists());
    }
}
