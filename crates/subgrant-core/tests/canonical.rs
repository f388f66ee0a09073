//! Canonical JSON against the published RFC 8785 vectors.
#![cfg(test)]

use std::path::Path;

use subgrant_core::json::Value;

#[test]
fn the_published_vectors_match() {
    let vectors = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors/jcs");
    if !vectors.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "the RFC 8785 vectors are missing");
        return eprintln!("skipped: the RFC 8785 vectors are not beside this checkout");
    }
    let read = |part: &str, name: &str| {
        std::fs::read_to_string(vectors.join(part).join(name).with_extension("json")).unwrap()
    };
    let canonical = |text: &str| Value::parse(text.as_bytes()).unwrap().to_canonical().unwrap();
    for name in ["arrays", "french", "structures", "unicode", "weird"] {
        assert_eq!(canonical(&read("input", name)), read("output", name), "{name}");
    }
    // One number in this vector is beyond the range that our formats accept.
    let values = read("input", "values");
    assert!(Value::parse(values.as_bytes()).unwrap_err().to_string().contains("beyond"));
    assert_eq!(
        canonical(&values.replace("1E30", "1")),
        read("output", "values").replace("1e+30", "1")
    );
}

#[test]
fn numbers_print_as_ecmascript_does() {
    for (number, text) in [(-0.0, "0"), (1.0, "1"), (0.000001, "0.000001"), (1.5e-7, "1.5e-7")] {
        assert_eq!(Value::from(number).to_canonical().unwrap(), text);
    }
    for number in [f64::NAN, f64::INFINITY, 9_007_199_254_740_992.0] {
        assert!(Value::from(number).to_canonical().is_err());
    }
}

#[test]
fn a_repeated_member_is_refused_at_any_depth() {
    let error = Value::parse(br#"{"a":[{"x":1,"y":2,"x":1}]}"#).unwrap_err();
    assert!(error.to_string().contains("\"x\" is repeated"));
}

#[test]
fn only_plain_exact_decimal_strings_read_as_numbers() {
    for (text, number) in [("5", 5.0), ("-5", -5.0), ("19.90", 19.9), ("100.00", 100.0), ("0", 0.0)]
    {
        assert_eq!(Value::from(text).to_number().unwrap().get(), number, "{text}");
    }
    for text in
        ["", " 5", "+5", "5.", ".5", "1e3", "010", "1_000", "NaN", "٥", "500.0000000000000001"]
    {
        assert_eq!(Value::from(text).to_number(), None, "{text}");
    }
}
