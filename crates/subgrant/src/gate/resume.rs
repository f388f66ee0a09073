//! Finding a named run, and deciding whether this gate may carry it on.

use std::io::ErrorKind;
use std::sync::Arc;

use subgrant_core::Text;
use subgrant_core::entry::{Adopt, Event, Root};
use subgrant_core::reason::quoted;
use subgrant_core::state::{Phase, State};

use super::Gate;
use crate::ledger::{Ledger, Opened, Options};
use crate::policy::PRINCIPAL;
use crate::store::{Location, no_such_run};
use crate::{Error, Mode, Object, Run, Value};

/// What a gate does with a resumed run whose policy is not the gate's own.
///
/// A run that is in another mode adopts either way. So does one that would get round the keys of
/// the gate's `approvers`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnChange {
    /// The run keeps the policy that it has.
    #[default]
    Keep,
    /// The run moves to the gate's policy, with its totals, marks, origins and revokes.
    Adopt,
}

impl std::str::FromStr for OnChange {
    type Err = Error;

    fn from_str(name: &str) -> Result<OnChange, Error> {
        match name {
            "keep" => Ok(OnChange::Keep),
            "adopt" => Ok(OnChange::Adopt),
            _ => Err(Error::Invalid("on_change is 'keep' or 'adopt'".into())),
        }
    }
}

/// What to do with a name that the store lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfAbsent {
    Begin,
    Fail,
}

/// Who chose a run's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NamedBy {
    App,
    Request,
}

impl Gate {
    /// Begins a run under an id that nobody chose, and that nobody will resume.
    pub(super) fn begin(&self, id: &Text, root: Root) -> Result<Run, Error> {
        let genesis = &mut || Ok((id.clone(), root.clone()));
        match Ledger::open_or_begin(self.store.locate(id)?, self.options.clone(), genesis)? {
            (ledger, Opened::New) => Ok(Run::of(ledger, false)),
            (ledger, Opened::Existing) => {
                Err(ledger.location.error(ErrorKind::AlreadyExists, "a fresh id was taken").into())
            }
        }
    }

    pub(super) fn named(
        &self,
        name: &str,
        vars: &Object,
        if_absent: IfAbsent,
        by: NamedBy,
    ) -> Result<Run, Error> {
        if let Some(ledger) = self.warm_ledger(name)? {
            return self.resume(ledger, vars, by);
        }
        let (mut ledger, mut opened) = self.load(name, vars, if_absent)?;
        if ledger.id != name && ledger.id.eq_ignore_ascii_case(name) {
            // On a disk that ignores case, the other name has just taken the file.
            (ledger, opened) = self.load(name, vars, if_absent)?;
        }
        if ledger.id != name {
            let (run, other) = (quoted(name), quoted(&ledger.id));
            let clash = format!("the ledger of the run {run} belongs to the run {other}");
            return Err(Error::Invalid(clash));
        }
        let kept = self.warm.keep(&ledger);
        // The caller gets a handle of its own, whose end closes the file.
        if opened == Opened::New && Arc::ptr_eq(&kept, &ledger) {
            return Ok(Run::of(ledger.twin(), false));
        }
        self.resume(kept.again()?, vars, by)
    }

    /// A run that this process has read before, brought up to date.
    fn warm_ledger(&self, name: &str) -> Result<Option<Arc<Ledger>>, Error> {
        let Some(warm) = self.warm.get(name) else { return Ok(None) };
        let error = match warm.again() {
            Ok(ledger) => return Ok(Some(ledger)),
            Err(error) => error,
        };
        // It may have been archived, moved or restored. Reading it afresh tells which.
        let may_have_changed = match warm.location {
            Location::Memory => false,
            Location::File(_) => error.kind() != ErrorKind::TimedOut,
            Location::Postgres(..) => error.kind() == ErrorKind::InvalidData,
        };
        if !may_have_changed {
            return Err(error.into());
        }
        self.warm.forget(name);
        Ok(None)
    }

    fn load(
        &self,
        name: &str,
        vars: &Object,
        if_absent: IfAbsent,
    ) -> Result<(Arc<Ledger>, Opened), Error> {
        let location = self.store.locate(name)?;
        let options = Options { snapshots: true, ..self.options.clone() };
        if if_absent == IfAbsent::Fail {
            if matches!(location, Location::Memory) {
                return Err(location.error(ErrorKind::NotFound, no_such_run()).into());
            }
            return Ok((Ledger::open(location, options)?, Opened::Existing));
        }
        match self.anchored_policy(vars) {
            Ok(policy) => {
                let root = self.root(policy, vars.get(PRINCIPAL).and_then(Value::as_str))?;
                Ledger::open_or_begin(location, options, &mut || Ok((name.into(), root.clone())))
            }
            // A broken edit or a missing value stops new runs, and leaves those under way their rules.
            Err(error) => {
                Ok((Ledger::open(location, options).map_err(|_| error)?, Opened::Existing))
            }
        }
    }

