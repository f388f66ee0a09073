//! Keys, and signers written in JavaScript.

use std::sync::Arc;

use subgrant::keys::{Algorithm, KeyError, Signer, SigningKey, VerifyingKey};
use subgrant::{Error, Object, Value};

use crate::message::{Given, Handle, Operation, Outcome, Reply, answer, ask, invalid, made};

pub(crate) const OPERATIONS: &[(&str, Operation)] = &[
    ("generateKey", |it| private(SigningKey::generate(it.text("alg")?.parse()?)?)),
    ("parseKey", |it| private(SigningKey::parse(it.text("text")?)?)),
    ("loadKey", |it| private(SigningKey::load(it.text("path")?)?)),
    ("secretKey", secret),
    ("saveKey", |it| Ok(it.key(0)?.save(it.text("path")?).map(|_| Reply::none())?)),
    ("publicKey", |it| answer(described(&public(it.value("key").unwrap_or(&Value::Null))?))),
    ("signer", signer),
    ("reply", reply),
];

fn private(key: SigningKey) -> Outcome {
    let facts = described(&key.verifying_key());
    made(Handle::Key(key.into()), facts)
}

fn secret(given: Given) -> Outcome {
    private(SigningKey::from_bytes(Algorithm::Hs256, &given.bytes("secret")?.unwrap_or_default())?)
}

fn described(key: &VerifyingKey) -> Object {
    Object::from([
        ("alg", key.algorithm().as_str().into()),
        ("thumbprint", key.thumbprint().into()),
        ("hex", key.to_hex().into()),
        ("pem", key.to_pem().ok().into()),
        ("jwk", key.to_jwk()),
    ])
}

/// A public key's text or file, `{bytes}` or `{secret}` in hex, or a JWK.
pub(crate) fn public(key: &Value) -> Result<VerifyingKey, Error> {
    let hex = |name| key.get(name).and_then(Value::as_str).map(const_hex::decode).transpose();
    Ok(match (key.as_str(), hex("bytes").map_err(invalid)?, hex("secret").map_err(invalid)?) {
        (Some(text), ..) => VerifyingKey::parse_or_load(text),
        (_, Some(bytes), _) => VerifyingKey::from_bytes(&bytes),
        (.., Some(secret)) => VerifyingKey::hs256(&secret),
        _ => VerifyingKey::from_jwk(key),
    }?)
}

pub(crate) fn publics(given: &Given, name: &str) -> Result<Vec<VerifyingKey>, Error> {
    given.value(name).and_then(Value::as_array).unwrap_or_default().iter().map(public).collect()
}

/// A key that JavaScript holds, such as a client of a KMS.
struct UsersSigner {
    /// The package's name for it.
    helper: String,
    public: VerifyingKey,
}

fn signer(given: Given) -> Outcome {
    let public = public(given.value("key").unwrap_or(&Value::Null))?;
    let signer = UsersSigner { helper: given.text("helper")?.into(), public };
    made(Handle::Signer(Arc::new(signer)), Value::Null)
}

impl Signer for UsersSigner {
    fn verifying_key(&self) -> VerifyingKey {
        self.public.clone()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let signed = ask(vec![self.helper.clone(), const_hex::encode(message)]);
        let signed = signed.and_then(|hex| const_hex::decode(hex).map_err(|e| e.to_string()));
        signed.map_err(|error| KeyError::new(format!("the signer failed: {error}")))
    }
}

/// Answers a question that [`ask`] put.
fn reply(given: Given) -> Outcome {
    if let Some(Handle::Answer(sender)) = given.handle(0) {
        let failure = || given.text("error").unwrap_or("its answer is not text").into();
        let _ = sender.send(given.text("text").map(Into::into).map_err(|_| failure()));
    }
    Ok(Reply::none())
}
