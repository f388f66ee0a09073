//! A ledger or bundle read for the calls that it recorded, as `learn`, `diff` and `why` need them.

use std::io::ErrorKind;
use std::path::Path;

use subgrant::internal::Reader;
use subgrant::{Mode, Object, Value};
use subgrant_core::Text;
use subgrant_core::call::{CUT_MARK, JudgedCall, Trace};
use subgrant_core::entry::Entry;
use subgrant_core::policy::Reported;
use subgrant_core::state::State;

use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::options::Shared;

/// Verifies each entry, and hands it to `visit` with the state that it leaves.
pub(crate) fn read(
    ledger: &Path,
    shared: &Shared,
    mut visit: impl FnMut(&State, &Entry) -> Result,
) -> Result {
    let input = Input::open(ledger, shared)?;
    let name = input.name();
    let (mut reader, mut is_empty) = (Reader::new(&name, input)?, true);
    loop {
        let entry = match reader.next_step() {
            Ok(Some(step)) => step.entry.clone(),
            Ok(None) if is_empty => return Err(Failure::usage(format!("{name} holds no entries"))),
            Ok(None) => return Ok(()),
            Err(error) if is_empty && error.kind() == ErrorKind::InvalidData => {
                return Err(Failure::usage(format!("not a subgrant ledger: {error}")));
            }
            Err(error) => return Err(error.into()),
        };
        is_empty = false;
        visit(reader.state()?, &entry)?;
    }
}

/// What the ledger holds of one call's arguments, by the tool's own names.
pub(crate) struct Arguments {
    /// Those that the caller gave. One whose value was not kept is [`not_kept`].
    pub(crate) given: Object,
    /// The tool's defaults for the others.
    pub(crate) defaults: Object,
    /// Whether these are all. An enforced run keeps only the arguments that a rule read.
    pub(crate) is_whole: bool,
}

impl Arguments {
    pub(crate) fn of(call: &JudgedCall, trace: &Trace, state: &State) -> Arguments {
        let tool = state.policy().and_then(|policy| policy.tools.get(call.tool.as_ref()?));
        let own_name = |name| tool.and_then(|tool| tool.args.get(name)).unwrap_or(name);
        let Some(values) = &trace.values else {
            let unread = call.supplied.iter().map(|name| (own_name(name).clone(), not_kept()));
            let read =
                call.args.iter().map(|(name, value)| (own_name(name).clone(), really(value, call)));
            let reported =
                tool.into_iter().flat_map(|tool| &tool.context).filter_map(|(field, how)| {
                    let Reported::Arg(name) = how else { return None };
                    Some((own_name(name).clone(), call.context.get(field)?.clone()))
                });
            let is_given = |name: &Text| {
                call.supplied.is_empty() || call.supplied.iter().any(|n| own_name(n) == name)
            };
            let (given, defaults): (Vec<_>, Vec<_>) =
                unread.chain(reported).chain(read).partition(|(name, _)| is_given(name));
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

/// Stands for a value that the ledger does not hold. No rule that reads a value passes it.
pub(crate) fn not_kept() -> Value {
    Object::from([(CUT_MARK, CUT_MARK)]).into()
}

/// `value` with each path as it was resolved, since an enforced run records no working directory.
fn really(value: &Value, call: &JudgedCall) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| really(item, call)).collect(),
        Value::String(given) => {
            let real = call.facts.paths.get(given).and_then(|fact| fact.real.first());
            real.map_or_else(|| value.clone(), |real| real.as_str().into())
        }
        _ => value.clone(),
    }
}
