//! Runs that are governed by a policy.

mod inbox;
mod outside;
mod requests;
mod resume;
mod warm;

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use subgrant_core::Format;
use subgrant_core::Text;
use subgrant_core::entry::Root;
use subgrant_core::origin::Needs;
use subgrant_core::policy::{ANY_ROOT, Policy as Pinned};
use subgrant_core::time::Timestamp;

pub use self::inbox::Inbox;
use self::outside::Outside;
pub use self::resume::OnChange;
use self::resume::{IfAbsent, NamedBy};
use self::warm::Warm;
use crate::keys::{Signer, SigningKey};
use crate::ledger::{Ledger, Options};
use crate::platform::random_bytes;
use crate::policy::{Current, PRINCIPAL, Source};
use crate::token::Received;
use crate::{Answer, Approval, Durability, Error, Mode, Object, Policy, Run, Store, Value};

/// A policy and a store: make one at start-up, and start a [`Run`] for each task.
///
/// ```
/// use serde_json::json;
/// use subgrant::{Gate, Policy, Store, ToolCall};
///
/// let policy = Policy::parse("
/// version: 1
/// root: triage
/// tools: {read_doc: fs.read, send_email: mail.send}
/// agents:
///   triage: {hands_down: [fs.read], delegates: [support]}
///   support: {scopes: [fs.read]}
/// ")?;
/// let gate = Gate::builder().policy(policy).store(Store::memory()).build()?;
/// let run = gate.run(Some("ticket-812"), Some("ana"))?;
///
/// let support = run.root().handoff("support", "answer the ticket", None)?;
/// let permit = support.admit(ToolCall::new("read_doc", json!({"path": "kb/a.md"})));
/// assert!(permit.is_allowed());
/// permit.finish()?;
///
/// let permit = support.admit(ToolCall::new("send_email", json!({"to": "x@example.net"})));
/// assert!(permit.message().is_some_and(|text| text.contains("mail.send")));
/// run.close()?;
/// # Ok::<(), subgrant::Error>(())
/// ```
pub struct Gate {
    policy: Option<Current>,
    /// The policy as it was at start-up, to judge a resumed run by while its file is broken.
    first_policy: Option<Policy>,
    store: Store,
    mode: Mode,
    on_change: OnChange,
    options: Options,
    /// The values of variables that every run has.
    vars: Object,
    warm: Warm,
    outside: Outside,
    pub(crate) received: Received,
}

/// The settings of a [`Gate`].
///
/// ```
/// use serde_json::json;
/// use subgrant::{Gate, Mode, Store, ToolCall};
///
/// // Observing needs no policy: every call is recorded and let through.
/// let gate = Gate::builder().mode(Mode::Observe).store(Store::memory()).build()?;
/// let run = gate.run(None, None)?;
/// assert!(run.root().admit(ToolCall::new("search", json!({"query": "Q3"}))).is_allowed());
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct GateBuilder {
    source: Option<Source>,
    upper: Option<Source>,
    store: Option<Store>,
    mode: Mode,
    on_change: OnChange,
    vars: Object,
    #[doc(hidden)]
    pub options: Options,
}

impl Gate {
    /// A gate that enforces a policy file, on the store of [`Store::from_env`].
    pub fn new(policy_file: impl AsRef<Path>) -> Result<Gate, Error> {
        Gate::builder().policy_file(policy_file).build()
    }

    /// Starts from no policy, enforcing, on the store of [`Store::from_env`].
    pub fn builder() -> GateBuilder {
        GateBuilder::default()
    }

    /// Starts a run, or resumes the one that has this name.
    ///
    /// A new run reads the policy file again and pins it. A resumed run keeps its principal,
    /// time and budgets, and naming another principal is an error. It takes the gate's mode, and
    /// [`GateBuilder::on_change`] says what becomes of its policy.
    pub fn run(&self, name: Option<&str>, principal: Option<&str>) -> Result<Run, Error> {
        self.run_with_vars(name, principal, Object::new())
    }

