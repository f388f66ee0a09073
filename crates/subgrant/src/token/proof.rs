//! Proof of possession (DPoP, RFC 9449), which ties a chain to one request by one key.

use std::sync::OnceLock;

use subgrant_core::digest::Digest;
use subgrant_core::time::Timestamp;
use url::Url;

use super::RejectionCode::{HolderBindingFailed, Malformed, NoDelegationChain};
use super::jws::{self, Accepted, number, text};
use super::{Chain, LEEWAY, Rejection, instant, seconds, system_now};
use crate::keys::{Algorithm, Signer, VerifyingKey};
use crate::platform::random_bytes;
use crate::{Error, Object, Value};

const TYPE: &str = "dpop+jwt";
const MAX_PROOF_BYTES: usize = 16 << 10;

/// What a proof is made for. The sender and the receiver each describe the same request.
///
/// ```
/// # use subgrant::keys::{Algorithm, Signer, SigningKey};
/// # let key = SigningKey::generate(Algorithm::Ed25519)?;
/// # let authority = subgrant::Authority::builder().scopes(["pay.*"]).build()?;
/// # let sender = subgrant::Guard::issue("finance", &authority).start()?;
/// # let terms = subgrant::token::Terms::new().audience("payments");
/// # let chain = subgrant::token::mint(&sender, &key, &terms)?;
/// # let verifier = subgrant::token::Verifier::builder().trust(key.verifying_key());
/// # let verifier = verifier.audience("payments").store(subgrant::Store::memory()).build()?;
/// use serde_json::json;
/// use subgrant::token::Request;
///
/// let refund = |amount| Request::call("refund", &json!({"amount": amount}).into());
/// let presented = chain.present(&key, &refund(20))?;
/// assert!(verifier.accept(&presented, &refund(2_000)).is_err());
/// assert!(verifier.accept(&presented, &refund(20)).is_ok());
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    target: Target,
    nonce: Option<String>,
}

#[derive(Clone, Debug)]
enum Target {
    Url(String),
    /// The hash of the parameters, if they have a canonical form.
    Params(Option<String>),
}

impl Request {
    /// An HTTP request. Its query, headers and body are not covered.
    pub fn http(method: &str, url: &str) -> Request {
        Request { method: method.into(), target: Target::Url(bare(url).into()), nonce: None }
    }

    /// A call of `method` with these parameters at the chain's audience, over any transport.
    pub fn call(method: &str, params: &Value) -> Request {
        let hash = params.to_canonical().ok().map(|text| jws::hash(&text));
        Request { method: method.into(), target: Target::Params(hash), nonce: None }
    }

    /// An MCP request with these `params`. A tool call is bound by its `name` and `arguments`.
    pub fn mcp(method: &str, params: &Value) -> Request {
        let named = ["name", "uri"].map(|name| (name, params.get(name).cloned()));
        let mut bound: Object = named.into_iter().filter(|(_, value)| value.is_some()).collect();
        let arguments = params.get("arguments").filter(|given| **given != Value::Null);
        bound.insert("arguments", arguments.cloned().unwrap_or(Object::new().into()));
        Request::call(method, &bound.into())
    }

    /// A nonce that the server gave out, which the proof must repeat.
    pub fn nonce(mut self, nonce: &str) -> Request {
        self.nonce = Some(nonce.into());
        self
    }
}

/// A chain and its proof, as one request carries them: `{"v": 1, "chain": [...], "proof": "..."}`.
///
/// ```
/// # use subgrant::keys::{Algorithm, Signer, SigningKey};
/// # let key = SigningKey::generate(Algorithm::Ed25519)?;
/// # let authority = subgrant::Authority::builder().scopes(["pay.*"]).build()?;
/// # let sender = subgrant::Guard::issue("finance", &authority).start()?;
/// # let terms = subgrant::token::Terms::new().audience("payments");
/// # let chain = subgrant::token::mint(&sender, &key, &terms)?;
/// use subgrant::Value;
/// use subgrant::token::{Presentation, Request};
///
/// let request = Request::http("POST", "https://payments.example/refunds");
/// let sent = chain.present(&key, &request)?.to_value().to_string();
///
/// let received = Presentation::from_value(Some(&Value::parse(sent.as_bytes())?))?;
/// assert_eq!(received.chain().tokens(), chain.tokens());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Presentation {
    chain: Chain,
    proof: Option<String>,
}

