//! The compact signed form that tokens, proofs and status lists share.

use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use subgrant_core::digest::Digest;

use crate::keys::{self, Algorithm, Signer, VerifyingKey};
use crate::{Error, Object, Value};

/// The names in a header's `alg` that a verifier accepts.
#[derive(Clone, Debug)]
pub(super) struct Accepted(Vec<&'static str>);

impl Accepted {
    const KNOWN: [&str; 4] = ["Ed25519", "EdDSA", "ES256", "HS256"];

    pub(super) fn all() -> Accepted {
        Accepted(Accepted::KNOWN.into())
    }

    pub(super) fn only(names: &[String]) -> Result<Accepted, Error> {
        let known = |name: &String| Accepted::KNOWN.into_iter().find(|known| known == name);
        let names: Option<Vec<_>> = names.iter().map(known).collect();
        let why = || format!("list one or more of the algorithms {}", Accepted::KNOWN.join(", "));
        names.filter(|names| !names.is_empty()).map(Accepted).ok_or_else(|| Error::Invalid(why()))
    }

    /// Fails with a clause that follows the name of what was signed.
    pub(super) fn check(&self, header: &Object) -> Result<(), &'static str> {
        let is_listed = text(header, "alg").is_some_and(|alg| self.0.contains(&alg));
        if is_listed { Ok(()) } else { Err("has an `alg` that this verifier does not accept") }
    }
}

/// A compact JWS, split and decoded.
pub(super) struct Parts<'a> {
    /// The first two parts, with the dot between them.
    pub(super) signed: &'a str,
    pub(super) header: Vec<u8>,
    pub(super) claims: Vec<u8>,
    pub(super) signature: Vec<u8>,
}

pub(super) fn split(text: &str) -> Option<Parts<'_>> {
    let (signed, signature) = text.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    // A signature that differs only in its unused bits is a wrong one, and no other spelling.
    let signature = decode(signature).or_else(|| is_base64url(signature).then(Vec::new))?;
    Some(Parts { signed, header: decode(header)?, claims: decode(claims)?, signature })
}

/// A JWT that need not be canonical. Nothing has checked its signature.
pub(super) struct Jwt<'a> {
    pub(super) header: Object,
    pub(super) claims: Object,
    parts: Parts<'a>,
}

impl Jwt<'_> {
    pub(super) fn read<'a>(text: &'a str, typ: &str) -> Option<Jwt<'a>> {
        let parts = split(text)?;
        let [header, claims] = [&parts.header, &parts.claims].map(|b| serde_json::from_slice(b));
        let jwt = Jwt { header: header.ok()?, claims: claims.ok()?, parts };
        is_plain_header(&jwt.header, typ).then_some(jwt)
    }

    pub(super) fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        verifies(key, &self.header, self.parts.signed, &self.parts.signature)
    }
}

/// Whether `header` is of this type, and demands no extension.
pub(super) fn is_plain_header(header: &Object, typ: &str) -> bool {
    let found = text(header, "typ").unwrap_or_default();
    found.strip_prefix("application/").unwrap_or(found).eq_ignore_ascii_case(typ)
        && header.get("crit").is_none()
}

/// Whether `key` made the signature, by the algorithm that `header` names.
pub(super) fn verifies(
    key: &VerifyingKey,
    header: &Object,
    signed: &str,
    signature: &[u8],
) -> bool {
    let alg = text(header, "alg").map(|alg| if alg == "EdDSA" { "Ed25519" } else { alg });
    alg == Some(key.algorithm().as_str()) && key.verifies(signed.as_bytes(), signature)
}

/// The start of a header. `eddsa` gives Ed25519 its older name.
pub(super) fn header(typ: &str, key: &VerifyingKey, eddsa: bool) -> Object {
    let alg = match key.algorithm() {
        Algorithm::Ed25519 if eddsa => "EdDSA",
        other => other.as_str(),
    };
    Object::from([("alg", alg), ("typ", typ)])
}

/// The text to sign.
pub(super) fn signing_input(header: &Object, claims: &Object) -> Result<String, Error> {
    with_claims(&encode_part(header)?, claims)
}

/// As [`signing_input`], for a header that [`encode_part`] has written already.
pub(super) fn with_claims(header: &str, claims: &Object) -> Result<String, Error> {
    Ok([header, ".", &encode_part(claims)?].concat())
}

pub(super) fn encode_part(part: &Object) -> Result<String, Error> {
    let mut json = String::with_capacity(512);
    part.write_canonical(&mut json).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(encode(json.as_bytes()))
}

pub(super) fn sign(mut input: String, signer: &dyn Signer) -> Result<String, Error> {
    let signature = keys::signature(signer, input.as_bytes())?;
    input.push('.');
    BASE64_URL_SAFE_NO_PAD.encode_string(signature, &mut input);
    Ok(input)
}

pub(super) fn encode(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

pub(super) fn is_base64url(text: &str) -> bool {
    const ANY_LAST_BITS: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::URL_SAFE,
        NO_PAD.with_decode_allow_trailing_bits(true),
    );
    ANY_LAST_BITS.decode(text).is_ok()
}

/// SHA-256 in base64url.
pub(super) fn hash(text: &str) -> String {
    encode(&Digest::of(&[text.as_bytes()]).0)
}

pub(super) fn text<'a>(members: &'a Object, name: &str) -> Option<&'a str> {
    members.get(name)?.as_str()
}

pub(super) fn number(members: &Object, name: &str) -> Option<f64> {
    Some(members.get(name)?.as_number()?.get())
}

/// A member that counts as absent when it is null.
pub(super) fn given<'a>(members: &'a Object, name: &str) -> Option<&'a Value> {
    members.get(name).filter(|value| **value != Value::Null)
}