    /// As [`Gate::run`], with values for the policy's `vars`.
    ///
    /// A new run needs them all, and pins them. A resumed run needs none, and naming another
    /// value is an error. The variable `principal` is the run's principal.
    ///
    /// ```
    /// use subgrant::{Gate, Object, Policy, Store, ToolCall};
    ///
    /// let policy = Policy::parse(r#"
    /// version: 1
    /// root: clerk
    /// vars: [tenant]
    /// tools: {lookup: crm.read}
    /// agents:
    ///   clerk:
    ///     scopes: {crm.read: {args: {tenant: {one_of: ["${tenant}"]}}}}
    /// "#)?;
    /// let gate = Gate::builder().policy(policy).store(Store::memory()).build()?;
    /// let run = gate.run_with_vars(None, Some("ana"), Object::from([("tenant", "t1")]))?;
    ///
    /// let lookup = |tenant| ToolCall::new("lookup", Object::from([("tenant", tenant)]));
    /// assert!(run.root().admit(lookup("t1")).is_allowed());
    /// assert!(!run.root().admit(lookup("t2")).is_allowed());
    /// # Ok::<(), subgrant::Error>(())
    /// ```
    pub fn run_with_vars(
        &self,
        name: Option<&str>,
        principal: Option<&str>,
        vars: impl Into<Value>,
    ) -> Result<Run, Error> {
        let vars = self.all_vars(principal, vars.into())?;
        match name {
            Some(name) => self.named(name, &vars, IfAbsent::Begin, NamedBy::App),
            None => {
                let principal = vars.get(PRINCIPAL).and_then(Value::as_str);
                self.begin(&fresh_id()?, self.root(self.anchored_policy(&vars)?, principal)?)
            }
        }
    }

    /// Resumes the run that has this name, as [`Gate::run`] does, and never begins one.
    ///
    /// A name that the store lacks is an [`Error::Store`] of the kind `NotFound`.
    pub fn open(&self, name: &str) -> Result<Run, Error> {
        self.open_with_vars(name, None, Object::new())
    }

    /// As [`Gate::open`]. A principal or a value that is not the run's own is an error.
    pub fn open_with_vars(
        &self,
        name: &str,
        principal: Option<&str>,
        vars: impl Into<Value>,
    ) -> Result<Run, Error> {
        self.named(name, &self.all_vars(principal, vars.into())?, IfAbsent::Fail, NamedBy::App)
    }

    /// The policy that a new run would pin.
    pub fn policy(&self) -> Result<Option<Policy>, Error> {
        let computing = self.options.context_fns.keys().map(Text::as_str);
        self.policy.as_ref().map(|current| current.get(computing)).transpose()
    }

    /// Where the runs are kept.
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// Whether a new run would record what its user says.
    #[doc(hidden)]
    pub fn wants_messages(&self) -> Result<bool, Error> {
        Ok(Needs::of(&self.new_root(None)?).messages)
    }

    /// Whether a new run might be allowed something that `run` is not.
    #[doc(hidden)]
    pub fn may_allow_more_than(&self, run: &Run) -> Result<bool, Error> {
        let wanted = self.new_root(run.principal())?.policy.filter(|_| self.mode == Mode::Enforce);
        Ok(match (wanted, run.policy()) {
            (Some(new), Some(old)) => !new.has_same_rules(old) && !new.is_no_looser_than(old),
            (new, _) => new.is_none(),
        })
    }

    /// Keeps received runs that are bound by their tokens alone.
    pub(crate) fn without_policy(store: Option<Store>, options: Options) -> Result<Gate, Error> {
        GateBuilder { store, options, ..GateBuilder::default() }.finish()
    }

    /// The root that a new run would have.
    pub(crate) fn new_root(&self, principal: Option<&str>) -> Result<Root, Error> {
        let vars = self.all_vars(principal, Value::Null)?;
        self.root(self.anchored_policy(&vars)?, principal)
    }

    /// Opens a token's run, which begins with `root` if it does not exist.
    pub(crate) fn open_received(
        &self,
        id: &Text,
        root: Result<Root, Error>,
    ) -> Result<Arc<Ledger>, Error> {
        let location = self.store.locate(id)?;
        let ledger = match root {
            Ok(root) => {
                let genesis = &mut || Ok((id.clone(), root.clone()));
                Ledger::open_or_begin(location, self.options.clone(), genesis)?.0
            }
            Err(error) => Ledger::open(location, self.options.clone()).map_err(|_| error)?,
        };
        if ledger.root.mode != self.mode {
            return Err(Error::Invalid(format!(
                "this token's run began in {} mode",
                ledger.root.mode
            )));
        }
        if self.would_escape(&ledger.root) {
            return Err(Error::Invalid("this token's run began with no policy above it".into()));
        }
        Ok(ledger)
    }

    /// Whether the gate has an upper policy, and the run of `root` began with none.
    fn would_escape(&self, root: &Root) -> bool {
        self.policy.as_ref().is_some_and(Current::has_upper)
            && root.policy.as_ref().is_none_or(|pinned| pinned.within.is_none())
    }

