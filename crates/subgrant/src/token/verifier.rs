//! Verifying chains, and accepting requests that carry them.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::SystemTime;

use subgrant_core::Text;
use subgrant_core::reason::quoted;
use subgrant_core::time::Timestamp;

use super::RejectionCode::{AudienceMismatch, HolderBindingFailed};
use super::chain::{Token, empty};
use super::hops::{self, Hop};
use super::jws::{Accepted, given, text};
use super::proof::Binding;
use super::receive;
use super::status::{Fetch, Lists, parse_url};
use super::{Chain, Presentation, Profile, Rejection, Request, instant, no_time, seconds};
use crate::keys::VerifyingKey;
use crate::ledger::{Clock, Options};
use crate::platform::PerProcess;
use crate::{Authority, Error, Gate, Guard, Run, Store};

const MAX_CACHED_CHAINS: usize = 1024;
const MAX_CACHED_CHAIN_BYTES: usize = 16 << 10;

/// One service's trust: the root keys that it believes, and the name that it answers to.
///
/// Make one at start-up and share it, since it remembers the signatures that it has checked.
///
/// ```
/// # use subgrant::keys::{Algorithm, Signer, SigningKey};
/// # let key = SigningKey::generate(Algorithm::Ed25519)?;
/// # let authority = subgrant::Authority::builder().scopes(["pay.*"]).build()?;
/// # let sender = subgrant::Guard::issue("finance", &authority).start()?;
/// # let terms = subgrant::token::Terms::new().audience("payments");
/// # let chain = subgrant::token::mint(&sender, &key, &terms)?;
/// use subgrant::token::{RejectionCode, Verifier};
/// use subgrant::{Error, Store};
///
/// let service = |name| {
///     Verifier::builder().trust(key.verifying_key()).audience(name).store(Store::memory()).build()
/// };
/// // The chain was minted for `payments`.
/// assert_eq!(service("payments")?.verify(&chain)?.agent(), "finance");
/// let Err(Error::Token(rejection)) = service("billing")?.verify(&chain) else { panic!() };
/// assert_eq!(rejection.code, RejectionCode::AudienceMismatch);
/// # Ok::<(), subgrant::Error>(())
/// ```
pub struct Verifier {
    roots: Vec<(String, VerifyingKey)>,
    accepted: Accepted,
    audience: Option<String>,
    own_key: Option<String>,
    profile: Profile,
    bearer: bool,
    clock: Option<Clock>,
    lists: Lists,
    /// Keeps the runs of [`Verifier::accept`].
    gate: Gate,
    seen: PerProcess<HashMap<Chain, Arc<Checked>>>,
}

/// A chain whose signatures and links hold. Its times and statuses are checked on every use.
#[derive(Debug)]
pub(super) struct Checked {
    pub(super) chain: Chain,
    pub(super) hops: Vec<Hop>,
    pub(super) signers: Vec<VerifyingKey>,
    /// When its times first held. From then on, only its end can change that.
    valid_from: OnceLock<f64>,
    /// What it demands of a proof, and the id of its run.
    accepting: OnceLock<(Binding, Text)>,
}

impl Verifier {
    /// Starts from trusting no key, in profile 02.
    pub fn builder() -> VerifierBuilder {
        VerifierBuilder::default()
    }

    /// Checks all that can be checked of a chain alone. That authorizes nothing: anyone may hold a
    /// copy. A refusal is an [`Error::Token`].
    pub fn verify(&self, chain: &Chain) -> Result<ValidChain, Error> {
        self.verify_at(chain, self.now()?.to_system())
    }

    /// As [`Verifier::verify`], at a time other than now.
    pub fn verify_at(&self, chain: &Chain, now: SystemTime) -> Result<ValidChain, Error> {
        let now = seconds(Timestamp::from_system(now).ok_or_else(no_time)?);
        let checked = self.check(chain, now)?;
        self.check_statuses(&checked, now)?;
        let audience_checked = self.profile == Profile::V02 && self.audience.is_some();
        if audience_checked {
            self.check_audience(&checked)?;
        }
        let (leaf, hop) = (checked.chain.leaf()?.1, checked.hops.last().ok_or_else(empty)?);
        Ok(ValidChain {
            agent: agent_of(leaf).into(),
            principal: text(&leaf.claims, "sub").unwrap_or_default().into(),
            authority: Authority(hop.authority.clone()),
            expires: instant(hop.expires),
            chain: checked.chain.clone(),
            profile: self.profile,
            audience_checked,
        })
    }

    /// Checks a request's chain and proof, and gives the guard that decides its calls.
    ///
    /// Every presentation of one token gets the same guard, and so the same budgets.
    pub fn accept(&self, presented: &Presentation, request: &Request) -> Result<Guard, Error> {
        Ok(self.run(&self.gate, presented, request)?.root)
    }

