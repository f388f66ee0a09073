//! `Gate` and `Run`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use subgrant::internal::Options;
use subgrant::{Approval, Error, Gate, GateBuilder, Object, Policy, Run, Store, Value};
use subgrant_core::time::Timestamp;

use crate::guard::facts;
use crate::message::{Given, Handle, Operation, Outcome, Reply, answer, made};

pub(crate) const OPERATIONS: &[(&str, Operation)] = &[
    ("version", |_| answer(env!("CARGO_PKG_VERSION"))),
    ("clock", |_| made(Handle::Clock(AtomicU64::new(f64::NAN.to_bits()).into()), Value::Null)),
    ("setClock", set_clock),
    ("gate", gate),
    ("run", |it| run(it.gate(0)?.run(it.optional("name")?, it.optional("principal")?)?)),
    ("storedRun", |it| run(Run::open(it.gate(0)?.store(), it.text("name")?)?)),
    ("pinned", pinned),
    ("approvals", |it| {
        answer(Value::from_iter(it.run(0)?.approvals()?.iter().map(Approval::to_value)))
    }),
    ("approve", |it| it.run(0)?.approve(it.text("id")?, it.text("by")?).map(|()| Reply::none())),
    ("reject", |it| it.run(0)?.reject(it.text("id")?, it.text("by")?).map(|()| Reply::none())),
    ("head", |it| answer(it.run(0)?.head()?)),
    ("close", |it| it.run(0)?.close().map(|()| Reply::none())),
];

/// What this process brings to a run. The handle at `clock` is the user's clock, if there is one.
pub(crate) fn configure(options: &mut Options, given: &Given, clock: usize) -> Result<(), Error> {
    options.durability = given.parsed("durability")?.unwrap_or_default();
    if let Some(Handle::Clock(told)) = given.handle(clock) {
        let told = told.clone();
        let now = move || Timestamp::from_seconds(f64::from_bits(told.load(Ordering::SeqCst)));
        options.clock = Some(Arc::new(now));
    }
    Ok(())
}

fn set_clock(given: Given) -> Outcome {
    if let Some(Handle::Clock(told)) = given.handle(0) {
        let seconds = given.number("seconds").ok().flatten().unwrap_or(f64::NAN);
        told.store(seconds.to_bits(), Ordering::SeqCst);
    }
    Ok(Reply::none())
}

fn gate(given: Given) -> Outcome {
    let mut builder = given.parsed("mode")?.into_iter().fold(Gate::builder(), GateBuilder::mode);
    configure(&mut builder.options, &given, 0)?;
    builder.options.signer = given.signer(1).ok();
    builder = given.optional("keyFile")?.into_iter().try_fold(builder, GateBuilder::key_file)?;
    if let Some(store) = given.optional("store")? {
        builder = builder.store(Store::named(store)?);
    }
    let computing = given.texts("computing")?;
    builder = match given.value("policy") {
        None => builder,
        Some(Value::String(path)) => builder.policy_file(path.as_str()),
        Some(policy) => builder.policy(Policy::from_value_computing(policy, &computing)?),
    };
    // The package runs each context function itself, and gives the result with the call.
    for tool in computing {
        builder = builder.context_fn(tool, |_| Err("it must return a plain object".into()));
    }
    made(Handle::Gate(builder.build()?.into()), Value::Null)
}

pub(crate) fn run(run: Run) -> Outcome {
    let mut facts = facts(run.root());
    facts.insert("path", run.path().map(|path| path.to_string_lossy().into_owned()));
    facts.insert("policyChanged", run.policy_changed());
    made(Handle::Run(run), facts)
}

/// The names in the policy that a run pinned. It needs no store.
fn pinned(given: Given) -> Outcome {
    answer(given.run(0)?.policy().map(|policy| {
        Object::from([
            ("agents", Value::from_iter(policy.agents.keys())),
            ("tools", Value::from_iter(policy.tools.keys())),
            ("asking", policy.asking_tools().map(|tool| tool.to_string()).collect()),
        ])
    }))
}