    /// The gate's values, the run's own and its principal, which must not contradict each other.
    fn all_vars(&self, principal: Option<&str>, own: Value) -> Result<Object, Error> {
        let mut vars = match own {
            Value::Null => Object::new(),
            Value::Object(own) => own,
            _ => return Err(Error::Invalid("`vars` must map each name to its value".into())),
        };
        let principal = principal.map(|principal| (Text::new(PRINCIPAL), Value::from(principal)));
        for (name, value) in self.vars.clone().into_iter().chain(principal) {
            if vars.get(&name).is_some_and(|own| *own != value) {
                return Err(Error::Invalid(format!("the variable `{name}` is given two values")));
            }
            vars.insert(name, value);
        }
        if vars.get(PRINCIPAL).is_some_and(|value| value.as_str().is_none()) {
            return Err(Error::Invalid("the variable `principal` must be text".into()));
        }
        Ok(vars)
    }

    fn anchored_policy(&self, vars: &Object) -> Result<Option<Arc<Pinned>>, Error> {
        let Some(policy) = self.policy()? else { return Ok(None) };
        Ok(Some(Arc::new(policy.for_run(vars)?)))
    }

    fn root(&self, policy: Option<Arc<Pinned>>, principal: Option<&str>) -> Result<Root, Error> {
        let agent = policy.as_ref().map_or(ANY_ROOT, |policy| &policy.root);
        let entry = policy.as_ref().and_then(|policy| policy.agents.get(agent));
        let cwd = std::env::current_dir().ok().filter(|_| self.mode == Mode::Observe);
        Ok(Root {
            format: Format::LATEST,
            agent: agent.into(),
            authority: entry.map(|entry| entry.request.clone()).unwrap_or_default(),
            salt: Some(self.options.salt.map_or_else(random_bytes, Ok)?),
            limits: policy.as_ref().map(|policy| policy.limits.clone()).unwrap_or_default(),
            mode: self.mode,
            principal: principal.map(Into::into),
            cwd: cwd.as_deref().and_then(Path::to_str).map(Into::into),
            policy,
            ..Root::default()
        })
    }
}

/// An id that sorts by time, such as `20261225-174501-9f3a5c7e10b2`.
fn fresh_id() -> Result<Text, Error> {
    let now = Timestamp::from_system(SystemTime::now()).unwrap_or_default().to_string();
    let digits =
        now.split('.').next().unwrap_or_default().replace(['-', ':'], "").replace('T', "-");
    Ok(format!("{digits}-{}", const_hex::encode(random_bytes::<6>()?)).into())
}

/// Whether a run's name is one that a gate made up, which no later run will have again.
pub fn is_generated_id(name: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.split('-').map(str::len).eq([8, 6, 12]) && name.split('-').all(is_hex)
}

impl GateBuilder {
    /// Reads the policy from this file, now and whenever a run starts.
    pub fn policy_file(mut self, path: impl AsRef<Path>) -> GateBuilder {
        self.source = Some(Source::file(path.as_ref()));
        self
    }

    /// Uses a policy that is already loaded.
    pub fn policy(mut self, policy: Policy) -> GateBuilder {
        self.source = Some(Source::Given(policy));
        self
    }

    /// Puts the policy in this file above the gate's own, as an organisation's is above a project's.
    ///
    /// The root holds what both allow, and where both speak of a tool, this one's meaning wins.
    pub fn within_file(mut self, path: impl AsRef<Path>) -> GateBuilder {
        self.upper = Some(Source::file(path.as_ref()));
        self
    }

    /// As [`within_file`](Self::within_file), with a policy that is already loaded.
    pub fn within(mut self, policy: Policy) -> GateBuilder {
        self.upper = Some(Source::Given(policy));
        self
    }

    /// A policy shaped like the file, which is compiled once the whole gate is known.
    #[doc(hidden)]
    pub fn policy_value(self, value: &Value) -> Result<GateBuilder, Error> {
        Ok(GateBuilder { source: Some(Source::value("policy", value)?), ..self })
    }

    /// The same, for the policy above it.
    #[doc(hidden)]
    pub fn within_value(self, value: &Value) -> Result<GateBuilder, Error> {
        Ok(GateBuilder { upper: Some(Source::value("within", value)?), ..self })
    }

    /// Values for the policy's `vars` that every run has, such as a run that a token starts.
    pub fn vars(mut self, vars: Object) -> GateBuilder {
        self.vars = vars;
        self
    }

