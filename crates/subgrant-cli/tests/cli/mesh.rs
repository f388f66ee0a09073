//! Teams whose agents all delegate to each other, and so have very many chains.

use serde_json::{Map, Value, json};

use crate::diff::report;
use crate::sandbox::Sandbox;

fn mesh(size: usize) -> Value {
    let names: Vec<String> = (0..size).map(|n| format!("a{n}")).collect();
    let agent = |name: &String| {
        let scopes = json!({"crm.read": {"args": {"table": {"not_one_of": [name]}}}});
        let others: Vec<_> = names.iter().filter(|other| *other != name).collect();
        (name.clone(), json!({"delegates": others, "scopes": scopes}))
    };
    let agents: Map<String, Value> = names.iter().map(agent).collect();
    json!({"version": 1, "root": "a0", "tools": {"read": "crm.read"}, "agents": agents})
}

#[test]
fn check_shows_each_agent_once() {
    let sandbox = Sandbox::new();
    sandbox.write("p.json", mesh(6).to_string());
    let ran = sandbox.run(&["check", "p.json"]);
    assert_eq!(ran.out.matches("`--json` lists them").count(), 6, "{ran:?}");
    assert!(ran.out.lines().count() < 50 && !ran.out.contains("more chains"), "{ran:?}");
}

#[test]
fn diff_sees_that_a_new_ttl_is_no_wider() {
    let (sandbox, mut policy) = (Sandbox::new(), mesh(9));
    sandbox.write("old.yaml", policy.to_string());
    policy["agents"]["a1"]["ttl"] = json!("1h");
    sandbox.write("new.yaml", policy.to_string());
    let found = report(&sandbox, &["old.yaml", "new.yaml"], 0);
    assert_eq!(found["gains"], json!([]));
    let losses = found["losses"].as_array().unwrap();
    assert!(losses[0]["agent"] == "a1" && losses.iter().all(|it| it["certain"] == true), "{found}");
}
