use subgrant::Value;
use subgrant::evidence::Verifier;
use subgrant_core::entry::hash_of;
use subgrant_core::state::Replay;

/// The canonical form reads back as the same value, here and in serde_json.
pub fn json(input: &[u8]) {
    let Ok(value) = Value::parse(input) else { return };
    let Ok(canonical) = value.to_canonical() else { return };
    let again = Value::parse(canonical.as_bytes()).unwrap();
    assert_eq!(again, value);
    assert_eq!(again.to_canonical().unwrap(), canonical);
    let theirs: serde_json::Value = serde_json::from_str(&canonical).unwrap();
    if !canonical.contains("$serde_json::private") {
        assert_eq!(Value::from(theirs), value);
    }
}

/// Of a ledger whose hashes are right, `verify` accepts only what a live store would fold.
pub fn ledger(input: &[u8]) {
    let (mut head, mut lines) = ("0".repeat(64), Vec::new());
    for line in input.split(|byte| *byte == b'\n') {
        // So that a bundle can be a seed.
        let line = line.strip_suffix(b",").unwrap_or(line);
        let Ok(Value::Object(mut entry)) = Value::parse(line) else { continue };
        entry.insert("seq", lines.len() as u64);
        entry.insert("prev_hash", head.as_str());
        let Some(hash) = hash_of(&head, &entry) else { continue };
        head = hash.to_string();
        entry.insert("hash", head.as_str());
        lines.push(Value::from(entry).to_string());
    }
    let (mut replay, mut state) = (Replay::default(), None);
    let folds = lines.iter().all(|line| replay.step(&mut state, line.as_bytes()).is_ok());
    let verifies = Verifier::new().verify(lines.join("\n").as_bytes()).is_ok_and(|it| it.ok);
    assert!(folds || !verifies || state.is_none());
}

/// Any file gets a verdict or an error.
pub fn bundle(input: &[u8]) {
    if let Ok(verdict) = Verifier::new().verify(input) {
        assert_eq!(verdict.ok, verdict.failures.is_empty());
    }
}