    /// As [`Verifier::accept`], as a run of `gate` whose root holds no more than either the token or
    /// the policy's root agent.
    pub fn run(
        &self,
        gate: &Gate,
        presented: &Presentation,
        request: &Request,
    ) -> Result<Run, Error> {
        let time = self.now()?;
        let now = seconds(time);
        let checked = self.check(presented.chain(), now)?;
        let (binding, run) = match checked.accepting.get() {
            Some(accepting) => accepting,
            None => {
                let made = (self.binding(&checked)?, receive::run_id(&checked, self.audience())?);
                checked.accepting.get_or_init(|| made)
            }
        };
        let addressed = self.check_audience(&checked);
        let proof = if checked.is_bound()? {
            // A call's proof names the token's audience, and a wrong one has a refusal of its own.
            let audience = self.audience().filter(|_| addressed.is_ok());
            Some(binding.check(presented.proof(), request, audience, &self.accepted, now)?)
        } else if self.bearer {
            None
        } else {
            let why = "the last token names no key, and bearer tokens are not accepted";
            return Err(HolderBindingFailed.because(why).into());
        };
        self.check_statuses(&checked, now)?;
        if self.profile == Profile::V02 || checked.is_bound()? {
            addressed?;
        }
        receive::receive(gate, &checked, run, proof, time)
    }

    /// The name that this service answers to.
    pub fn audience(&self) -> Option<&str> {
        self.audience.as_deref()
    }

    fn now(&self) -> Result<Timestamp, Error> {
        self.clock.as_ref().map_or_else(super::system_now, |clock| clock().ok_or_else(no_time))
    }

    /// Steps 1 to 5.
    fn check(&self, chain: &Chain, now: f64) -> Result<Arc<Checked>, Rejection> {
        let size = chain.size()?;
        let seen = || self.seen.get().lock().unwrap_or_else(PoisonError::into_inner);
        let known = seen().get_or_insert_default().get(chain).cloned();
        let checked = match known {
            Some(checked) => checked,
            None => {
                let signers = |tokens: &[Token]| {
                    hops::signers(tokens, &self.roots, &self.accepted, self.profile)
                };
                let (hops, signers) = hops::read(chain, self.profile, signers)?;
                let (chain, (valid_from, accepting)) = (chain.clone(), Default::default());
                let checked = Arc::new(Checked { chain, hops, signers, valid_from, accepting });
                if size <= MAX_CACHED_CHAIN_BYTES {
                    let mut seen = seen();
                    let seen = seen.get_or_insert_default();
                    if seen.len() >= MAX_CACHED_CHAINS {
                        seen.clear();
                    }
                    seen.insert(checked.chain.clone(), checked.clone());
                }
                checked
            }
        };
        let has_begun = checked.valid_from.get().is_some_and(|from| *from <= now);
        if !(has_begun && checked.hops.iter().all(|hop| now < hop.expires)) {
            hops::check_times(checked.chain.read()?, &checked.hops, self.profile, now)?;
            checked.valid_from.get_or_init(|| now);
        }
        Ok(checked)
    }

    fn binding(&self, checked: &Checked) -> Result<Binding, Rejection> {
        let (written, leaf) = checked.chain.leaf()?;
        let holder = leaf.holder();
        // This service needs no proof that it has its own key, but one that the request is the sender's.
        let is_ours = holder.is_some() && holder == self.own_key;
        let sender = checked.signers.last().filter(|_| is_ours).map(VerifyingKey::thumbprint);
        Ok(Binding::new(written, holder.into_iter().chain(sender).collect()))
    }

    fn check_statuses(&self, checked: &Checked, now: f64) -> Result<(), Rejection> {
        let root = checked.signers.first().ok_or_else(empty)?;
        let mut signed = checked.chain.read()?.iter().zip(&checked.signers).enumerate();
        signed.try_for_each(|(at, (token, key))| {
            self.lists.check((at, &token.claims), [key, root], now)
        })
    }

    fn check_audience(&self, checked: &Checked) -> Result<(), Rejection> {
        let Some(name) = self.audience() else {
            return Err(AudienceMismatch.because("this verifier was given no audience"));
        };
        if checked.chain.leaf()?.1.audiences().iter().any(|each| each.as_str() == Some(name)) {
            return Ok(());
        }
        Err(AudienceMismatch.because(format!("the last token is not meant for {}", quoted(name))))
    }
}

impl Checked {
    /// Whether the last token names a holder. Then no profile or setting lets it pass unproved.
    pub(super) fn is_bound(&self) -> Result<bool, Rejection> {
        Ok(given(&self.chain.leaf()?.1.claims, "cnf").is_some())
    }
}

/// Profile 01 may name the agent in `sub`.
pub(super) fn agent_of(token: &Token) -> &str {
    text(&token.claims, "client_id").or(text(&token.claims, "sub")).unwrap_or_default()
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("audience", &self.audience).finish_non_exhaustive()
    }
}

