//! `vars` and `${name}`.

use serde_json::{Value, json};
use subgrant::evidence::Verifier;
use subgrant::{Gate, Guard, Policy, Run, Store, ToolCall};

const POLICY: &str = r#"version: 1
root: lead
vars: [principal, tenant, regions, limit]
tools:
  read: fs.read
  lookup: crm.read
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
agents:
  lead:
    scopes:
      crm.read: {args: {user: {one_of: ["${principal}"]}, region: {one_of: [hq, "${regions}"]}}}
      pay.refund: {args: {amount: {max: "${limit}"}}}
    hands_down:
      fs.read: {args: {path: {under: ["tenants/${tenant}"]}}}
    budgets: {spend: "${limit}"}
    delegates: [reader]
  reader: {scopes: [fs.read]}
"#;

fn values() -> Value {
    json!({"tenant": "t1", "regions": ["eu", "us"], "limit": 100})
}

fn project() -> (tempfile::TempDir, Gate) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("subgrant.yaml");
    std::fs::write(&file, POLICY).unwrap();
    let gate = Gate::builder().policy_file(file).store(Store::folder(folder.path().join("store")));
    (folder, gate.build().unwrap())
}

fn passes(guard: &Guard, tool: &str, args: Value) -> bool {
    guard.admit(ToolCall::new(tool, args)).is_allowed()
}

fn with_rule(rule: &Value) -> Result<Policy, subgrant::PolicyError> {
    Policy::from_value(json!({
        "version": 1, "root": "a", "vars": ["v", "home"], "tools": {"t": "s.t"},
        "agents": {"a": {"scopes": {"s.t": {"args": {"x": rule}}}}},
    }))
}

fn started(rule: &Value, value: &Value) -> Result<Run, subgrant::Error> {
    let gate = Gate::builder().policy(with_rule(rule).unwrap()).store(Store::memory()).build()?;
    gate.run_with_vars(None, None, json!({"v": value, "home": value}))
}

#[test]
fn each_run_is_bound_by_its_own_values() {
    let (folder, gate) = project();
    let run = gate.run_with_vars(None, Some("ana"), values()).unwrap();
    let other = json!({"tenant": "t2", "regions": [], "limit": "5"});
    let other = gate.run_with_vars(None, Some("bo"), other).unwrap();

    let lookup = |run: &Run, user, region| {
        passes(run.root(), "lookup", json!({"user": user, "region": region}))
    };
    assert!(lookup(&run, "ana", "us") && lookup(&run, "ana", "hq") && lookup(&other, "bo", "hq"));
    assert!(!lookup(&run, "bo", "us") && !lookup(&run, "ana", "cn") && !lookup(&other, "bo", "us"));

    let refund = |run: &Run, amount| passes(run.root(), "refund", json!({"amount": amount}));
    assert!(!refund(&run, 101) && refund(&run, 60) && !refund(&run, 60) && !refund(&other, 6));

    let reader = run.root().handoff("reader", "", None).unwrap();
    let read = |path: &str| passes(&reader, "read", json!({"path": folder.path().join(path)}));
    assert!(read("tenants/t1/a") && !read("tenants/t2/a") && !read("tenants/t10/a"));

    let ledger = std::fs::read(run.path().unwrap()).unwrap();
    assert!(Verifier::new().verify(ledger.as_slice()).unwrap().ok);
}