    /// `ledger` has just been brought up to date.
    fn resume(&self, ledger: Arc<Ledger>, given: &Object, by: NamedBy) -> Result<Run, Error> {
        let (pinned, run) = (&ledger.root, quoted(&ledger.id));
        let vars = resumed_vars(&ledger, given)?;
        let phase = match ledger.peek(State::phase) {
            Some(phase) => phase,
            None => ledger.read(|state, _| state.phase())?,
        };
        if phase != Phase::Open {
            return Err(Error::run_closed());
        }
        // This comes before an adoption, which would take the run from its owner.
        if by == NamedBy::Request {
            self.check_request(&ledger.id, pinned, given)?;
        }

        let wanted = self.anchored_policy(&vars).and_then(|policy| self.root(policy, None));
        if wanted.as_ref().is_ok_and(|wanted| has_same_terms(wanted, pinned)) {
            return Ok(Run::of(ledger, false));
        }
        let mut why_not = None;
        let is_unenforced = self.mode == Mode::Enforce
            && (pinned.mode == Mode::Observe || self.gets_round_approvers(pinned, &vars));
        if self.on_change == OnChange::Adopt || self.mode != pinned.mode || is_unenforced {
            match wanted.map_or_else(|error| Ok(Err(error)), |wanted| adopt(&ledger, &wanted))? {
                Ok(terms) => return Ok(Run::of(ledger.under(terms), false)),
                Err(error) => why_not = Some(error),
            }
        }

        // The run keeps its own terms, unless those would lift what this gate is there to enforce.
        match why_not {
            Some(error) if is_unenforced || self.would_escape(pinned) => Err(error),
            None if self.would_escape(pinned) => Err(Error::Invalid(format!(
                "the run {run} began with no policy above its own, and cannot resume within one \
                 unless the gate adopts"
            ))),
            _ => Ok(Run::of(ledger, true)),
        }
    }

    /// Whether the gate's policy has approvers' keys, and the terms `pinned` could get round them.
    ///
    /// Whoever can append can adopt, so terms that were adopted are kept only if they are no looser.
    fn gets_round_approvers(&self, pinned: &Root, vars: &Object) -> bool {
        let own = self.policy().unwrap_or_else(|_| self.first_policy.clone());
        let Some(own) = own.filter(|own| own.compiled().has_approver_keys()) else { return false };
        let Some(theirs) = &pinned.policy else { return true };
        match pinned.adoptions() {
            0 => !theirs.has_approver_keys(),
            _ => !own.for_run(vars).is_ok_and(|own| theirs.is_no_looser_than(&own)),
        }
    }
}

/// The run's own values, which need not be named again, and those that are new to it.
fn resumed_vars(ledger: &Ledger, given: &Object) -> Result<Object, Error> {
    let (pinned, run) = (&ledger.root, quoted(&ledger.id));
    let principal = given.get(PRINCIPAL).and_then(Value::as_str);
    if principal.is_some_and(|principal| pinned.principal.as_deref() != Some(principal)) {
        return Err(Error::Invalid(format!("the run {run} began for another principal")));
    }
    if let Some(name) = pinned.clashing_var(given) {
        let clash = format!("the run {run} began with another value of the variable `{name}`");
        return Err(Error::Invalid(clash));
    }
    let mut vars = given.clone();
    for (name, value) in pinned.vars().into_iter().flat_map(Object::iter) {
        vars.insert(name.clone(), value.clone());
    }
    if let Some(principal) = &pinned.principal {
        vars.insert(PRINCIPAL, principal);
    }
    Ok(vars)
}

fn has_same_terms(ours: &Root, theirs: &Root) -> bool {
    let has_same_policy = match (&ours.policy, &theirs.policy) {
        (Some(ours), Some(theirs)) => ours.has_same_rules(theirs),
        (ours, theirs) => ours.is_none() && theirs.is_none(),
    };
    ours.mode == theirs.mode && has_same_policy
}

/// Moves the run to the terms `wanted`, and gives them. The inner error says why it may not move.
fn adopt(ledger: &Ledger, wanted: &Root) -> Result<Result<Arc<Root>, Error>, Error> {
    let adopted = ledger.transact_on((), |transaction, ()| {
        let state = transaction.state()?;
        if state.phase() != Phase::Open {
            return Err(Error::run_closed());
        }
        // Another request may have got there first.
        if !has_same_terms(wanted, state.root()) {
            let adopt = Adopt::of(wanted);
            if let Err(fault) = state.check_adopt(&adopt) {
                let run = quoted(&ledger.id);
                let why = format!("the run {run} cannot adopt this gate's policy: {fault}");
                return Ok(Err(Error::Invalid(why)));
            }
            transaction.append(Event::Adopt(adopt.into()))?;
        }
        Ok(Ok(transaction.state()?.root().clone()))
    });
    ledger.rest();
    adopted
}
