//! Writing tokens: from a guard, or offline from a chain that one holds.

use subgrant_core::authority::{self as core, Bound, Ceiling, Parts};
use subgrant_core::entry::{Event, Mint};
use subgrant_core::reason::quoted;

use super::RejectionCode::DepthInvalid;
use super::chain::{MAX_TOKEN_BYTES, MAX_TOKENS, Token, empty};
use super::detail::Detail;
use super::hops::{self, Hop};
use super::jws::{self, text};
use super::marks::{self, MARKS};
use super::{Chain, Profile, instant, seconds, status, system_now};
use crate::keys::{Algorithm, Signer, VerifyingKey};
use crate::platform::random_bytes;
use crate::{Authority, Error, Guard, Number, Object, Reason, ReasonCode, Value};

/// The life of a token whose sender has no deadline, in seconds.
const DEFAULT_TTL: f64 = 3600.0;

/// Whom a new token is for, and what it takes with it.
///
/// ```
/// # use subgrant::keys::{Algorithm, Signer, SigningKey};
/// # let key = SigningKey::generate(Algorithm::Ed25519)?;
/// # let authority = subgrant::Authority::builder().scopes(["pay.*"]).build()?;
/// # let sender = subgrant::Guard::issue("finance", &authority).start()?;
/// # let worker = SigningKey::generate(Algorithm::Ed25519)?.verifying_key();
/// use subgrant::token::{Terms, mint};
///
/// // For five minutes, at the payments service, in the hands of whoever has the worker's key.
/// let terms = Terms::new().audience("payments").holder(worker).ttl(300);
/// let chain = mint(&sender, &key, &terms)?;
/// assert_eq!(chain.inspect()?.len(), 1);
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Terms {
    audience: Option<String>,
    holder: Option<VerifyingKey>,
    agent: Option<String>,
    principal: Option<String>,
    ttl: Option<f64>,
    budgets: Vec<(String, f64)>,
    status_url: Option<String>,
    eddsa: bool,
}

impl Terms {
    /// The defaults. [`mint`] also needs an audience.
    pub fn new() -> Terms {
        Terms::default()
    }

    /// The one service that may accept the token.
    pub fn audience(mut self, name: &str) -> Terms {
        self.audience = Some(name.into());
        self
    }

    /// The key that may present and narrow the token. The default is the signer's own.
    pub fn holder(mut self, key: VerifyingKey) -> Terms {
        self.holder = Some(key);
        self
    }

    /// The agent that the token names. The default is the guard's, or the parent token's.
    pub fn agent(mut self, name: &str) -> Terms {
        self.agent = Some(name.into());
        self
    }

    /// Who is accountable, where the run names nobody. The default is the run's root agent.
    pub fn principal(mut self, name: &str) -> Terms {
        self.principal = Some(name.into());
        self
    }

    /// The token's life in seconds. It ends with its sender at the latest, which is the default; if
    /// the sender has no deadline, the default is an hour.
    pub fn ttl(mut self, seconds: impl Into<f64>) -> Terms {
        self.ttl = Some(seconds.into());
        self
    }

    /// The token's share of the budget on `field`, or of the `calls`. The default is all that is left.
    pub fn budget(mut self, field: &str, share: impl Into<f64>) -> Terms {
        self.budgets.push((field.into(), share.into()));
        self
    }

    /// Where the run's [status list](super::status_list) is served. `{run}` stands for its id.
    pub fn status_url(mut self, url: &str) -> Terms {
        self.status_url = Some(url.into());
        self
    }

    /// Writes Ed25519 under its older name, `EdDSA`, which is the only one that some verifiers know.
    pub fn eddsa(mut self) -> Terms {
        self.eddsa = true;
        self
    }

    fn budgets(&self) -> Result<Vec<Ceiling>, Error> {
        let budget = |(field, share): &(String, f64)| {
            let share =
                Number::new(*share).ok_or_else(|| invalid("a share must be a finite number"))?;
            Ok(Ceiling::budget(field, share)?)
        };
        self.budgets.iter().map(budget).collect()
    }
}

