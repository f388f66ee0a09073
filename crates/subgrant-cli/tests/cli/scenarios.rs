use serde_json::{Value, json};

use crate::check::DESK;
use crate::sandbox::Sandbox;

#[test]
fn the_shared_scenarios_pass() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/scenarios");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "json")).collect();
    let output = Sandbox::new().command(&["scenarios"]).args(files).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.matches("[PASS]").count() > 50, "{text}");
}

#[test]
fn a_wrong_expectation_fails_and_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("subgrant.yaml", DESK);
    sandbox.write(
        "s.yaml",
        "steps:\n- {call: crm_export, expect: allow}\n- {call: crm_export, expect: deny, because: revoked}\n\
         - {handoff: finance}\n- {agent: finance, call: refund, args: {amount: 600}, expect: deny}",
    );
    let ran = sandbox.run(&["scenarios", "s.yaml"]);
    assert_eq!(ran.code, 1);
    assert!(
        ran.out.contains(
            "[FAIL] #1 triage :: crm_export  expect=allow  actual=deny/scope_not_granted"
        )
    );
    assert!(
        ran.out.contains("expected the reason revoked")
            && ran.out.contains("expected deny but got ask")
    );
    assert!(ran.out.contains("1/4 assertions passed"), "{ran:?}");
    assert!(!sandbox.path(".subgrant").exists());
}

#[test]
fn a_slip_in_a_step_is_an_error_and_never_a_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("subgrant.yaml", DESK);
    for (step, error) in [
        ("{call: crm_export, expect: deny, becuase: revoked}", "did you mean `because`?"),
        ("{call: crm_export}", "`expect` is missing"),
        (
            "{agent: support, call: read_doc, expect: deny}",
            "s.yaml:1:9: no hand-off before this step",
        ),
        ("{approve: triage}", "has no held call"),
    ] {
        sandbox.write("s.yaml", format!("steps: [{step}]"));
        let ran = sandbox.run(&["scenarios", "s.yaml"]);
        assert!(ran.code == 1 && ran.err.contains(error), "{ran:?}");
    }
}

#[test]
fn attenu_guards_files_run_with_its_exit_codes() {
    let sandbox = Sandbox::new();
    let ceilings =
        json!([{"key": "max_rows", "max": 10, "note": "ignored"}, {"key": "max_calls", "max": 1}]);
    let check = |rows, expect| json!({"node": "s", "check": {"scope": "crm.read", "context": {"rows": rows}}, "expect": expect});
    let mut file = json!({
        "description": "ignored",
        "root": {"agent": "o", "authority": {"scopes": ["crm.*"], "ceilings": ceilings}},
        "delegations": [{"as": "s", "attenuate": {"scopes": ["crm.read"]}}],
        "assertions": [check(11, "deny"), check(10, "allow"), check(1, "deny")],
    });
    let run = |file: &Value| {
        sandbox.write("s.json", file.to_string());
        sandbox.run(&["scenarios", "s.json", "--coverage"])
    };
    let ran = run(&file);
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(ran.out.starts_with(
        "scenario: s.json\n  [PASS] #1 s :: crm.read  expect=deny  actual=deny/ceiling_exceeded\n"
    ));
    assert!(ran.out.contains("3/3 assertions passed") && ran.out.contains("[x] ceiling_exceeded"));

    file["assertions"][0]["because"] = json!("revoked");
    assert_eq!(run(&file).code, 1);
    file["assertions"] = json!([]);
    assert_eq!(run(&file).code, 0);
    file["root"]["max_depth"] = json!(0);
    assert_eq!(run(&file).code, 1);
    assert_eq!(sandbox.run(&["scenarios", "absent.json"]).code, 1);
    assert_eq!(sandbox.run(&["scenarios", "--coverage"]).code, 2);
}
