//! A chain as it travels, and the reading of its tokens.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::RejectionCode::{DepthInvalid, DuplicateMember, Malformed, NonCanonical, NonFinite};
use super::detail::has_stray_wide_number;
use super::proof::Presenter;
use super::{Rejection, RejectionCode, jws};
use crate::keys::VerifyingKey;
use crate::{Object, Value};

pub(super) const MAX_TOKENS: usize = 32;
pub(super) const MAX_TOKEN_BYTES: usize = 64 << 10;

/// Delegation tokens, root first. Nothing has checked them: that takes a [`Verifier`](super::Verifier).
///
/// ```
/// # use subgrant::keys::{Algorithm, Signer, SigningKey};
/// # let key = SigningKey::generate(Algorithm::Ed25519)?;
/// # let authority = subgrant::Authority::builder().scopes(["pay.*"]).build()?;
/// # let sender = subgrant::Guard::issue("finance", &authority).start()?;
/// # let terms = subgrant::token::Terms::new().audience("payments");
/// # let chain = subgrant::token::mint(&sender, &key, &terms)?;
/// use subgrant::Authority;
/// use subgrant::token::Terms;
///
/// // Its holder passes on a part of it, with no run and no network.
/// let refunds = Authority::builder().scopes(["pay.refund"]).build()?;
/// let narrower = chain.narrow(&key, &refunds, &Terms::new().agent("refunder"))?;
/// assert_eq!(narrower.tokens().len(), chain.tokens().len() + 1);
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chain(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    tokens: Vec<String>,
    read: OnceLock<Result<Vec<Token>, Rejection>>,
    /// For the first key to present the chain, which is nearly always the only one.
    presenter: OnceLock<Presenter>,
}

/// One token, known to be canonical.
#[derive(Debug)]
pub(super) struct Token {
    pub(super) header: Object,
    pub(super) claims: Object,
    /// What a child's `par_hash` must be.
    pub(super) hash: String,
    signed: String,
    signature: Vec<u8>,
}

impl Chain {
    /// The chain of these tokens, root first.
    pub fn new(tokens: impl IntoIterator<Item = impl Into<String>>) -> Chain {
        let tokens = tokens.into_iter().map(Into::into).collect();
        Chain(Arc::new(Inner { tokens, read: OnceLock::new(), presenter: OnceLock::new() }))
    }

    /// Reads a JSON array of tokens.
    pub fn from_value(value: &Value) -> Result<Chain, Rejection> {
        let tokens = value.as_array().and_then(|all| all.iter().map(Value::as_str).collect());
        let tokens: Vec<&str> =
            tokens.ok_or_else(|| Malformed.because("a chain must be a list of strings"))?;
        Ok(Chain::new(tokens))
    }

    /// The tokens, root first.
    pub fn tokens(&self) -> &[String] {
        &self.0.tokens
    }

    /// The JSON array of the tokens.
    pub fn to_value(&self) -> Value {
        self.tokens().iter().map(String::as_str).collect()
    }

    /// Each token's `header`, `claims` and `hash`, for people. It verifies nothing.
    pub fn inspect(&self) -> Result<Vec<Object>, Rejection> {
        let describe = |token: &Token| {
            let (header, claims) = (token.header.clone().into(), token.claims.clone().into());
            let hash = Value::from(token.hash.as_str());
            Object::from([("header", header), ("claims", claims), ("hash", hash)])
        };
        Ok(self.read()?.iter().map(describe).collect())
    }

    /// The chain's size in bytes, if it is within the limits.
    pub(super) fn size(&self) -> Result<usize, Rejection> {
        let tokens = self.tokens();
        if tokens.len() > MAX_TOKENS {
            return Err(DepthInvalid.because(format!("a chain has at most {MAX_TOKENS} tokens")));
        }
        match tokens.iter().position(|token| token.len() > MAX_TOKEN_BYTES) {
            Some(index) => Err(Malformed.at(index, format!("is over {MAX_TOKEN_BYTES} bytes"))),
            None if tokens.is_empty() => Err(empty()),
            None => Ok(tokens.iter().map(String::len).sum()),
        }
    }

    pub(super) fn read(&self) -> Result<&[Token], Rejection> {
        let read = self.0.read.get_or_init(|| {
            self.size()?;
            let read = |(index, text): (usize, &String)| {
                Token::read(text).map_err(|(code, fault)| code.at(index, fault))
            };
            self.tokens().iter().enumerate().map(read).collect()
        });
        read.as_deref().map_err(Clone::clone)
    }

