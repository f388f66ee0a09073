use serde_json::json;

use super::{Project, is, tool_use};

const TEAM: &str = "
limits: {max_fanout: 3}
tools: {a: it.a, b: it.b, both: it.both}
agents:
  main: {scopes: [it.*], delegates: [left, right, worker]}
  left: {scopes: [it.a, it.both], delegates: [worker]}
  right: {scopes: [it.b, it.both], delegates: [worker]}
  worker: {scopes: [it.*]}
";

impl Project {
    fn hand_off(&self, sender: &str, agent: &str, call: &str) -> String {
        self.send("PreToolUse", sender, tool_use("Agent", json!({"subagent_type": agent}), call))
    }

    fn notify(&self, name: &str, agent: &str) {
        is(self.send(name, agent, json!({})), "pass", "");
    }

    fn launched(&self, sender: &str, call: &str, id: &str) {
        let mut event = tool_use("Agent", json!({}), call);
        event["tool_response"] = json!({"agentId": id});
        is(self.send("PostToolUse", sender, event), "pass", "");
    }

    /// The tools that pass.
    fn passing(&self, agent: &str) -> String {
        let passes = |tool: &&str| self.call(agent, tool, json!({})) == "pass";
        ["a", "b", "both"].into_iter().filter(passes).collect::<Vec<_>>().join(" ")
    }

    /// `left` and `right` have each asked for a worker, and neither has reported in.
    fn with_two_waiting() -> Project {
        let project = Project::new(TEAM);
        for (side, agent) in [("left", "left:l"), ("right", "right:r")] {
            is(project.hand_off("main", side, side), "pass", "");
            project.notify("SubagentStart", agent);
            is(project.hand_off(agent, "worker", &format!("from-{side}")), "pass", "");
        }
        project
    }
}

#[test]
fn a_sub_agent_narrows_at_any_depth_and_an_unknown_one_is_denied() {
    let project = Project::new(TEAM);
    is(project.hand_off("main", "left", "c1"), "pass", "");
    is(project.hand_off("left:l", "right", "c2"), "deny", "only worker");
    is(project.hand_off("left:l", "worker", "c3"), "pass", "");
    assert_eq!(project.passing("worker:w"), "a both");
    is(project.call("worker:stranger", "both", json!({})), "deny", "no allowed hand-off");
    is(project.call("right:r", "TodoWrite", json!({})), "deny", "no allowed hand-off");

    project.run().revoke(Some("s1:n1"), "test").unwrap();
    is(project.call("worker:w", "a", json!({})), "deny", "revoked");
    assert_eq!(project.passing("main"), "a b both");
}

#[test]
fn an_ambiguous_child_gets_the_meet_until_its_parent_is_known() {
    let project = Project::with_two_waiting();
    assert_eq!([project.passing("worker:x"), project.passing("worker:y")], ["both", "both"]);
    assert_eq!(project.count("flag"), 2);

    // The order in which they reported in suggested the opposite.
    project.launched("right:r", "from-right", "x");
    assert_eq!([project.passing("worker:x"), project.passing("worker:y")], ["b both", "a both"]);
}

#[test]
fn an_ambiguous_child_outlives_its_rival_but_no_revocation() {
    let project = Project::with_two_waiting();
    ["worker:x", "worker:y"].iter().for_each(|agent| project.notify("SubagentStart", agent));
    project.notify("SubagentStop", "worker:x");
    assert_eq!([project.passing("worker:x"), project.passing("worker:y")], ["", "both"]);

    // A later worker can only have come from the later hand-off.
    is(project.hand_off("main", "worker", "later"), "pass", "");
    assert_eq!(project.passing("worker:z"), "a b both");
    project.run().revoke(Some("s1:n1"), "test").unwrap();
    assert_eq!(project.passing("worker:y"), "");
}

#[test]
fn ended_and_refused_hand_offs_free_their_places() {
    let project = Project::new(TEAM);
    let hand_off = |call: &str, prompt: &str| {
        let mut event = tool_use("Agent", json!({"subagent_type": "worker"}), call);
        event["prompt_id"] = json!(prompt);
        project.send("PreToolUse", "main", event)
    };
    ["c1", "c2", "c3", "c3"].iter().for_each(|call| is(hand_off(call, "p1"), "pass", ""));
    is(hand_off("c4", "p1"), "deny", "max_fanout");

    project.launched("main", "c1", "w");
    project.notify("SubagentStop", "worker:w");
    is(project.send("PostToolUseFailure", "main", tool_use("Agent", json!({}), "c2")), "pass", "");
    assert_eq!(project.count("done"), 2);
    is(hand_off("c5", "p2"), "pass", "");
    assert_eq!(project.count("done"), 3);
}

#[test]
fn a_stopped_sub_agent_can_be_resumed_unless_it_was_revoked() {
    let project = Project::new(TEAM);
    is(project.hand_off("main", "left", "c1"), "pass", "");
    project.notify("SubagentStart", "left:l");
    project.notify("SubagentStop", "left:l");
    assert_eq!(project.passing("left:l"), "");
    project.notify("SubagentStart", "left:l");
    assert_eq!(project.passing("left:l"), "a both");

    project.run().revoke(Some("s1:n2"), "test").unwrap();
    project.notify("SubagentStop", "left:l");
    project.notify("SubagentStart", "left:l");
    assert_eq!(project.passing("left:l"), "");
}
