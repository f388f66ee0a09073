//! Verification: which checks apply to a file, and the verdict that they come to.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use subgrant_core::Format;
use subgrant_core::digest::Digest;
use subgrant_core::entry::{Answer, Entry, Fault};
use subgrant_core::reason::quoted;
use subgrant_core::state::State;

use crate::envelope::{Envelopes, Witnesses};
use crate::keys::VerifyingKey;
use crate::source::{Break, Source};
use crate::{
    Error, Finding, Object, QuotaWindows, StoreError, Value, Verdict, attenu, native, window,
};

/// What a verdict calls the format of attenu-guard's files.
pub(crate) const ATTENU_FORMAT: &str = "attenu-guard";

/// Verifies ledgers and bundles, ours or attenu-guard's, offline and in one pass.
///
/// ```no_run
/// # use subgrant_evidence::{Verifier, keys::VerifyingKey};
/// # let retained_head = "";
/// let verifier = Verifier::new().key(VerifyingKey::load("signing.pub")?).head(retained_head)?;
/// assert!(verifier.verify_file("ticket-812.jsonl")?.ok);
/// verifier.report_file("ticket-812.jsonl", "ticket-812.html")?;
/// # Ok::<(), subgrant_evidence::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Verifier {
    pub(crate) keys: Vec<VerifyingKey>,
    approvers: Vec<VerifyingKey>,
    pub(crate) head: Option<Digest>,
    pub(crate) witnesses: Option<Witnesses>,
    pub(crate) quota_windows: Option<Arc<dyn QuotaWindows>>,
    pub(crate) open: bool,
    pub(crate) allow_unenforced: bool,
    pub(crate) strict: bool,
}