    /// The last token, as written and as read.
    pub(super) fn leaf(&self) -> Result<(&str, &Token), Rejection> {
        self.tokens().last().map(String::as_str).zip(self.read()?.last()).ok_or_else(empty)
    }

    pub(super) fn presenter(&self) -> &OnceLock<Presenter> {
        &self.0.presenter
    }
}

pub(super) fn empty() -> Rejection {
    Malformed.because("the chain is empty")
}

impl PartialEq for Chain {
    fn eq(&self, other: &Chain) -> bool {
        self.tokens() == other.tokens()
    }
}

impl Eq for Chain {}

impl Hash for Chain {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The end of the last signature tells chains apart, and a whole token is slow to hash.
        let last = self.tokens().last().map_or(&[][..], String::as_bytes);
        last.rchunks(32).next().hash(state);
    }
}

type Fault = (RejectionCode, &'static str);

const NOT_CANONICAL: Fault = (NonCanonical, "is not canonical JSON");
const NOT_JSON: Fault = (Malformed, "is not JSON, or holds a number beyond ±(2^53-1)");
const NOT_FINITE: Fault = (NonFinite, "holds a number that is not finite");

impl Token {
    fn read(text: &str) -> Result<Token, Fault> {
        let parts = jws::split(text).ok_or((Malformed, "is not three parts of base64url"))?;
        let (header, claims) = (parse(&parts.header)?, parse(&parts.claims)?);
        let object = |parsed: Result<Value, Fault>| match parsed {
            Ok(Value::Object(members)) => Ok(Ok(members)),
            Ok(_) => Err((Malformed, "has a part that is not a JSON object")),
            Err(later) => Ok(Err(later)),
        };
        let (header, claims) = (object(header)?, object(claims)?);
        Ok(Token {
            header: canonical(header?, &parts.header)?,
            claims: canonical(claims?, &parts.claims)?,
            hash: jws::hash(parts.signed),
            signed: parts.signed.into(),
            signature: parts.signature,
        })
    }

    pub(super) fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        jws::verifies(key, &self.header, &self.signed, &self.signature)
    }

    /// The thumbprint of the key that holds the token.
    pub(super) fn holder(&self) -> Option<String> {
        let cnf = self.claims.get("cnf")?;
        match cnf.get("jkt") {
            Some(thumbprint) => thumbprint.as_str().map(Into::into),
            None => Some(VerifyingKey::from_jwk(cnf.get("jwk")?).ok()?.thumbprint()),
        }
    }

    /// The members of `aud`, which may be one string.
    pub(super) fn audiences(&self) -> &[Value] {
        let aud = self.claims.get("aud");
        aud.map_or(&[], |aud| aud.as_array().unwrap_or(std::slice::from_ref(aud)))
    }
}

/// The inner fault is one that the draft reports only when it comes to canonicalise.
fn parse(bytes: &[u8]) -> Result<Result<Value, Fault>, Fault> {
    let error = match Value::parse(bytes) {
        Ok(Value::Object(members)) if has_stray_wide_number(&members) => return Err(NOT_JSON),
        Ok(value) => return Ok(Ok(value)),
        Err(error) => error,
    };
    // The parser tells its faults apart only in words, and by where it stopped.
    let message = error.to_string();
    let line = bytes.split(|byte| *byte == b'\n').nth(error.line().saturating_sub(1));
    let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
    let stopped_at = |word: &[u8]| rest.is_some_and(|rest| rest.starts_with(word));
    let says = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
    if says(&["the member "]) {
        Err((DuplicateMember, "repeats a member of an object"))
    } else if says(&["number out of range"]) {
        Ok(Err(NOT_FINITE))
    } else if says(&["lone leading surrogate", "unexpected end of hex escape"]) {
        Ok(Err(NOT_CANONICAL))
    } else if says(&["expected value", "invalid number"]) && stopped_at(b"Infinity")
        || says(&["expected value"]) && stopped_at(b"NaN")
    {
        Err(NOT_FINITE)
    } else {
        Err(NOT_JSON)
    }
}

fn canonical(members: Object, bytes: &[u8]) -> Result<Object, Fault> {
    let mut written = String::with_capacity(bytes.len());
    let is_same = members.write_canonical(&mut written).is_ok() && written.as_bytes() == bytes;
    if is_same { Ok(members) } else { Err(NOT_CANONICAL) }
}
