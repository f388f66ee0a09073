//! Writes a ledger out as one signed JSON file.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;
use subgrant_core::digest::Digest;
use subgrant_core::entry::{Encoder, Entry, Event, Link, hash_of, stored_line};
use subgrant_core::state::State;
use subgrant_core::time::Timestamp;

use crate::attenu::Converter;
use crate::keys::{Algorithm, Signer};
use crate::redact::redacted;
use crate::verify::ATTENU_FORMAT;
use crate::{Error, Object, Seen, StoreError, Value, Verdict, Verifier, anchor, output, signing};

/// Exports a ledger of ours as a bundle, whose anchor signs its last entry.
///
/// ```
/// # use subgrant_evidence::{Error, Export, Format, keys::Signer};
/// fn for_the_auditor(key: &dyn Signer) -> Result<String, Error> {
///     let export = Export::new(key).format(Format::Subgrant).redact(true);
///     Ok(export.file("ticket-812.jsonl", "ticket-812.json")?.head)
/// }
/// ```
#[must_use]
pub struct Export<'a> {
    signer: &'a dyn Signer,
    format: Format,
    redact: bool,
}

/// Whose verifier a bundle is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Ours, which keeps everything.
    #[default]
    Subgrant,
    /// attenu-guard's schema 2, which has no budgets, argument rules or approvals.
    Attenu,
}

impl std::str::FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Format, Error> {
        match name {
            "subgrant" => Ok(Format::Subgrant),
            "attenu" => Ok(Format::Attenu),
            _ => Err(Error::Invalid("format is 'subgrant' or 'attenu'".into())),
        }
    }
}

/// What was exported.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// How many entries the bundle has.
    pub entries: u64,
    /// The hash of the last of them.
    pub head: String,
    /// The hash of the ledger's last entry. It differs if entries were redacted or converted.
    pub source_head: String,
    /// Names the key that signed it.
    pub kid: String,
    /// That key in hex, unless it is a shared secret.
    pub public_key: Option<String>,
    /// What the format cannot express. The bundle's `note` says the same.
    pub left_out: Vec<String>,
}

impl<'a> Export<'a> {
    /// Exports everything, in our own format, signed by `signer`.
    pub fn new(signer: &'a dyn Signer) -> Export<'a> {
        Export { signer, format: Format::default(), redact: false }
    }

    /// The bundle's format.
    pub fn format(mut self, format: Format) -> Export<'a> {
        self.format = format;
        self
    }

    /// Whether to drop tasks, argument values and the salt. Amounts that a ceiling reads stay.
    pub fn redact(mut self, redact: bool) -> Export<'a> {
        self.redact = redact;
        self
    }

    /// Exports the ledger in the file `ledger` to the file `bundle`.
    pub fn file(
        &self,
        ledger: impl AsRef<Path>,
        bundle: impl AsRef<Path>,
    ) -> Result<Exported, Error> {
        let ledger = ledger.as_ref();
        let file = File::open(ledger).map_err(|error| StoreError::at(ledger, &error))?;
        self.write(&ledger.display().to_string(), file, bundle)
    }

    /// Exports `ledger`, which errors call `name`, to the file `bundle`, whole or not at all.
    ///
    /// A ledger that does not verify is refused, since a fresh signature would vouch for it.
    pub fn write(
        &self,
        name: &str,
        mut ledger: impl Read,
        bundle: impl AsRef<Path>,
    ) -> Result<Exported, Error> {
        let path = bundle.as_ref();
        output::replace(path, |file| {
            let mut writer = Writer::new(self, BufWriter::new(&*file), path);
            let mut written = Ok(());
            let verifier =
                Verifier::new().key(self.signer.verifying_key()).open(true).allow_unenforced(true);
            let (verdict, state) = verifier.observe(name, &mut ledger, &mut |_, seen| {
                if let (Seen::Ours { entry, state, .. }, Ok(())) = (seen, &written) {
                    written = writer.entry(entry, state);
                }
            })?;
            if verdict.format == Some(ATTENU_FORMAT) || verdict.bundle {
                return Err(Error::Invalid(format!(
                    "{name}: only a ledger of subgrant's can be exported"
                )));
            }
            // Another key may have signed the run, and arguments that changed stay in plain view.
            let excused = ["unsigned", "wrong_key", "params_mismatch"];
            refuse(name, "does not verify", &verdict, &excused)?;
            written?;
            let state =
                state.ok_or_else(|| Error::Invalid(format!("{name}: it holds no entries")))?;
            let exported = writer.finish(&state)?;

            if self.format == Format::Attenu {
                file.rewind().map_err(|error| StoreError::at(path, &error))?;
                let verdict = Verifier::new().verify(&*file)?;
                refuse(name, "cannot be expressed in attenu-guard's format", &verdict, &excused)?;
            }
            Ok(exported)
        })
    }
}

