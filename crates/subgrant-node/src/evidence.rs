//! `subgrant/evidence`.

use std::io::{Cursor, Read};

use subgrant::evidence::{Export, Verifier, Witnesses};
use subgrant::keys::SigningKey;
use subgrant::{Error, Store, StoreError, Value};

use crate::keys::publics;
use crate::message::{Given, Operation, Outcome, answer};

pub(crate) const OPERATIONS: &[(&str, Operation)] = &[("verify", verify), ("export", export)];

/// The name and the contents of a file, of a guard's ledger, or of bytes.
fn source(given: &Given) -> Result<(&str, Box<dyn Read + Send>), Error> {
    if let Some(path) = given.optional("file")? {
        let file = std::fs::File::open(path).map_err(|e| StoreError::at(path.as_ref(), &e))?;
        return Ok((path, Box::new(file)));
    }
    let bytes = match given.bytes("bytes")? {
        Some(bytes) => bytes,
        None => given.guard(0)?.ledger_text()?.into(),
    };
    Ok(("the ledger", Box::new(Cursor::new(bytes))))
}

/// Verifies and, given `page`, writes a report there.
fn verify(given: Given) -> Outcome {
    let mut verifier = Verifier::new().open(given.flag("open")?).strict(given.flag("strict")?);
    verifier = verifier.allow_unenforced(given.flag("allowUnenforced")?);
    verifier = publics(&given, "keys")?.into_iter().fold(verifier, Verifier::key);
    verifier = given.optional("head")?.into_iter().try_fold(verifier, Verifier::head)?;
    if let Some(path) = given.optional("witnessKeys")? {
        verifier = verifier.witnesses(Witnesses::load(path)?);
    }
    let (name, source) = source(&given)?;
    answer(Value::of(&match given.optional("page")? {
        Some(page) => verifier.report(name, source, page)?,
        None => verifier.verify_named(name, source)?,
    }))
}

fn export(given: Given) -> Outcome {
    let (name, source) = source(&given)?;
    let signer = given.signer(1).or_else(|_| {
        let ledger = given.optional("file")?.unwrap_or_default();
        Ok::<_, Error>(
            std::sync::Arc::new(SigningKey::for_ledger(ledger, &Store::from_env()?)?) as _
        )
    })?;
    let export = Export::new(&*signer).format(given.parsed("format")?.unwrap_or_default());
    answer(Value::of(&export.redact(given.flag("redact")?).write(
        name,
        source,
        given.text("to")?,
    )?))
}