/// An entry that has just been read, whether or not it passed.
pub(crate) enum Seen<'a> {
    Ours { entry: &'a Entry, line: &'a [u8], state: &'a State },
    Attenu(&'a Object),
}

/// Is shown each entry, with its position.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(u64, Seen<'_>);

enum Audit<'a> {
    Ours(Box<native::Audit<'a>>),
    Window(Box<window::Audit<'a>>),
    Attenu(Box<attenu::Audit<'a>>),
}

impl Verifier {
    /// Checks all that needs no key.
    pub fn new() -> Verifier {
        Verifier::default()
    }

    /// Demands this key's signature on a ledger's seal or a bundle's anchor. Of several, any will do.
    pub fn key(mut self, key: VerifyingKey) -> Verifier {
        self.keys.push(key);
        self
    }

    /// Demands that this key, or another given so, signed every approval. The ledger's own list of
    /// approvers was written by the host, and this holds it to yours.
    pub fn approver(mut self, key: VerifyingKey) -> Verifier {
        self.approvers.push(key);
        self
    }

    /// `answer` has passed its audit, so the key that it names did sign it.
    pub(crate) fn check_approver(&self, answer: &Answer) -> Result<(), Fault> {
        let signer = answer.signature.as_ref().map(|signed| signed.key.as_str());
        let is_trusted = self.approvers.iter().any(|key| Some(key.to_hex().as_str()) == signer);
        if is_trusted || self.approvers.is_empty() || !answer.approved {
            return Ok(());
        }
        let detail =
            format!("no given approver's key signed the approval by {}", quoted(&answer.by));
        Err(Fault::new("unknown_approver", detail))
    }

    /// Demands that the last entry has this hash, which was kept apart from the ledger.
    pub fn head(mut self, hash: &str) -> Result<Verifier, Error> {
        self.head = Some(hash.parse()?);
        Ok(self)
    }

    /// Trusts these witnesses' signatures on a bundle's entries.
    pub fn witnesses(mut self, witnesses: Witnesses) -> Verifier {
        self.witnesses = Some(witnesses);
        self
    }

    /// Demands that each debit of a quota which the run names is in its window, in this
    /// `subgrant::Store`.
    pub fn quota_windows(mut self, store: impl QuotaWindows + 'static) -> Verifier {
        self.quota_windows = Some(Arc::new(store));
        self
    }

    /// Whether the run may still be open: it needs no seal, and may have grown past a retained head.
    pub fn open(mut self, open: bool) -> Verifier {
        self.open = open;
        self
    }

    /// Whether to accept calls that observe mode let through and a policy would have denied.
    pub fn allow_unenforced(mut self, allow: bool) -> Verifier {
        self.allow_unenforced = allow;
        self
    }

    /// Whether warnings are failures.
    pub fn strict(mut self, strict: bool) -> Verifier {
        self.strict = strict;
        self
    }

    /// Verifies a file.
    pub fn verify_file(&self, path: impl AsRef<Path>) -> Result<Verdict, Error> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| StoreError::at(path, &error))?;
        self.verify_named(&path.display().to_string(), file)
    }

    /// Verifies a stream. Evidence that fails is no error: an error means that there is no verdict.
    pub fn verify(&self, source: impl Read) -> Result<Verdict, Error> {
        self.verify_named("the ledger", source)
    }

    /// As [`verify`](Self::verify), where errors call the stream `name`.
    #[doc(hidden)]
    pub fn verify_named(&self, name: &str, mut source: impl Read) -> Result<Verdict, Error> {
        Ok(self.observe(name, &mut source, &mut |_, _| {})?.0)
    }

    /// Verifies a stream, showing `observer` each entry. The state is that of a ledger of ours.
    pub(crate) fn observe(
        &self,
        name: &str,
        source: &mut dyn Read,
        observer: Observer<'_>,
    ) -> Result<(Verdict, Option<State>), Error> {
        let unreadable = |error: io::Error| match error.kind() {
            // That kind stands for a ledger that does not verify.
            io::ErrorKind::InvalidData => StoreError::new(name, io::ErrorKind::Other, error),
            kind => StoreError::new(name, kind, error),
        };
        Ok(self.read(source, observer).map_err(unreadable)?)
    }

    fn read(
        &self,
        source: &mut dyn Read,
        observer: Observer<'_>,
    ) -> io::Result<(Verdict, Option<State>)> {
        let mut source = Source::open(source)?;
        let mut verdict = Verdict { bundle: source.is_bundle(), ..Verdict::default() };
        let (mut audit, mut envelopes) = (None, Envelopes::new(self.witnesses.as_ref()));
        let broken = loop {
            let text = match source.next() {
                Ok(Some(text)) => text,
                Ok(None) => break None,
                Err(stop) => {
                    break self.stopped(stop, audit.as_ref(), source.rest(), &mut verdict)?;
                }
            };
            let stepped = match audit.get_or_insert_with(|| self.audit_for(text, &mut verdict)) {
                Audit::Ours(audit) => audit.step(text, &mut verdict, observer),
                Audit::Window(audit) => audit.step(text),
                Audit::Attenu(audit) => Ok(audit.step(text, &mut verdict, observer)?),
            };
            if let Err(fault) = stepped {
                break Some(fault);
            }
            envelopes.note(text);
            verdict.entries += 1;
        };

        let whole = broken.is_none();
        if let Some(fault) = broken {
            verdict.fail(Finding::from(fault).at(verdict.entries));
            verdict.gap("unread", format!("nothing from entry {} on was checked", verdict.entries));
        }
        let bundle = verdict.bundle.then_some(&source.members);
        let mut state = None;
        match audit {
            Some(Audit::Ours(audit)) => state = audit.conclude(whole, bundle, &mut verdict)?,
            Some(Audit::Window(audit)) => audit.conclude(whole, &mut verdict),
            Some(Audit::Attenu(audit)) if whole => audit.conclude(bundle, &mut verdict),
            None if whole && verdict.bundle => {
                attenu::Audit::new(self, true).conclude(bundle, &mut verdict)
            }
            None if whole => verdict.fail(Finding::new("empty", "the file holds no entries")),
            _ => {}
        }
        if let Some(error) = &source.unread_envelopes {
            let detail = format!("an envelope has no canonical form, so none was checked: {error}");
            verdict.fail(Finding::new("envelope_non_canonical", detail));
        }
        if whole {
            envelopes.conclude(bundle, &mut verdict)?;
        }
        self.conclude(&mut verdict);
        Ok((verdict, state))
    }

    fn audit_for(&self, first: &[u8], verdict: &mut Verdict) -> Audit<'_> {
        if is_ours(first) && !verdict.bundle && window::is_window(first) {
            return Audit::Window(Box::new(window::Audit::new(self)));
        }
        if is_ours(first) {
            return Audit::Ours(Box::new(native::Audit::new(self)));
        }
        verdict.format = Some(ATTENU_FORMAT);
        Audit::Attenu(Box::new(attenu::Audit::new(self, verdict.bundle)))
    }

    /// The fault, if any, in a file that gives no further entry for the reason `stop`.
    fn stopped(
        &self,
        stop: Break,
        audit: Option<&Audit<'_>>,
        rest: &[u8],
        verdict: &mut Verdict,
    ) -> io::Result<Option<Fault>> {
        if self.open && !verdict.bundle && audit.is_some() && matches!(stop, Break::Cut) {
            verdict.gap("torn_line", "the last line is unfinished, and was left out");
            return Ok(None);
        }
        let is_json = matches!(stop, Break::Invalid(_));
        let fault = stop.into_fault()?;
        match audit {
            Some(Audit::Ours(_) | Audit::Window(_)) => Ok(Some(fault)),
            None if is_ours(rest) => Ok(Some(fault)),
            _ if is_json => Ok(Some(fault)),
            // As with attenu-guard, what is not JSON is unreadable rather than false.
            _ => {
                Err(io::Error::other(format!("entry {} cannot be read: {fault}", verdict.entries)))
            }
        }
    }

    /// Holds a chain of `entries` entries to the retained head, which entry `found` has.
    pub(crate) fn check_head(&self, found: Option<u64>, entries: u64, verdict: &mut Verdict) {
        let mismatch = |detail: String| Finding::new("expected_head_mismatch", detail);
        match found {
            _ if self.head.is_none() => {}
            Some(seq) if seq + 1 == entries => {}
            Some(seq) if self.open => {
                verdict.gap(
                    "past_head",
                    format!("the retained head covers nothing after entry {seq}"),
                );
            }
            Some(seq) => verdict
                .fail(mismatch("it has the retained hash, and is not the last".into()).at(seq)),
            None => {
                let detail = "no entry up to this last one has the retained hash: \
                              the ledger was cut short or rewritten";
                verdict.fail(mismatch(detail.into()).at(entries.saturating_sub(1)));
            }
        }
    }

    fn conclude(&self, verdict: &mut Verdict) {
        if self.strict {
            verdict.failures.append(&mut verdict.warnings);
        }
        verdict.ok = verdict.failures.is_empty();
        let custody = match (self.keys.is_empty(), self.head.is_some()) {
            (true, false) => {
                ("no_key", "no key was given: anyone could have rewritten it or cut its end")
            }
            (true, true) => ("no_key", "no key was given: nothing shows who wrote it"),
            (false, false) => {
                ("no_head", "no retained head was given: the key's holder could have rewritten it")
            }
            (false, true) => return,
        };
        verdict.not_established.insert(0, Finding::new(custody.0, custody.1));
    }
}

/// Whether a file that starts with this entry, which may be damaged, is in our format.
fn is_ours(first: &[u8]) -> bool {
    const FAMILY: &str = Format::FAMILY;
    let mentions = |text: &str| memchr::memmem::find(first, text.as_bytes()).is_some();
    match Value::parse(first) {
        Ok(entry) => entry.get("v").and_then(Value::as_str).is_some_and(|v| v.starts_with(FAMILY)),
        Err(_) => mentions(&format!("\"{FAMILY}")) || mentions("\"limits\":"),
    }
}