#[test]
fn a_missing_value_starts_no_run() {
    let (folder, gate) = project();
    let error = |principal, vars| gate.run_with_vars(Some("r"), principal, vars).unwrap_err();
    assert!(error(None, values()).to_string().contains("variable `principal`"));
    let misspelt = json!({"tennant": "t1", "regions": [], "limit": 1});
    assert!(
        error(Some("ana"), misspelt).to_string().contains(r#"`tenant`: it was given "tennant""#)
    );
    let null = json!({"tenant": null, "regions": [], "limit": 1});
    assert!(error(Some("ana"), null).to_string().contains("no value"));
    assert!(error(Some("ana"), json!({"principal": "bo"})).to_string().contains("two values"));
    assert!(!folder.path().join("store/runs/r.jsonl").exists());
}

#[test]
fn a_resumed_run_keeps_its_values() {
    let (_folder, gate) = project();
    gate.run_with_vars(Some("r"), Some("ana"), values()).unwrap();
    assert!(!gate.run_with_vars(Some("r"), Some("ana"), values()).unwrap().policy_changed());

    let resumed = gate.run(Some("r"), None).unwrap();
    assert!(!resumed.policy_changed());
    assert!(passes(resumed.root(), "lookup", json!({"user": "ana", "region": "eu"})));

    let whole = json!({"tenant": "t2", "regions": ["eu", "us"], "limit": 100});
    for other in [whole, json!({"tenant": "t2"}), json!({"tenant": ".."})] {
        let error = gate.run_with_vars(Some("r"), Some("ana"), other).unwrap_err().to_string();
        assert!(error.contains("another value of the variable `tenant`"), "{error}");
    }
}

#[test]
fn honest_values_fill_every_kind_of_rule() {
    let tables = |name| json!({"sql": {"allow": ["select"], "tables": [name]}});
    for (rule, value, good, bad) in [
        (json!({"one_of": "${v}"}), json!([7, 8]), json!(8), json!(9)),
        (json!({"one_of": "$${v}-${v}"}), json!("*"), json!("${v}-*"), json!("*-*")),
        (json!({"not_one_of": ["${v}"]}), json!("a"), json!("b"), json!("a")),
        (json!({"prefix": "k/${v}/"}), json!(["a", "b"]), json!("k/b/1"), json!("k/c/1")),
        (json!({"matches": "${v}-\\d+"}), json!("a.b"), json!("a.b-1"), json!("axb-1")),
        (json!({"any_of": [{"max_length": "${v}"}]}), json!(2), json!("ab"), json!("abc")),
        (json!({"under": "/srv/${v}"}), json!("o'é @x"), json!("/srv/o'é @x/a"), json!("/srv/o")),
        (json!({"under": "${home}/a"}), json!("/srv/x/"), json!("/srv/x/a/b"), json!("/srv/x/b")),
        (
            json!({"except": "${home}/.ssh"}),
            json!("/[a], b"),
            json!("/a/.ssh"),
            json!("/[a], b/.ssh/k"),
        ),
        (json!({"except": "${home}/.ssh"}), json!("/"), json!("/srv"), json!("/.ssh/k")),
        (
            json!({"host": "${v}.a.example"}),
            json!("t1"),
            json!("http://t1.a.example"),
            json!("http://a.example"),
        ),
        (
            json!({"host": ["${v}"]}),
            json!(["a.example:81"]),
            json!("http://a.example:81"),
            json!("http://a.example"),
        ),
        (
            json!({"email_domain": "*.${v}"}),
            json!("a.example"),
            json!("x@b.a.example"),
            json!("x@b.example"),
        ),
        (
            json!({"shell": "git switch ${v}"}),
            json!("fix-1"),
            json!("git switch fix-1"),
            json!("git switch a"),
        ),
        (json!({"shell": ["${v}"]}), json!(["ls -l", "pwd"]), json!("ls -l"), json!("ls")),
        (
            json!({"shell": "make -C ${home} all"}),
            json!("/a b"),
            json!("make -C '/a b' all"),
            json!("make -C /a b all"),
        ),
        (json!({"shell": "*", "except": "rm ${v}"}), json!("a"), json!("rm b"), json!("rm a")),
        (
            json!({"links": {"host": "${v}"}}),
            json!("a.example"),
            json!("see https://a.example"),
            json!("see https://b.example"),
        ),
        (tables("${v}.*"), json!("t1"), json!("select 1 from t1.a"), json!("select 1 from t2.a")),
        (tables("${v}"), json!([]), json!("select 1"), json!("select 1 from a")),
    ] {
        let run = started(&rule, &value).unwrap_or_else(|error| panic!("{rule}: {error}"));
        assert!(passes(run.root(), "t", json!({"x": good})), "{rule} refuses {good}");
        assert!(!passes(run.root(), "t", json!({"x": bad})), "{rule} passes {bad}");
    }
}

#[test]
fn a_value_that_would_be_syntax_is_refused_by_name() {
    let tables = json!({"sql": {"allow": ["select"], "tables": ["${v}.orders"]}});
    for (rule, values) in [
        (
            json!({"under": "a/${v}"}),
            json!(["..", ".", "a/b", "a\\b", "", " ", "*", "t1.", null, {}]),
        ),
        (json!({"under": "${v}/a"}), json!(["/etc", "~", "$HOME"])),
        (json!({"under": "${home}"}), json!(["a", "/a/..", "/*"])),
        (json!({"under": "a/${home}"}), json!(["/etc"])),
        (json!({"except": ["${v}"]}), json!(["!x", "{a,b}", "[a]", "?"])),
        (json!({"prefix": "https://${v}.a.example/"}), json!(["b.example/", "b.example#", "%2e"])),
        (json!({"host": "${v}"}), json!(["*", "*.a.example", "0.0.0.0/0"])),
        (json!({"host": "${v}.a.example"}), json!(["*", "b.t2"])),
        (json!({"shell": ["${v}"]}), json!(["*", "@read-only", "ls *", "a;b", "A=1 ls"])),
        (json!({"shell": "cat a/${v}"}), json!(["a b", "..", "-n", "'", "*"])),
        (tables, json!(["*", "a*", "a.b"])),
        (json!({"max": "${v}"}), json!(["many", [1], true])),
        (json!({"matches": "${v}"}), json!([["a"], "a\nb"])),
    ] {
        for value in values.as_array().unwrap() {
            let error =
                started(&rule, value).map(drop).expect_err(&format!("{rule} takes {value}"));
            assert!(error.to_string().contains("variable `"), "{rule}, {value}: {error}");
        }
    }
}

#[test]
fn a_variable_that_cannot_bind_refuses_the_policy() {
    for (from, to, words) in [
        ("${tenant}", "${tenat}", r#"14:39: unknown variable "tenat": did you mean `tenant`?"#),
        ("${tenant}", "${tenant", "write `$${` for the text"),
        (r#""${principal}""#, "${principal}", "needs quotes"),
        ("[fs.read]", r#"["fs.${tenant}"]"#, "cannot stand here"),
        ("{user:", r#"{"${tenant}":"#, "a key cannot hold"),
        (r#"max: "${limit}""#, r#"max: "${limit}0""#, "stand alone"),
        ("[principal,", "[principal, principal,", "repeated"),
        ("[principal,", "[principal, 1a,", "a variable's name"),
    ] {
        let error = Policy::parse(&POLICY.replacen(from, to, 1)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    for rule in [
        json!({"matches": "[${v}]"}),
        json!({"matches": "\\${v}"}),
        json!({"except": "a[${v}]"}),
        json!({"under": "${home}x"}),
        json!({"shell": "*", "reads": "${v}"}),
        json!({"sql": {"allow": "${v}"}}),
        json!({"from": "${v}"}),
    ] {
        assert!(with_rule(&rule).is_err(), "{rule}");
    }
}

#[test]
fn a_policy_without_vars_takes_the_text_as_it_is() {
    let policy = Policy::from_value(json!({
        "version": 1, "root": "a", "tools": {"t": "s.t"},
        "agents": {"a": {"scopes": {"s.t": {"args": {"x": {"one_of": ["${v}"]}}}}}},
    }))
    .unwrap();
    assert!(policy.doubts()[0].1.message.contains("add `vars: [v]`"));
    let gate = Gate::builder().policy(policy).store(Store::memory()).build().unwrap();
    let run = gate.run_with_vars(None, None, json!({"v": "a"})).unwrap();
    assert!(passes(run.root(), "t", json!({"x": "${v}"})));
    assert!(!passes(run.root(), "t", json!({"x": "a"})));
}
