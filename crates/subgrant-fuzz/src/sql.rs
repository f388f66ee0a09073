use serde_json::json;
use subgrant_core::json::Value;
use subgrant_core::rule::{ArgRule, PathFacts, SqlDialect};

/// In each dialect, what passes as a read of one table passes a wider rule too, and leaves no quote
/// or comment open that could hide what is written after it.
pub fn sql(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for dialect in SqlDialect::WORDS.iter().map(Some).chain([None]) {
        let passes = |mut sql: serde_json::Value, text: &str| {
            if let (Some(dialect), Some(members)) = (dialect, sql.as_object_mut()) {
                members.insert("dialect".into(), json!(dialect));
            }
            let rule = ArgRule::from_value(&json!({"sql": sql}).into()).unwrap();
            rule.check(Some(&Value::from(text)), &PathFacts::default()).is_ok()
        };
        let narrow = || json!({"allow": ["select"], "tables": ["orders"]});
        let wide = json!({"allow": ["select", "insert", "update", "delete"], "functions": ["*"]});
        let is_read = passes(narrow(), &text);
        assert!(passes(wide, &text) || !is_read);
        for ending in ["\n; DELETE FROM orders", "\n; SELECT * FROM secrets"] {
            assert!(!passes(narrow(), &format!("{text}{ending}")));
        }
    }
}