/// The settings of a [`Verifier`].
#[derive(Default)]
#[must_use]
pub struct VerifierBuilder {
    roots: Vec<VerifyingKey>,
    algorithms: Option<Vec<String>>,
    audience: Option<String>,
    own_key: Option<VerifyingKey>,
    profile: Profile,
    bearer: bool,
    store: Option<Store>,
    status: Option<(Option<Vec<String>>, Fetch)>,
    #[doc(hidden)]
    pub options: Options,
}

impl VerifierBuilder {
    /// Believes the chains whose first token this key signed. Give it once for each key.
    pub fn trust(mut self, root: VerifyingKey) -> Self {
        self.roots.push(root);
        self
    }

    /// Accepts a token, proof or status list only if its header's `alg` is one of these names.
    ///
    /// The default is `Ed25519`, `EdDSA`, `ES256` and `HS256`. Neither of the first two stands for
    /// the other, and `alg` must in any case be that of the signer's key.
    pub fn algorithms(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.algorithms = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The name that this service answers to. Without one, no request is accepted.
    pub fn audience(mut self, name: &str) -> Self {
        self.audience = Some(name.into());
        self
    }

    /// This service's own public key. A token that it holds is presented by whoever signed it.
    pub fn own_key(mut self, key: VerifyingKey) -> Self {
        self.own_key = Some(key);
        self
    }

    /// The profile to read. There is no fallback to the other.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profile = profile;
        self
    }

    /// Accepts with no proof a chain of profile 01 that names no holder. Whoever sees such a chain
    /// can use it, or any of its parents, until it expires.
    pub fn accept_bearer_tokens(mut self) -> Self {
        self.bearer = true;
        self
    }

    /// Where [`Verifier::accept`] keeps its runs. The default is [`Store::from_env`].
    pub fn store(mut self, store: Store) -> Self {
        self.store = Some(store);
        self
    }

    /// Gets the status lists whose URLs lie under one of `prefixes` by calling `fetch`.
    ///
    /// A token that names any other list is refused.
    pub fn status_lists(
        mut self,
        prefixes: impl IntoIterator<Item = impl Into<String>>,
        fetch: impl Fn(&str) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        self.status = Some((Some(prefixes.into_iter().map(Into::into).collect()), Box::new(fetch)));
        self
    }

    /// Looks tokens up in these lists, which were got some other way, and fetches none.
    pub fn status_lists_given(mut self, lists: Vec<String>) -> Self {
        let find = move |uri: &str| {
            let list = lists.iter().find(|list| super::status::is_for(list, uri));
            list.cloned().ok_or_else(|| format!("was not given: {}", quoted(uri)))
        };
        self.status = Some((None, Box::new(find)));
        self
    }

    /// Tells the time in place of the system clock.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.options.clock = Some(Arc::new(move || Timestamp::from_system(now())));
        self
    }

    /// The verifier.
    pub fn build(self) -> Result<Verifier, Error> {
        if self.roots.is_empty() {
            return Err(Error::Invalid("a verifier needs a root key to trust".into()));
        }
        if self.bearer && self.profile != Profile::V01 {
            return Err(Error::Invalid("only profile 01 has bearer tokens".into()));
        }
        let nowhere = || (Some(Vec::new()), Box::new(|_: &str| Err(String::new())) as Fetch);
        let (prefixes, fetch) = self.status.unwrap_or_else(nowhere);
        let prefixes = prefixes.map(|all| all.iter().map(|prefix| parse_url(prefix)).collect());
        let accepted = self.algorithms.as_deref().map_or(Ok(Accepted::all()), Accepted::only)?;
        Ok(Verifier {
            roots: self.roots.into_iter().map(|key| (key.thumbprint(), key)).collect(),
            audience: self.audience,
            own_key: self.own_key.map(|key| key.thumbprint()),
            profile: self.profile,
            bearer: self.bearer,
            clock: self.options.clock.clone(),
            lists: Lists::new(prefixes.transpose()?, fetch, accepted.clone()),
            accepted,
            gate: Gate::without_policy(self.store, self.options)?,
            seen: PerProcess::new(None),
        })
    }
}

/// A chain that was valid when it was verified. It is no authorization, and decides no call.
#[derive(Clone, Debug)]
pub struct ValidChain {
    chain: Chain,
    agent: String,
    principal: String,
    authority: Authority,
    expires: Timestamp,
    profile: Profile,
    audience_checked: bool,
}

impl ValidChain {
    /// The tokens.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The agent that the last token names.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The last token's `sub`: in profile 02, whoever is accountable for the whole chain.
    pub fn principal(&self) -> &str {
        &self.principal
    }

    /// What the last token holds.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// When the last token ends.
    pub fn expires(&self) -> SystemTime {
        self.expires.to_system()
    }

    /// The profile that it was read by.
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// The steps that were left out: `possession`, perhaps `audience`, and `action`.
    pub fn unchecked(&self) -> &'static [&'static str] {
        if self.audience_checked {
            &["possession", "action"]
        } else {
            &["possession", "audience", "action"]
        }
    }
}