    /// Where the runs are kept.
    pub fn store(mut self, store: Store) -> GateBuilder {
        self.store = Some(store);
        self
    }

    /// Whether to enforce, or only to observe. Observing needs no policy.
    pub fn mode(mut self, mode: Mode) -> GateBuilder {
        self.mode = mode;
        self
    }

    /// What becomes of a resumed run whose policy is not the gate's.
    ///
    /// ```
    /// use subgrant::{Gate, Object, OnChange, Policy, Store, ToolCall};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// let gate = |scopes: &str| {
    ///     let text = "{version: 1, root: a, tools: {refund: pay}, agents: {a: {scopes: SCOPES}}}";
    ///     let policy = Policy::parse(&text.replace("SCOPES", scopes))?;
    ///     let gate = Gate::builder().policy(policy).store(Store::folder(folder.path()));
    ///     gate.on_change(OnChange::Adopt).build()
    /// };
    /// let refund = || ToolCall::new("refund", Object::new());
    /// assert!(gate("[pay]")?.run(Some("chat"), None)?.root().admit(refund()).is_allowed());
    /// assert!(!gate("[]")?.open("chat")?.root().admit(refund()).is_allowed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_change(mut self, on_change: OnChange) -> GateBuilder {
        self.on_change = on_change;
        self
    }

    /// How far an entry must get before a call is allowed.
    pub fn durability(mut self, durability: Durability) -> GateBuilder {
        self.options.durability = durability;
        self
    }

    /// Signs checkpoints and seals with this key, in place of the store folder's own.
    pub fn key(mut self, signer: impl Signer + 'static) -> GateBuilder {
        self.options.signer = Some(Arc::new(signer));
        self
    }

    /// As [`key`](Self::key), with the private key in this file, which no path rule then admits.
    pub fn key_file(mut self, path: impl AsRef<Path>) -> Result<GateBuilder, Error> {
        let path = path.as_ref();
        self.options.own_files.push(path.canonicalize().unwrap_or_else(|_| path.into()));
        Ok(self.key(SigningKey::load(path)?))
    }

    /// Computes context for one tool from its arguments. An error denies the call.
    pub fn context_fn(
        mut self,
        tool: &str,
        compute: impl Fn(&Object) -> Result<Object, String> + Send + Sync + 'static,
    ) -> GateBuilder {
        self.options.context_fns.insert(tool.into(), Arc::new(compute));
        self
    }

    /// Answers held calls in this process. None leaves the call held.
    pub fn on_ask(
        mut self,
        ask: impl Fn(&Approval) -> Option<Answer> + Send + Sync + 'static,
    ) -> GateBuilder {
        self.options.on_ask = Some(Arc::new(ask));
        self
    }

    /// Tells the time in place of the system clock.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> GateBuilder {
        self.options.clock = Some(Arc::new(move || Timestamp::from_system(now())));
        self
    }

    /// Where this machine keeps the key of a store that is a database. No path rule admits it.
    #[doc(hidden)]
    pub fn local_folder(mut self, folder: &Path) -> GateBuilder {
        self.options.store_folder = Some(folder.into());
        self
    }

    /// The gate. A policy file that does not load is an error here, at start-up.
    pub fn build(self) -> Result<Gate, Error> {
        if self.source.is_none() && self.mode == Mode::Enforce {
            return Err(Error::Invalid(
                "a gate needs a policy, unless its mode is \"observe\"".into(),
            ));
        }
        if self.source.is_none() && self.upper.is_some() {
            return Err(Error::Invalid("`within` needs a policy to put within it".into()));
        }
        self.finish()
    }

    fn finish(self) -> Result<Gate, Error> {
        let GateBuilder { source, upper, store, mode, on_change, vars, mut options } = self;
        let store = store.map_or_else(Store::from_env, Ok)?;
        options.store_folder = store.path().map(Into::into).or(options.store_folder);
        // A resumed run may have pinned another file, and this one governs the next run.
        let policy = source.map(|own| Current::new(own, upper));
        options.own_files.extend(policy.iter().flat_map(Current::files).cloned());
        let mut gate = Gate {
            policy,
            first_policy: None,
            store,
            mode,
            on_change,
            options,
            vars,
            warm: Warm::default(),
            outside: Outside::default(),
            received: Received::default(),
        };
        gate.first_policy = gate.policy()?;
        if let Some(policy) = &gate.first_policy {
            policy.warn();
        }
        Ok(gate)
    }
}
