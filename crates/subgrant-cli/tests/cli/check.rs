use serde_json::{Value, json};

use crate::sandbox::Sandbox;

pub(crate) const DESK: &str = include_str!("../../../../tests/scenarios/desk/subgrant.yaml");

fn report(policy: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("subgrant.yaml", policy);
    let ran = sandbox.run(&["check", "--json"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    serde_json::from_str(&ran.out).unwrap()
}

#[test]
fn a_clean_policy_shows_what_each_agent_holds() {
    let report = report(DESK);
    assert_eq!(report["warnings"], json!([]));
    let finance = &report["agents"][1];
    assert_eq!(finance["chain"], json!(["triage", "finance"]));
    assert_eq!(finance["authority"]["scopes"], json!(["pay.refund"]));
    assert_eq!(finance["authority"]["ttl"], 86_400);
}

#[test]
fn each_doubtful_line_gets_its_warning() {
    let handed = |rules: &str| format!("hands_down: [fs.read, mail.send, pay.refund: {rules}]");
    let plain = "hands_down: [fs.read, mail.send, pay.refund]";
    for (from, to, code, line, words) in [
        ("ttl: 90m", "ttl: 2d", "trimmed", 21, "`triage` has 86400s"),
        ("ttl: 90m", "ceilings: {rows: 100001}", "trimmed", 21, "rows <= 100000"),
        ("ttl: 90m", "budgets: {spend: 5001}", "trimmed", 21, "total spend <= 5000"),
        ("ttl: 90m", "hands_down: [crm.*]", "trimmed", 21, "holds only crm.read"),
        ("[fs.read, mail.send,", "[fs.read,", "trimmed", 25, "does not hold it"),
        (plain, &handed("{args: {amount: {max: 9}}}"), "trimmed", 34, "demands {max: 9}"),
        (
            plain,
            &handed("{args: {amount: {min: 2001}}}"),
            "never_passes",
            34,
            "demands {min: 2001}",
        ),
        (plain, &handed("{args: {sum: any}}"), "never_passes", 34, "allows no argument `amount`"),
        ("**/.env*", "**", "never_passes", 24, "can never pass"),
        ("**/.env*", "./kb", "never_passes", 24, "can never pass"),
        ("min: 0,", "one_of: [2001],", "never_passes", 34, "can never pass"),
        ("min: 0, max: 2000", "prefix: abc, max_length: 2", "never_passes", 34, "can never pass"),
        ("min: 0,", "min: 2001,", "never_passes", 34, "can never pass"),
        ("args: {path: {under", "args: {file_path: {under", "never_passes", 24, "as `path`"),
        ("[support, finance]", "[support]", "unreachable_agent", 31, "nobody reaches `finance`"),
        ("[crm.read]", "[crm.raed]", "unused_scope", 14, "did you mean `crm.read`?"),
        (", context: {egress: any}", "", "unreported_ceiling", 18, "`egress`"),
        ("[./kb]", "[.]", "reaches_store", 23, "holds the store"),
        ("[crm.read]", "[fs.read]", "reaches_store", 14, "no `under`"),
        (
            "path: {under: [./kb], except: [\"**/.env*\"]}",
            "path: {shell: [cat *]}",
            "reaches_store",
            23,
            "`cat *`",
        ),
    ] {
        assert!(DESK.contains(from), "{from}");
        let report = report(&DESK.replace(from, to));
        let [warning] = &report["warnings"].as_array().unwrap()[..] else {
            panic!("{to}: {}", report["warnings"])
        };
        assert_eq!((&warning["code"], &warning["line"]), (&json!(code), &json!(line)), "{warning}");
        assert!(warning["message"].as_str().unwrap().contains(words), "{warning}");
    }
}

#[test]
fn exit_codes_tell_unreadable_from_refused() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["check"]).code, 1);
    sandbox.write("doubtful.yml", DESK.replace("90m", "2d"));
    assert_eq!(sandbox.run(&["check", "doubtful.yml"]).code, 0);
    assert_eq!(sandbox.run(&["check", "--strict", "--policy", "doubtful.yml"]).code, 2);

    sandbox.write("bad.yaml", DESK.replace("ttl: 90m", "tll: 90m # \u{202e}"));
    let ran = sandbox.run(&["check", "bad.yaml"]);
    assert_eq!((ran.code, ran.out.as_str()), (2, ""));
    assert!(ran.err.starts_with(
        "bad.yaml:21:5: unknown key \"tll\": did you mean `ttl`?\n   21 |     tll: 90m"
    ));
    assert!(!ran.err.contains('\u{202e}'));
    let report: Value =
        serde_json::from_str(&sandbox.run(&["check", "bad.yaml", "--json"]).out).unwrap();
    assert_eq!((&report["ok"], &report["errors"][0]["column"]), (&json!(false), &json!(5)));
}

#[test]
fn the_published_schema_is_current_and_describes_every_key() {
    let printed = Sandbox::new().run(&["schema"]).out;
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let published = include_str!("../../../../schema/policy.schema.json");
    assert!(
        parsed(&printed) == parsed(published),
        "run `subgrant schema > schema/policy.schema.json`"
    );
    assert!(!printed.lines().any(|line| line.contains("\": true") && !line.contains("\"const\"")));
}