/// Signs a token for what `guard` holds. If its run came in a chain, the token extends that chain.
///
/// The token takes a share of each budget, which the run counts as spent from then on. A revoked,
/// expired or completed agent cannot mint.
pub fn mint(guard: &Guard, key: &dyn Signer, terms: &Terms) -> Result<Chain, Error> {
    let audience = terms.audience.as_deref().filter(|name| !name.is_empty());
    let audience = audience.ok_or_else(|| invalid("a token needs an audience"))?;
    let (root, budgets) = (&guard.ledger.root, terms.budgets()?);
    let received = received_chain(guard)?;
    let mut draft = Draft::new(received.as_ref(), key, terms)?;
    let principal = root.principal.as_deref().or(terms.principal.as_deref());
    draft.default_to("sub", principal.unwrap_or(&root.agent))?;
    draft.default_to("iss", &root.agent)?;
    draft.claims.insert("client_id", terms.agent.as_deref().unwrap_or(guard.agent_id()));
    draft.claims.insert("jti", format!("{}#{}", guard.node_id(), unique()?));
    if let Some(url) = &terms.status_url {
        draft.claims.insert("status", status::reference(url, guard)?);
    }

    let input = guard.act(|transaction| {
        let (state, now) = (transaction.state()?, transaction.now());
        let node = guard.node_in(state)?;
        if let Some((reason, detail)) = state.lapse(node, now) {
            return Err(Error::refused(None, reason, detail));
        }
        let shares = state.decide_shares(node, |ceiling| {
            let named = budgets.iter().filter(|budget| budget.field == ceiling.field);
            named.filter_map(Ceiling::total).min()
        });
        let room = state.max_depth(node).saturating_sub(node.depth.into()).min(MAX_TOKENS as u64);
        draft.claims.insert("del_max_depth", draft.max_tokens.min(draft.depth + 1 + room as usize));
        let authority = with_shares(&node.authority, &shares, &budgets)?;
        if !state.marks().is_empty() {
            draft.claims.insert(MARKS, state.marks().iter().collect::<Value>());
        }
        let (input, expires) =
            draft.finish(&authority, seconds(now), node.deadline.map(seconds))?;
        transaction.append(Event::Mint(Box::new(Mint {
            node: guard.node,
            audience: audience.into(),
            holder: draft.holder.as_str().into(),
            expires: instant(expires),
            marks: state.marks().to_vec(),
            shares,
            token_hash: jws::hash(&input).into(),
        })))?;
        Ok(input)
    })?;
    draft.sign(input, key)
}

/// `chain`, which was minted in `guard`'s run, with the marks that the run has got since.
///
/// They go in one more token for the same holder. That shares its parent's budgets, where minting
/// again would take a second share of the run's.
#[doc(hidden)]
pub fn with_marks(guard: &Guard, chain: &Chain, key: &dyn Signer) -> Result<Chain, Error> {
    let run_marks = guard.look(|state, _, _| state.marks().to_vec())?;
    if marks::are_carried(&run_marks, chain.read()?) {
        return Ok(chain.clone());
    }
    // An earlier update is replaced, so that the chain grows by one token at the most.
    let id = |token: &Token| text(&token.claims, "jti").unwrap_or_default().to_owned();
    let minted = match chain.read()? {
        [.., parent, last] if id(last) == marks::update_id(&id(parent)) => {
            Chain::new(chain.tokens().iter().take(chain.tokens().len() - 1))
        }
        _ => chain.clone(),
    };
    let (terms, parent) = (Terms::new(), minted.leaf()?.1);
    let mut draft = Draft::new(Some(&minted), key, &terms)?;
    draft.claims.insert("cnf", parent.claims.get("cnf").cloned().unwrap_or_default());
    draft.claims.insert("jti", marks::update_id(&id(parent)));
    draft.claims.insert(MARKS, run_marks.iter().collect::<Value>());
    let authority = draft.hops.last().ok_or_else(empty)?.authority.clone();
    let (input, _) = draft.finish(&authority, seconds(system_now()?), None)?;
    draft.sign(input, key)
}

