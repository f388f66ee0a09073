//! A ledger read for the calls that it recorded, as `learn` and `diff` need them.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use subgrant::{Mode, Object, Value};
use subgrant_core::Text;
use subgrant_core::call::{CUT_MARK, Call, Trace};
use subgrant_core::entry::{Entry, MAX_LINE_BYTES};
use subgrant_core::state::{Replay, State};

use crate::failure::{Failure, Result};
use crate::options::Shared;

/// Verifies each entry, and hands it to `visit` with the state that it leaves.
pub(crate) fn read(
    ledger: &Path,
    shared: &Shared,
    mut visit: impl FnMut(&State, &Entry) -> Result,
) -> Result {
    let in_store = if ledger.is_file() {
        None
    } else {
        shared.store()?.ledger_path(&ledger.to_string_lossy())
    };
    let path = in_store.filter(|path| path.exists()).unwrap_or(ledger.into());
    let name = path.display().to_string();
    let file =
        std::fs::File::open(path).map_err(|error| Failure::usage(format!("{name}: {error}")))?;
    let mut reader = BufReader::new(file);
    let (mut replay, mut state, mut line) = (Replay::default(), None::<State>, Vec::new());
    loop {
        line.clear();
        let read = reader.by_ref().take(MAX_LINE_BYTES as u64 + 2).read_until(b'\n', &mut line);
        if read.map_err(|error| Failure::usage(format!("{name}: {error}")))? == 0 {
            break;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let is_torn = || {
            !line.ends_with(b"\n") && line.len() <= MAX_LINE_BYTES && Value::parse(text).is_err()
        };
        match (replay.step(&mut state, text), &state) {
            (Ok(entry), Some(state)) => visit(state, &entry)?,
            // The run is live, or its writer died: the line was never acknowledged.
            (Err(_), Some(_)) if is_torn() => break,
            (Err(fault), Some(state)) => {
                let seq = state.entry_count();
                return Err(Failure::check(format!(
                    "{name}: entry {seq} does not verify: {fault}"
                )));
            }
            (Err(fault), None) => {
                return Err(Failure::usage(format!("{name} is not a subgrant ledger: {fault}")));
            }
            (Ok(_), None) => break,
        }
    }
    state.map(drop).ok_or_else(|| Failure::usage(format!("{name} is empty")))
}

/// What the ledger holds of one call's arguments, by the tool's own names.
pub(crate) struct Arguments {
    /// Those that the caller gave. One whose value was not kept is [`CUT_MARK`].
    pub(crate) given: Object,
    /// The tool's defaults for the others.
    pub(crate) defaults: Object,
    /// Whether these are all. An enforced run keeps only the arguments that a rule read.
    pub(crate) is_whole: bool,
}

impl Arguments {
    pub(crate) fn of(call: &Call, trace: &Trace, state: &State) -> Arguments {
        let tool = state.policy().and_then(|policy| policy.tools.get(call.tool.as_ref()?));
        let own_name = |name| tool.and_then(|tool| tool.args.get(name)).unwrap_or(name);
        let Some(values) = &trace.values else {
            let unread = call.supplied.iter().map(|name| (own_name(name).clone(), CUT_MARK.into()));
            let read =
                call.args.iter().map(|(name, value)| (own_name(name).clone(), really(value, call)));
            let is_given = |name: &Text| {
                call.supplied.is_empty() || call.supplied.iter().any(|n| own_name(n) == name)
            };
            let (given, defaults): (Vec<_>, Vec<_>) =
                unread.chain(read).partition(|(name, _)| is_given(name));
            let [given, defaults] = [given, defaults].map(Object::from_iter);
            return Arguments { given, defaults, is_whole: false };
        };
        // A held call keeps no defaults, and an observed one names what was given.
        let is_observed = state.root().mode == Mode::Observe;
        let (mut given, mut defaults) = (Object::new(), Object::new());
        for (name, value) in values.iter() {
            let is_tools_own = tool.is_none_or(|tool| tool.args.values().any(|own| own == name));
            let name = if is_tools_own { name } else { own_name(name) };
            let was_given = call.supplied.iter().any(|supplied| own_name(supplied) == name);
            let side = if was_given || value.is_missing() || !is_observed {
                &mut given
            } else {
                &mut defaults
            };
            side.insert(name.clone(), value.clone());
        }
        Arguments { given, defaults, is_whole: true }
    }
}

/// `value` with each path as it was resolved, since an enforced run records no working directory.
fn really(value: &Value, call: &Call) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| really(item, call)).collect(),
        Value::String(given) => {
            let real = call.facts.paths.get(given).and_then(|fact| fact.real.first());
            real.map_or_else(|| value.clone(), |real| real.as_str().into())
        }
        _ => value.clone(),
    }
}
