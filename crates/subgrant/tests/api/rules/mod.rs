//! Argument rules. Each table holds ordinary calls that must pass beside those that must not.

mod commands;
mod effort;
mod email;
mod fields;
mod hosts;
#[cfg(unix)]
mod line_files;
mod pairs;
#[cfg(unix)]
mod paths;
mod platforms;
mod reading;
#[cfg(unix)]
mod real_programs;
#[cfg(unix)]
mod real_shells;
mod remote;
mod scalars;
mod shell;
#[cfg(unix)]
mod teams;
#[cfg(unix)]
mod values;

use std::fmt::Debug;

use serde_json::{Value as Json, json};
use subgrant::{Authority, Call, Decision, Error, ReasonCode, Value};

fn authority(rule: &Json) -> Result<Authority, Error> {
    Authority::builder().scope_with("tool.use", json!({"args": {"x": rule}})).build()
}

fn judge(rule: &Json, value: impl Into<Value>) -> Decision {
    authority(rule).unwrap().permits(Call::new("tool.use").arg("x", value))
}

#[track_caller]
fn sorts<T: Clone + Debug + Into<Value>>(rule: &Json, passing: &[T], failing: &[T]) {
    sorts_by(|value| judge(rule, value.clone()), passing, failing);
}

#[track_caller]
fn sorts_by<T: Debug>(decide: impl Fn(&T) -> Decision, passing: &[T], failing: &[T]) {
    let mut wrong = Vec::new();
    for value in passing {
        wrong.extend(decide(value).reasons().iter().map(|why| format!("{value:?} failed: {why}")));
    }
    for value in failing {
        if decide(value).code() != Some(&ReasonCode::ArgumentNotAllowed) {
            wrong.push(format!("{value:?} was not refused"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[track_caller]
fn refuses_to_load(rule: &Json, cause: &str) {
    let error = authority(rule).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

fn narrows(rule: &Json, other: &Json) -> bool {
    authority(rule).unwrap().is_narrower_than(&authority(other).unwrap())
}

fn why(decision: &Decision) -> String {
    decision.reasons()[0].message.clone()
}