impl Chain {
    /// This chain and one more token, which holds the meet of the last one and `request`.
    ///
    /// It needs no run and no network: only the key that holds the last token, or the root's. The
    /// audience's ledger shares a budget between all the tokens narrowed from it, so a token with a
    /// budget keeps its audience. To send a share elsewhere, accept the chain and [`mint`].
    pub fn narrow(
        &self,
        key: &dyn Signer,
        request: &Authority,
        terms: &Terms,
    ) -> Result<Chain, Error> {
        if terms.status_url.is_some() {
            return Err(invalid("only a token that is minted from a run has a status list"));
        }
        let mut draft = Draft::new(Some(self), key, terms)?;
        let (leaf, parent) = (self.leaf()?.1, draft.hops.last().ok_or_else(empty)?);
        let now = seconds(system_now()?);
        hops::check_times(self.read()?, &draft.hops, Profile::V02, now)?;
        let total = parent.authority.parts().ceilings.iter().find(|c| c.total().is_some());
        if let (Some(total), Some(name)) = (total, terms.audience.as_deref())
            && leaf.audiences() != [name.into()]
        {
            return Err(invalid(format!(
                "the budget on {} could be spent twice, at its audience and at {}: accept the \
                 chain, and mint a share from its guard",
                quoted(&total.field),
                quoted(name),
            )));
        }
        let authority = parent.authority.meet(&request.anchored()?);
        let authority = with_shares(&authority, &Object::new(), &terms.budgets()?)?;
        draft.claims.insert("jti", unique()?);
        let (input, _) = draft.finish(&authority, now, request.ttl().map(|ttl| now + ttl))?;
        draft.sign(input, key)
    }
}

/// A token that is being written.
struct Draft<'a> {
    terms: &'a Terms,
    above: Option<&'a Chain>,
    hops: Vec<Hop>,
    depth: usize,
    max_tokens: usize,
    holder: String,
    header: Object,
    claims: Object,
}

impl<'a> Draft<'a> {
    fn new(
        above: Option<&'a Chain>,
        key: &dyn Signer,
        terms: &'a Terms,
    ) -> Result<Draft<'a>, Error> {
        let public = key.verifying_key();
        let holder = Some(terms.holder.as_ref().unwrap_or(&public));
        let holder = holder.filter(|holder| holder.algorithm() != Algorithm::Hs256);
        let holder =
            holder.ok_or_else(|| invalid("name a holder: an HS256 secret cannot be one"))?;
        let holder = holder.thumbprint();
        let hops = above.map(|chain| hops::read(chain, Profile::V02, |_| Ok(()))).transpose()?;
        let hops = hops.map(|(hops, ())| hops).unwrap_or_default();
        let max_tokens = hops.last().map_or(MAX_TOKENS, |hop| hop.max_tokens.min(MAX_TOKENS));
        let depth = hops.len();
        if depth >= max_tokens {
            return Err(DepthInvalid
                .because(format!("the chain allows only {depth} tokens"))
                .into());
        }

