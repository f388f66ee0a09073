//! Writes an entry straight into canonical JSON, with no tree in between.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Entry, Event, KillCause, MAX_LINE_BYTES, Presented};
use crate::authority::Authority;
use crate::call::{Adapter, CallId, JudgedCall, Params, Trace};
use crate::digest::Digest;
use crate::json::{Object, Value, write_string};
use crate::origin::Fingerprint;
use crate::policy::Policy;
use crate::quota::Debit;
use crate::reason::Reason;
use crate::time::{LastSecond, Timestamp};
use crate::{Format, NodeId, Text};

/// Where an entry goes in its chain.
#[derive(Clone, Copy, Debug)]
pub struct Link<'a> {
    /// The run's id.
    pub chain_id: &'a str,
    /// The format that the run is in.
    pub format: Format,
    /// The entry's position.
    pub seq: u64,
    /// The hash of the entry before it.
    pub prev_hash: Digest,
}

/// The entry cannot be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the entry has no canonical form, or is longer than {} MiB", MAX_LINE_BYTES >> 20)]
pub struct Unwritable;

/// Encodes entries, reusing its buffers.
#[derive(Debug, Default)]
pub struct Encoder {
    /// The previous hash, then the entry without its own: exactly what is hashed.
    hashed: String,
    line: String,
    pub(crate) second: LastSecond,
}

const HEX_LENGTH: usize = 64;

impl Encoder {
    /// The entry's line, with its newline, and its hash.
    pub fn encode(&mut self, link: Link<'_>, entry: &Entry) -> Result<(&str, Digest), Unwritable> {
        let hash_at = self.write(link, entry)?;
        let hash = Digest::of(&[self.hashed.as_bytes()]);
        let (before, after) = self.hashed.split_at(hash_at);
        self.line.clear();
        self.line.push_str(before.split_at(HEX_LENGTH).1);
        self.line.push_str(r#""hash":""#);
        hash.write(&mut self.line);
        self.line.push_str("\",");
        self.line.push_str(after);
        self.line.push('\n');
        if let Cow::Owned(escaped) = stored_line(&self.line) {
            self.line = escaped;
        }
        if self.line.len() > MAX_LINE_BYTES {
            *self = Encoder::default();
            return Err(Unwritable);
        }
        Ok((&self.line, hash))
    }

    /// The entry's hash, if `line` is its canonical form: then the entry is just what was hashed.
    #[inline]
    pub(crate) fn confirm(&mut self, link: Link<'_>, entry: &Entry, line: &str) -> Option<Digest> {
        let hash_at = self.write(link, entry).ok()?;
        let (before, after) = self.hashed.split_at(hash_at);
        let member =
            line.trim_ascii().strip_prefix(before.get(HEX_LENGTH..)?)?.strip_suffix(after)?;
        let stored = member.strip_prefix(r#""hash":""#)?.strip_suffix("\",")?;
        let hash = Digest::of(&[self.hashed.as_bytes()]);
        (stored == const_hex::Buffer::<32>::new().format(&hash.0)).then_some(hash)
    }

    /// The line that [`Encoder::encode`] last gave.
    pub fn last_line(&self) -> &str {
        &self.line
    }

    /// The entry's canonical form without `hash`: what a checkpoint or seal signs.
    pub fn unhashed(&mut self, link: Link<'_>, entry: &Entry) -> Result<&str, Unwritable> {
        self.write(link, entry)?;
        Ok(self.hashed.split_at(HEX_LENGTH).1)
    }

    fn write(&mut self, link: Link<'_>, entry: &Entry) -> Result<usize, Unwritable> {
        self.hashed.clear();
        link.prev_hash.write(&mut self.hashed);
        self.hashed.push('{');
        let (out, second) = (&mut self.hashed, &mut self.second);
        let mut writer = Writer { out, second, link, entry, common: 0, hash_at: 0, plain: true };
        writer.event();
        writer.common_until(COMMON.len());
        writer.out.pop();
        writer.out.push('}');
        if writer.plain { Ok(writer.hash_at) } else { Err(Unwritable) }
    }
}

/// Canonical text as it is stored: some readers end a line at these three characters.
#[inline]
pub fn stored_line(line: &str) -> Cow<'_, str> {
    if line.is_ascii() || !line.contains(['\u{85}', '\u{2028}', '\u{2029}']) {
        return Cow::Borrowed(line);
    }
    let escaped = line.replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028");
    Cow::Owned(escaped.replace('\u{2029}', "\\u2029"))
}

/// The members of every entry, which are woven in among an event's own.
const COMMON: [&str; 8] = ["c14n", "chain_id", "event", "hash", "prev_hash", "seq", "ts", "v"];

const fn sorts_before(a: &[u8], b: &[u8]) -> bool {
    match (a, b) {
        ([x, a @ ..], [y, b @ ..]) if *x == *y => sorts_before(a, b),
        ([x, ..], [y, ..]) => *x < *y,
        (_, b) => !b.is_empty(),
    }
}

const fn count_before(names: &[&str], name: &str) -> usize {
    match names {
        [first, rest @ ..] if sorts_before(first.as_bytes(), name.as_bytes()) => {
            1 + count_before(rest, name)
        }
        _ => 0,
    }
}

const fn is_sorted(names: &[&str]) -> bool {
    match names {
        [a, rest @ ..] if let [b, ..] = rest => {
            sorts_before(a.as_bytes(), b.as_bytes()) && is_sorted(rest)
        }
        _ => true,
    }
}

/// Writes an event's members, leaving out those that are None. Their order is checked as it compiles.
macro_rules! members {
    ($writer:ident; $($name:literal: $value:expr),* $(,)?) => {{
        const { assert!(is_sorted(&[$($name),*])) };
        $(
            $writer.member(const { count_before(&COMMON, $name) }, concat!("\"", $name, "\":"), $value);
        )*
    }};
}

struct Writer<'a> {
    out: &'a mut String,
    second: &'a mut LastSecond,
    link: Link<'a>,
    entry: &'a Entry,
    /// How many of [`COMMON`] are written.
    common: usize,
    hash_at: usize,
    plain: bool,
}

