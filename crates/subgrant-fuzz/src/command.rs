//! The command is no library, so its parsers are compiled in from their files.
#![allow(dead_code, reason = "only the parsers of those files are used")]

#[path = "../../subgrant-cli/src/commands/hook/event.rs"]
mod event;
#[path = "../../subgrant-cli/src/commands/mcp/json.rs"]
mod json;
#[path = "../../subgrant-cli/src/commands/mcp/message.rs"]
mod message;

use message::Message;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An event that is accepted names its conversation, and never an empty sub-agent.
pub fn hook(input: &[u8]) {
    if let Ok(event) = event::Event::read(input) {
        assert!(!event.session_id.is_empty() && event.agent_id.as_deref() != Some(""));
    }
}

/// The server is sent one line that means what was judged, and the client only ever JSON.
pub fn mcp(input: &[u8]) {
    let is_json = |text: String| serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    let judged = match Message::read(input.into()) {
        Ok(message) => message,
        Err(fault) => return assert!(is_json(fault.text())),
    };
    assert!(is_json(judged.refusal("no")));

    let sent = json::line(json::edited(&judged.text, &["params", "_meta", "ours"], None));
    assert_eq!(sent.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count(), 1);
    let Ok(read) = Message::read(sent) else { panic!("what is passed on is not a message") };
    assert_eq!((&read.id, &read.method), (&judged.id, &judged.method));
    for name in ["name", "arguments", "uri"] {
        let [ours, theirs] = [&judged, &read].map(|it| format!("{:?}", it.params.get(name)));
        assert_eq!(ours, theirs);
    }
}
