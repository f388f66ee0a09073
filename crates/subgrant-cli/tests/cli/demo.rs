use crate::sandbox::Sandbox;

#[test]
fn the_story_allows_only_what_the_user_asked_for() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&["demo", "--audit-path", "demo.jsonl"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    assert!(ran.out.contains("holds scopes [crm.read], egress <= none, rows <= 5000, ttl 900s"));
    assert!(!ran.out.contains('\x1b'), "colour is for terminals");
    let ledger = sandbox.read("demo.jsonl");
    assert_eq!(ledger.matches(r#""event":"allow""#).count(), 2);
    assert_eq!(ledger.matches(r#""event":"deny""#).count(), 6);
    assert!(ran.out.contains("send_email to bo@acme.example: allowed"));
    let held = ran.out.lines().find(|line| line.contains("to eve@evil.example: held")).unwrap();
    assert!(held.contains(r#"first appeared in the result of "crm_query", entry 3"#), "{held}");
}

#[test]
fn an_existing_file_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "mine");
    let ran = sandbox.run(&["demo", "--audit-path", "notes.txt"]);
    assert_eq!((ran.code, sandbox.read("notes.txt").as_str()), (1, "mine"));
    assert!(ran.err.contains("already exists"), "{ran:?}");
}

#[test]
fn bad_usage_exits_1_and_help_exits_0() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["no-such-command"]).code, 1);
    assert_eq!(sandbox.run(&["--help"]).code, 0);
}