impl Presentation {
    /// A chain with a DPoP proof from anywhere.
    pub fn new(chain: Chain, proof: Option<&str>) -> Presentation {
        Presentation { chain, proof: proof.map(Into::into) }
    }

    /// Reads what a request carried, if it carried anything.
    pub fn from_value(carried: Option<&Value>) -> Result<Presentation, Rejection> {
        let carried = carried.filter(|carried| **carried != Value::Null).ok_or_else(|| {
            NoDelegationChain.because("no token arrived: none was sent, or a gateway dropped it")
        })?;
        let is_known = carried.get("v").is_none_or(|version| *version == Value::from(1));
        let chain = carried.get("chain").filter(|_| is_known);
        let chain = chain.ok_or_else(|| Malformed.because("expected `v` 1 and a `chain`"))?;
        let proof = carried.get("proof").and_then(Value::as_str);
        Ok(Presentation::new(Chain::from_value(chain)?, proof))
    }

    /// The form that [`Presentation::from_value`] reads.
    pub fn to_value(&self) -> Value {
        let (chain, proof) = (self.chain.to_value(), self.proof().into());
        Object::from([("chain", chain), ("proof", proof), ("v", 1.into())]).into()
    }

    /// The tokens.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The DPoP proof.
    pub fn proof(&self) -> Option<&str> {
        self.proof.as_deref()
    }
}

impl Chain {
    /// The chain with a fresh proof, good for this one request within the next minute.
    ///
    /// `key` holds the last token or, where that is the receiver's to hold, signed it.
    pub fn present(&self, key: &dyn Signer, request: &Request) -> Result<Presentation, Error> {
        let (leaf, public) = (self.leaf()?.1, key.verifying_key());
        let presenter = match self.presenter().get() {
            Some(known) if known.key == public => known,
            _ => &Presenter::new(self, public)?,
        };
        self.presenter().get_or_init(|| presenter.clone());
        let mut claims = Object::from([
            ("ath", Value::from(presenter.ath.as_str())),
            ("htm", request.method.as_str().into()),
            ("iat", seconds(system_now()?).floor().into()),
            ("jti", jws::encode(&random_bytes::<16>()?).into()),
        ]);
        match &request.target {
            Target::Url(url) => claims.insert("htu", url.as_str()),
            Target::Params(Some(hash)) => {
                claims.insert("htu", leaf.audiences().first().cloned());
                claims.insert("req", hash.as_str());
            }
            Target::Params(None) => {
                let why = "its parameters are not plain JSON with integers of at most 64 bits";
                return Err(Error::Invalid(format!("the request cannot be signed: {why}")));
            }
        }
        request.nonce.iter().for_each(|nonce| claims.insert("nonce", nonce.as_str()));
        let proof = jws::sign(jws::with_claims(&presenter.header, &claims)?, key)?;
        Ok(Presentation { chain: self.clone(), proof: Some(proof) })
    }
}

/// What is the same in every proof that one key makes for one chain.
#[derive(Clone, Debug)]
pub(super) struct Presenter {
    key: VerifyingKey,
    /// As it is written in a proof.
    header: String,
    /// The hash of the whole last token.
    ath: String,
}

impl Presenter {
    fn new(chain: &Chain, key: VerifyingKey) -> Result<Presenter, Error> {
        if key.algorithm() == Algorithm::Hs256 {
            return Err(Error::Invalid("an HS256 secret cannot prove possession".into()));
        }
        let (written, leaf) = chain.leaf()?;
        let mut header = jws::header(TYPE, &key, text(&leaf.header, "alg") == Some("EdDSA"));
        header.insert("jwk", key.to_jwk());
        Ok(Presenter { key, header: jws::encode_part(&header)?, ath: jws::hash(written) })
    }
}

/// What a chain demands of a proof.
#[derive(Debug)]
pub(super) struct Binding {
    /// The hash of the whole last token.
    ath: String,
    /// The thumbprints of the keys that may present it.
    presenters: Vec<String>,
    /// The header of the first proof that one of those keys signed. Reading its key is slow.
    known: OnceLock<Header>,
}

