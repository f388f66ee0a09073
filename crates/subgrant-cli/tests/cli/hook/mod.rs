//! The Claude Code hook, fed the events that the real program writes.

mod calls;
mod init;
mod origin;

use std::io::Write;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use subgrant::{Run, Store};

use crate::sandbox::Sandbox;

const LEDGER: &str = ".subgrant/runs/s1.jsonl";

/// A project in which one conversation, `s1`, is under way.
struct Project(Sandbox);

impl Project {
    fn new(policy: &str) -> Project {
        let sandbox = Sandbox::new();
        sandbox.write("subgrant.yaml", format!("version: 1\nroot: main\n{policy}"));
        Project(sandbox)
    }

    /// An event of `agent`, which is `main` or `type:id`.
    fn event(&self, name: &str, agent: &str, more: Value) -> Value {
        let mut event =
            json!({"hook_event_name": name, "session_id": "s1", "cwd": self.0.path("")});
        if let Some((kind, id)) = agent.split_once(':') {
            (event["agent_type"], event["agent_id"]) = (json!(kind), json!(id));
        }
        event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        event
    }

    fn start(&self, input: &str) -> Child {
        self.start_with(&[], input)
    }

    fn start_with(&self, flags: &[&str], input: &str) -> Child {
        let mut command = self.0.command(&[&["hook", "claude-code"], flags].concat());
        command.env("HOME", self.0.path("home"));
        command.env_remove("CLAUDE_PROJECT_DIR").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child
    }

    fn send(&self, name: &str, agent: &str, more: Value) -> String {
        verdict(self.start(&self.event(name, agent, more).to_string()))
    }

    fn call(&self, agent: &str, tool: &str, input: Value) -> String {
        self.send("PreToolUse", agent, tool_use(tool, input, "t"))
    }

    /// The entries, once a full fold has decided each again.
    fn entries(&self) -> Vec<Value> {
        self.run();
        self.0.read(LEDGER).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn count(&self, event: &str) -> usize {
        self.entries().iter().filter(|entry| entry["event"] == event).count()
    }

    fn run(&self) -> Run {
        Run::open(&Store::folder(self.0.path(".subgrant")), "s1").unwrap()
    }
}

fn tool_use(tool: &str, input: Value, id: &str) -> Value {
    json!({"tool_name": tool, "tool_input": input, "tool_use_id": id})
}

/// `pass`, or else `deny`, `ask` or `block` and the reason.
fn verdict(hook: Child) -> String {
    let output = hook.wait_with_output().unwrap();
    match (output.status.code(), output.stdout.as_slice()) {
        (Some(0), []) => "pass".into(),
        (Some(2), []) => format!("block {}", String::from_utf8(output.stderr).unwrap()),
        (Some(0), printed) => {
            let answer = &serde_json::from_slice::<Value>(printed).unwrap()["hookSpecificOutput"];
            assert_eq!(answer["hookEventName"], "PreToolUse");
            let text = |key: &str| answer[key].as_str().unwrap();
            format!("{} {}", text("permissionDecision"), text("permissionDecisionReason"))
        }
        _ => panic!("{output:?}"),
    }
}

#[track_caller]
fn is(verdict: String, kind: &str, words: &str) {
    assert!(verdict.starts_with(kind) && verdict.contains(words), "{verdict}");
}