        let mut header = jws::header("at+jwt", &public, terms.eddsa);
        header.insert("c14n", "JCS");
        header.insert("kid", public.thumbprint());
        let mut claims = Object::new();
        if let Some(chain) = above {
            let (tokens, (_, parent)) = (chain.read()?, chain.leaf()?);
            claims = inherited(parent);
            if !tokens.first().is_some_and(|root| root.is_signed_by(&public)) {
                if parent.holder() != Some(public.thumbprint()) {
                    return Err(invalid(
                        "this key neither holds the last token nor signed the first",
                    ));
                }
                header.insert("jwk", public.to_jwk());
            }
        }
        claims.insert("cnf", Object::from([("jkt", holder.as_str())]));
        claims.insert("del_depth", depth);
        for (name, given) in [("aud", &terms.audience), ("client_id", &terms.agent)] {
            given.iter().for_each(|given| claims.insert(name, given.as_str()));
        }
        Ok(Draft { terms, above, hops, depth, max_tokens, holder, header, claims })
    }

    fn default_to(&mut self, claim: &str, name: &str) -> Result<(), Error> {
        if self.claims.get(claim).is_none() {
            if name.is_empty() {
                return Err(invalid(
                    "a token needs its root agent and its principal to have names",
                ));
            }
            self.claims.insert(claim, name);
        }
        Ok(())
    }

    /// The text to sign, and when the token ends.
    fn finish(
        &mut self,
        authority: &core::Authority,
        now: f64,
        deadline: Option<f64>,
    ) -> Result<(String, f64), Error> {
        let (terms, parent) = (self.terms, self.hops.last());
        if terms.principal.is_some() && terms.principal.as_deref() != text(&self.claims, "sub") {
            return Err(invalid("the token's principal is already settled, and is another"));
        }
        if terms.ttl.is_some_and(|ttl| !(ttl >= 1.0 && ttl.is_finite())) {
            return Err(invalid("a token's ttl must be at least 1 second"));
        }
        let ends = [deadline, terms.ttl.map(|ttl| now + ttl), parent.map(|hop| hop.expires)];
        let expires =
            ends.into_iter().flatten().reduce(f64::min).unwrap_or(now + DEFAULT_TTL).floor();
        if expires <= now {
            let reason = Reason::new(ReasonCode::TtlExpired, "the token would have no time left");
            return Err(Error::refused(None, reason, Object::new()));
        }

        let parent = parent.map(|hop| (&hop.detail, &hop.authority));
        let authority = match parent {
            Some((_, above)) => &above.meet(authority),
            None => authority,
        };
        self.claims.insert("authorization_details", Detail::write(authority, self.depth, parent)?);
        self.claims.insert("exp", expires);
        self.claims.insert("iat", now.floor());
        let input = jws::signing_input(&self.header, &self.claims)?;
        // With room for the longest signature.
        if input.len() + 87 > MAX_TOKEN_BYTES {
            return Err(invalid(format!("the token would be over {MAX_TOKEN_BYTES} bytes")));
        }
        Ok((input, expires))
    }

    fn sign(&self, input: String, key: &dyn Signer) -> Result<Chain, Error> {
        let above = self.above.map(Chain::tokens).unwrap_or_default();
        Ok(Chain::new(above.iter().cloned().chain([jws::sign(input, key)?])))
    }
}

/// The claims that a token takes from its parent.
fn inherited(parent: &Token) -> Object {
    let claim = |name| parent.claims.get(name).cloned().unwrap_or_default();
    let sender = Some(claim("client_id")).filter(|name| name.as_str() != Some(""));
    Object::from([
        ("aud", claim("aud")),
        ("client_id", claim("client_id")),
        ("iss", sender.unwrap_or_else(|| claim("iss"))),
        ("par_hash", parent.hash.as_str().into()),
        ("sub", claim("sub")),
    ])
}

/// The chain that `guard`'s authority came in, if it came in one.
fn received_chain(guard: &Guard) -> Result<Option<Chain>, Error> {
    let origins: Vec<_> = guard
        .look(|state, node, _| state.lineage(node.id).flat_map(|n| n.origin.clone()).collect())?;
    if origins.iter().any(|origin| origin.token.is_none()) {
        return Err(invalid("this run came in a bearer token, which cannot be extended"));
    }
    let tokens = origins.iter().rev().flat_map(|origin| &origin.token);
    Ok((!origins.is_empty()).then(|| Chain::new(tokens.map(|token| token.as_str()))))
}

/// `authority` with each total cut to its share, and bound by `budgets` too.
fn with_shares(
    authority: &core::Authority,
    shares: &Object,
    budgets: &[Ceiling],
) -> Result<core::Authority, Error> {
    let mut parts: Parts = authority.parts().clone();
    for ceiling in &mut parts.ceilings {
        if let (Bound::Calls(limit, _) | Bound::Budget(limit), Some(Value::Number(share))) =
            (&mut ceiling.bound, shares.get(&ceiling.key))
        {
            *limit = *share;
        }
    }
    parts.ceilings.extend_from_slice(budgets);
    Ok(core::Authority::new(parts)?)
}

fn unique() -> Result<String, Error> {
    Ok(jws::encode(&random_bytes::<12>()?))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::Invalid(message.into())
}