/// A proof's header, whose algorithm is accepted and whose key may present the chain.
#[derive(Clone, Debug)]
struct Header {
    written: Vec<u8>,
    members: Object,
    key: VerifyingKey,
}

const NOT_A_PROOF: &str = "is not a DPoP JWT";
const WRONG_KEY: &str = "is not signed by the key that the last token names";

/// A proof that holds, unless it was used before.
pub(super) struct Proof {
    pub(super) id: Digest,
    pub(super) expires: Timestamp,
}

impl Binding {
    pub(super) fn new(leaf: &str, presenters: Vec<String>) -> Binding {
        Binding { ath: jws::hash(leaf), presenters, known: OnceLock::new() }
    }

    /// Step 6, apart from the test for a replay, which the ledger makes.
    pub(super) fn check(
        &self,
        proof: Option<&str>,
        request: &Request,
        audience: Option<&str>,
        accepted: &Accepted,
        now: f64,
    ) -> Result<Proof, Rejection> {
        let refuse =
            |fault| HolderBindingFailed.because(format!("the proof of possession {fault}"));
        let proof = proof.ok_or_else(|| refuse("is missing"))?;
        let claims = self.signed_claims(proof, accepted).map_err(refuse)?;

        let claim = |name| text(&claims, name);
        let is_for_target = claim("htu").is_some_and(|htu| match &request.target {
            Target::Url(url) => is_same_url(htu, url),
            Target::Params(hash) => {
                let is_ours = audience.is_none_or(|audience| audience == htu);
                is_ours && hash.is_some() && claim("req") == hash.as_deref()
            }
        });
        let issued = number(&claims, "iat").filter(|issued| (now - issued).abs() <= LEEWAY);
        let id = claim("jti").filter(|id| !id.is_empty());
        Err(refuse(match (issued, id) {
            _ if claim("ath") != Some(&self.ath) => "was made for another token",
            _ if claim("htm") != Some(&request.method) || !is_for_target => {
                "was made for another request"
            }
            _ if request.nonce.is_some() && claim("nonce") != request.nonce.as_deref() => {
                "lacks the server's nonce"
            }
            (None, _) => "is more than a minute from this host's time",
            (_, None) => "has no `jti`",
            (Some(issued), Some(id)) => {
                let id = Digest::of(&[self.ath.as_bytes(), id.as_bytes()]);
                return Ok(Proof { id, expires: instant(issued + LEEWAY) });
            }
        }))
    }

    /// The claims of `proof`, if a key that may present the chain signed them.
    fn signed_claims(&self, proof: &str, accepted: &Accepted) -> Result<Object, &'static str> {
        let parts = (proof.len() <= MAX_PROOF_BYTES).then(|| jws::split(proof)).flatten();
        let parts = parts.ok_or(NOT_A_PROOF)?;
        let claims = serde_json::from_slice(&parts.claims).map_err(|_| NOT_A_PROOF)?;
        let header = match self.known.get() {
            Some(known) if known.written == parts.header => known,
            _ => &self.read_header(&parts.header, accepted)?,
        };
        if !jws::verifies(&header.key, &header.members, parts.signed, &parts.signature) {
            return Err(WRONG_KEY);
        }
        self.known.get_or_init(|| header.clone());
        Ok(claims)
    }

    fn read_header(&self, written: &[u8], accepted: &Accepted) -> Result<Header, &'static str> {
        let members: Object = serde_json::from_slice(written).map_err(|_| NOT_A_PROOF)?;
        if !jws::is_plain_header(&members, TYPE) {
            return Err(NOT_A_PROOF);
        }
        accepted.check(&members)?;
        let jwk = members.get("jwk").filter(|jwk| jwk.get("d").is_none());
        let key = jwk.and_then(|jwk| VerifyingKey::from_jwk(jwk).ok());
        let key = key.filter(|key| self.presenters.contains(&key.thumbprint())).ok_or(WRONG_KEY)?;
        Ok(Header { written: written.into(), members, key })
    }
}

/// `url` without its query and fragment.
fn bare(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

fn is_same_url(claimed: &str, url: &str) -> bool {
    let claimed = bare(claimed);
    claimed == url || Url::parse(claimed).is_ok_and(|claimed| Url::parse(url) == Ok(claimed))
}