fn refuse(name: &str, what: &str, verdict: &Verdict, excused: &[&str]) -> Result<(), StoreError> {
    match verdict.failures.iter().find(|failure| !excused.contains(&failure.reason)) {
        Some(failure) => {
            Err(StoreError::new(name, io::ErrorKind::InvalidData, format!("it {what}: {failure}")))
        }
        None => Ok(()),
    }
}

/// Writes a bundle's members in canonical order, but for the anchor, which needs the last hash.
struct Writer<'a, W> {
    export: &'a Export<'a>,
    out: W,
    path: &'a Path,
    encoder: Encoder,
    converter: Converter,
    count: u64,
    head: Digest,
}

impl<'a, W: Write> Writer<'a, W> {
    fn new(export: &'a Export<'a>, out: W, path: &'a Path) -> Writer<'a, W> {
        let (encoder, converter, count, head) = Default::default();
        Writer { export, out, path, encoder, converter, count, head }
    }

    fn entry(&mut self, entry: &Entry, state: &State) -> Result<(), Error> {
        let link = Link {
            chain_id: state.id(),
            format: state.format(),
            seq: self.count,
            prev_hash: self.head,
        };
        let mut changed = self.export.redact.then(|| redacted(entry, state));
        if let Some(changed) = changed.as_mut().filter(|_| self.export.format == Format::Subgrant) {
            // The old signatures were on hashes that no longer exist.
            match changed.event {
                Event::Checkpoint(_) => {
                    *changed =
                        signing::signed(self.export.signer, Event::Checkpoint, link, entry.ts)?
                }
                Event::Seal(_) => {
                    *changed = signing::signed(self.export.signer, Event::Seal, link, entry.ts)?
                }
                _ => {}
            }
        }
        let entry = changed.as_ref().unwrap_or(entry);
        let (line, hash) = self.encoder.encode(link, entry).map_err(invalid)?;
        let converted;
        let (line, hash) = match self.export.format {
            Format::Subgrant => (line, hash),
            Format::Attenu => {
                let members = Value::parse(line.as_bytes()).map_err(invalid)?.as_object().cloned();
                let members = self.converter.convert(entry, members.unwrap_or_default());
                let Some(mut members) = members.map_err(Error::Invalid)? else { return Ok(()) };
                members.insert("v", 2);
                let hash = hash_of(&self.head.to_string(), &members).unwrap_or_default();
                members.insert("hash", hash.to_string());
                converted = Value::from(members).to_string();
                (converted.as_str(), hash)
            }
        };
        let before = match self.count {
            0 => format!(
                "{{\"c14n\":\"JCS\",\"chain_id\":{},\"entries\":[\n",
                Value::from(state.id())
            )
            .into(),
            _ => std::borrow::Cow::Borrowed(",\n"),
        };
        (self.count, self.head) = (self.count + 1, hash);
        let written = write!(self.out, "{before}{}", stored_line(line.trim_ascii_end()));
        Ok(written.map_err(|error| StoreError::at(self.path, &error))?)
    }

    fn finish(mut self, state: &State) -> Result<Exported, Error> {
        let Export { signer, format, redact } = *self.export;
        let version =
            if format == Format::Attenu { Value::from(2) } else { state.format().as_str().into() };
        let mut body = Object::from([
            ("c14n", Value::from("JCS")),
            ("chain_id", state.id().into()),
            ("head", self.head.to_string().into()),
            ("seq", (self.count - 1).into()),
            (
                "ts",
                Timestamp::from_system(SystemTime::now())
                    .unwrap_or(state.latest())
                    .to_string()
                    .into(),
            ),
            ("v", version.clone()),
        ]);
        if redact || format == Format::Attenu {
            body.insert("source_head", state.head().to_string());
        }
        let anchor = Value::from(anchor::signed(body, signer)?);
        let left_out = Vec::from_iter(self.converter.left_out);
        let note = match left_out.is_empty() {
            true => "Check this with `subgrant verify FILE --pubkey KEY`.".into(),
            false => format!("This format cannot express, and so omits: {}.", left_out.join("; ")),
        };
        let note = Value::from(note);
        write!(self.out, "\n],\n\"anchor\":{anchor},\n\"note\":{note},\n\"v\":{version}}}\n")
            .and_then(|()| self.out.flush())
            .map_err(|error| StoreError::at(self.path, &error))?;
        let (head, source_head) = (self.head.to_string(), state.head().to_string());
        let key = signer.verifying_key();
        let public_key = (key.algorithm() != Algorithm::Hs256).then(|| key.to_hex());
        Ok(Exported {
            entries: self.count,
            head,
            source_head,
            kid: key.thumbprint(),
            public_key,
            left_out,
        })
    }
}

fn invalid(error: impl ToString) -> Error {
    Error::Invalid(error.to_string())
}