impl Writer<'_> {
    fn event(&mut self) {
        let w = self;
        match &w.entry.event {
            Event::Root(root) => members! { w;
                "agent": &root.agent,
                "authority": &root.authority,
                "cwd": root.cwd.as_ref(),
                "limits": Value::of(&root.limits),
                "mode": root.mode.as_str(),
                "node": NodeId::ROOT,
                "origin": root.origin.as_ref().map(Value::of),
                "params_salt": root.salt.map(const_hex::encode).as_deref(),
                "pinned_policy": root.policy.as_deref(),
                "principal": root.principal.as_ref(),
                "task": &root.task,
            },
            Event::Adopt(adopt) => members! { w;
                "cwd": adopt.cwd.as_ref(),
                "mode": adopt.mode.as_str(),
                "pinned_policy": adopt.policy.as_deref(),
            },
            Event::Spawn(spawn) => members! { w;
                "agent": &spawn.agent,
                "external_id": spawn.external_id.as_ref(),
                "granted": &spawn.granted,
                "node": spawn.node,
                "origin": spawn.origin.as_ref().map(Value::of),
                "parent": spawn.parent,
                "requested": &spawn.requested,
                "task": &spawn.task,
                "transfer": spawn.transfer.then_some(Value::Bool(true)),
                "would_deny": reasons(&spawn.would_deny),
            },
            Event::SpawnDenied(denied) => members! { w;
                "agent": &denied.agent,
                "detail": &denied.detail,
                "parent": denied.parent,
                "reason": denied.reason.code.as_str(),
                "reasons": reasons(std::slice::from_ref(&denied.reason)),
                "task": &denied.task,
            },
            Event::Allow(allow) => w.call(
                allow.id,
                &allow.call,
                &allow.trace,
                Verdict {
                    approval: allow.approval.as_ref(),
                    would_deny: &allow.would_deny,
                    unlisted: allow.unlisted,
                    marks: &allow.marks,
                    debits: &allow.debits,
                    ..Verdict::default()
                },
            ),
            Event::Deny(deny) => w.call(
                deny.id,
                &deny.call,
                &deny.trace,
                Verdict {
                    approval: deny.approval.as_ref(),
                    reasons: &deny.reasons,
                    disposition: deny.disposition.map(|disposition| disposition.as_str()),
                    strike: deny.strike,
                    spooled: deny.spooled,
                    ..Verdict::default()
                },
            ),
            Event::Pause(id) | Event::Resume(id) => {
                members! { w; "call_id": *id, "node": id.node() }
            }
            Event::Outcome(outcome) => members! { w;
                "body_state": outcome.state.as_str(),
                "call_id": outcome.id,
                "duration_ms": outcome.duration_ms,
                "error_code": outcome.error_code.as_ref(),
                "fields": outcome.findings.as_ref().and_then(|it| by_name(&it.fields)),
                "fields_cut": outcome.findings.as_ref().and_then(|it| unless_empty(&it.fields_cut)),
                "invoked_params_hash": outcome.params.digest(),
                "node": outcome.id.node(),
                "params_hash_reason": unsupported(outcome.params),
                "receipt": outcome.receipt.as_ref(),
                "seen": outcome.findings.as_ref().and_then(|it| unless_empty(&it.seen)),
                "vouched": outcome.findings.as_ref().and_then(|it| by_name(&it.vouched)),
            },
            Event::Told(told) => {
                members! { w; "masked": unless_empty(&told.masked), "text": &told.text }
            }
            Event::Team(names) => members! { w; "names": names.as_slice() },
            Event::Kill(kill) => {
                let (mut issuer, mut by, mut struck) = (None, None, None);
                match &kill.cause {
                    KillCause::Node(node) => issuer = Some(*node),
                    KillCause::Operator(name) => by = Some(name),
                    KillCause::Strikes { scope, count, mode } => {
                        struck = Some((scope, count, mode))
                    }
                }
                members! { w;
                    "agent": kill.agent.as_ref(),
                    "by": by,
                    "issuer": issuer,
                    "mode": struck.map(|(_, _, mode)| mode.as_str()),
                    "pending_at_kill": kill.pending.as_slice(),
                    "reason": struck.map(|_| "strike_policy"),
                    "revoked": kill.revoked.as_slice(),
                    "scope": struck.map(|(scope, ..)| scope),
                    "strikes": struck.map(|(_, count, _)| u64::from(*count)),
                    "target": kill.target,
                }
            }
            Event::Done(done) => members! { w; "agent": &done.agent, "node": done.node },
            Event::Answer(answer) => {
                let signed = answer.signature.as_ref();
                members! { w;
                    "approval_id": &answer.approval,
                    "approver_key": signed.map(|signed| &signed.key),
                    "by": &answer.by,
                    "for_run": answer.for_run.then_some(Value::Bool(true)),
                    "hold_hash": signed.map(|signed| signed.hold),
                    "note": answer.note.as_ref(),
                    "sig": signed.map(|signed| const_hex::encode(&signed.sig)).as_deref(),
                }
            }
            Event::Flag(flag) => members! { w;
                "kind": flag.kind.as_str(),
                "names": flag.names.as_slice(),
                "node": flag.node,
            },
            Event::Mint(mint) => members! { w;
                "audience": &mint.audience,
                "expires": mint.expires,
                "holder": &mint.holder,
                "marks": unless_empty(&mint.marks),
                "node": mint.node,
                "shares": &mint.shares,
                "token_hash": &mint.token_hash,
            },
            Event::Present(present) => match &present.with {
                Presented::Proof(proof, expires) => {
                    members! { w; "expires": *expires, "node": present.node, "proof": *proof }
                }
                Presented::Task(id) => members! { w; "external_id": id, "node": present.node },
            },
            Event::Repair(bytes) => members! { w; "dropped_bytes": *bytes },
            Event::Close(by) => members! { w; "by": by.as_ref() },
            Event::Checkpoint(signed) | Event::Seal(signed) => members! { w;
                "alg": &signed.alg,
                "kid": &signed.kid,
                "sig": (!signed.sig.is_empty()).then(|| const_hex::encode(&signed.sig)).as_deref(),
            },
        }
    }

    #[inline]
    fn call(&mut self, id: CallId, call: &JudgedCall, trace: &Trace, verdict: Verdict<'_>) {
        let (w, allowed) = (self, verdict.reasons.is_empty());
        members! { w;
            "about": trace.about.as_deref(),
            "adapter": trace.adapter.as_deref().filter(|_| allowed),
            "approval_id": verdict.approval,
            "arg_defaults": (!trace.defaults.is_empty()).then_some(&trace.defaults),
            "arg_names": (!call.supplied.is_empty()).then_some(call.supplied.as_slice()),
            "arg_values": trace.values.as_ref(),
            "args": (!call.args.is_empty()).then_some(&call.args),
            "asserted": (!call.facts.is_empty()).then(|| Value::of(&call.facts)),
            "authorized_params_hash": trace.params.digest().filter(|_| allowed),
            "call_id": id,
            "capture": allowed.then(|| trace.capture.as_str()),
            "context": &call.context,
            "debits": unless_empty(verdict.debits),
            "decided_at": verdict.spooled.map(|spooled| spooled.decided_at),
            "disposition": verdict.disposition,
            "external_id": trace.external_id.as_ref(),
            "held_params_hash": trace.params.digest().filter(|_| !allowed),
            "kept": (!trace.kept.is_empty()).then_some(&trace.kept),
            "marks": unless_empty(verdict.marks),
            "metered": call.metered.then_some(Value::Bool(true)),
            "node": id.node(),
            "params_hash_reason": unsupported(trace.params).filter(|_| allowed),
            "policy": verdict.unlisted.then_some("unlisted"),
            "reason": verdict.reasons.first().map(|reason| reason.code.as_str()),
            "reasons": reasons(verdict.reasons),
            "scope": &call.scope,
            "spool_id": verdict.spooled.map(|spooled| format!("{:016x}", spooled.id)).as_deref(),
            "strike": verdict.strike.then_some(Value::Bool(true)),
            "tool": Nullable(call.tool.as_ref()),
            "would_deny": reasons(verdict.would_deny),
        }
    }

    #[inline(always)]
    fn member(&mut self, common_before: usize, opening: &str, value: impl Member) {
        if value.is_present() {
            self.common_until(common_before);
            self.out.push_str(opening);
            value.write_to(self);
            self.out.push(',');
        }
    }

    #[inline]
    fn common_until(&mut self, count: usize) {
        while self.common < count {
            let out = &mut *self.out;
            match self.common {
                0 => out.push_str(r#""c14n":"JCS","#),
                1 => {
                    out.push_str(r#""chain_id":"#);
                    write_string(out, self.link.chain_id);
                    out.push(',');
                }
                2 => {
                    quoted_member(out, r#""event":""#, |out| out.push_str(self.entry.event.name()))
                }
                3 => self.hash_at = out.len(),
                4 => quoted_member(out, r#""prev_hash":""#, |out| {
                    out.extend_from_within(..HEX_LENGTH)
                }),
                5 => {
                    out.push_str(r#""seq":"#);
                    out.push_str(itoa::Buffer::new().format(self.link.seq));
                    out.push(',');
                }
                6 => quoted_member(out, r#""ts":""#, |out| self.second.write(self.entry.ts, out)),
                _ => quoted_member(out, r#""v":""#, |out| out.push_str(self.link.format.as_str())),
            }
            self.common += 1;
        }
    }
}

#[inline]
fn quoted_member(out: &mut String, opening: &str, write: impl FnOnce(&mut String)) {
    out.push_str(opening);
    write(out);
    out.push_str("\",");
}

/// What tells an allow from a deny.
#[derive(Default)]
struct Verdict<'a> {
    approval: Option<&'a Text>,
    reasons: &'a [Reason],
    would_deny: &'a [Reason],
    disposition: Option<&'static str>,
    strike: bool,
    spooled: Option<super::Spooled>,
    unlisted: bool,
    marks: &'a [Text],
    debits: &'a [Debit],
}

#[inline]
fn unless_empty<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

fn by_name(lists: &BTreeMap<Text, Vec<Fingerprint>>) -> Option<Value> {
    let members =
        lists.iter().map(|(name, prints)| (name.clone(), prints.iter().collect::<Value>()));
    (!lists.is_empty()).then(|| members.collect::<Object>().into())
}

#[inline]
fn reasons(reasons: &[Reason]) -> Option<Value> {
    (!reasons.is_empty()).then(|| Value::of(&reasons))
}

fn unsupported(params: Params) -> Option<&'static str> {
    (params == Params::Unsupported).then_some("unsupported")
}

/// The value of one member.
trait Member {
    fn is_present(&self) -> bool {
        true
    }

    fn write_to(&self, w: &mut Writer<'_>);
}

macro_rules! member {
    ($($kind:ty => |$value:ident, $w:ident| $body:expr;)*) => {$(
        impl Member for $kind {
            #[inline]
            fn write_to(&self, $w: &mut Writer<'_>) {
                let $value = self;
                $body;
            }
        }
    )*};
}

member! {
    str => |text, w| write_string(w.out, text);
    Text => |text, w| write_string(w.out, text);
    u64 => |number, w| Value::from(*number).write_to(w);
    Value => |value, w| {
        w.plain &= value.write_canonical(w.out).is_ok();
        w.plain &= w.link.format > Format::One || !value.has_wide_number()
    };
    Object => |object, w| {
        w.plain &= object.write_canonical(w.out).is_ok();
        w.plain &= w.link.format > Format::One || !object.has_wide_number()
    };
    Authority => |authority, w| w.out.push_str(authority.canonical());
    Policy => |policy, w| match w.link.format {
        // The first format holds no wide number, which only the whole value can tell.
        Format::One => Value::of(policy).write_to(w),
        Format::Two => w.plain &= policy.write_canonical(w.out).is_ok(),
    };
    Digest => |digest, w| in_quotes(w.out, |out| digest.write(out));
    Debit => |debit, w| Value::of(debit).write_to(w);
    Fingerprint => |print, w| Value::from(print).write_to(w);
    Timestamp => |time, w| in_quotes(w.out, |out| time.write(out));
    CallId => |id, w| in_quotes(w.out, |out| id.write(out));
    NodeId => |node, w| {
        write_string(w.out, w.link.chain_id);
        w.out.pop();
        w.out.push_str(":n");
        w.out.push_str(itoa::Buffer::new().format(node.0));
        w.out.push('"')
    };
    Adapter => |adapter, w| {
        w.out.push_str(r#"{"hook_path":"#);
        write_string(w.out, &adapter.hook_path);
        w.out.push_str(r#","module":"#);
        write_string(w.out, &adapter.module);
        w.out.push_str(r#","version":"#);
        write_string(w.out, &adapter.version);
        w.out.push('}')
    };
    Nullable<'_> => |text, w| match text.0 {
        Some(text) => text.write_to(w),
        None => w.out.push_str("null"),
    };
}

/// A member that is written as null rather than left out.
struct Nullable<'a>(Option<&'a Text>);

#[inline]
fn in_quotes(out: &mut String, write: impl FnOnce(&mut String)) {
    out.push('"');
    write(out);
    out.push('"');
}

impl<T: Member + ?Sized> Member for &T {
    #[inline]
    fn write_to(&self, w: &mut Writer<'_>) {
        (**self).write_to(w);
    }
}

impl<T: Member> Member for Option<T> {
    #[inline]
    fn is_present(&self) -> bool {
        self.is_some()
    }

    #[inline]
    fn write_to(&self, w: &mut Writer<'_>) {
        self.iter().for_each(|value| value.write_to(w));
    }
}

impl<T: Member> Member for [T] {
    fn write_to(&self, w: &mut Writer<'_>) {
        w.out.push('[');
        for (index, item) in self.iter().enumerate() {
            if index > 0 {
                w.out.push(',');
            }
            item.write_to(w);
        }
        w.out.push(']');
    }
}
