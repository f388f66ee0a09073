//! What an operation is given, and what it gives back.

use std::io::ErrorKind;
use std::str::FromStr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};

use subgrant::keys::{Signer, SigningKey};
use subgrant::token::Verifier;
use subgrant::{Authority, Error, Gate, Guard, Object, Permit, Run, Value};
use subgrant_core::Text;

pub(crate) type Operation = fn(Given) -> Outcome;
pub(crate) type Outcome = Result<Reply, Error>;

/// Something of the engine's that JavaScript holds.
pub(crate) enum Handle {
    Authority(Authority),
    Guard(Guard),
    Run(Run),
    Permit(Permit),
    Gate(Box<Gate>),
    /// The seconds that the user's clock last told, as a double's bits.
    Clock(Arc<AtomicU64>),
    Key(Arc<SigningKey>),
    Signer(Arc<dyn Signer>),
    Verifier(Box<Verifier>),
    /// Where the answer to a question goes.
    Answer(mpsc::Sender<Result<String, String>>),
}

/// An operation's named values, and its handles. A null value is an absent one.
pub(crate) struct Given {
    pub(crate) fields: Object,
    handles: [Option<Arc<Handle>>; 3],
}

macro_rules! handles {
    ($($name:ident -> $kind:ty { $($pattern:pat => $found:expr),* })*) => {$(
        #[inline]
        pub(crate) fn $name(&self, at: usize) -> Result<$kind, Error> {
            match self.handle(at) {
                $(Some($pattern) => Ok($found),)*
                _ => Err(invalid(concat!("expected subgrant's own ", stringify!($name)))),
            }
        }
    )*};
}

impl Given {
    /// The package writes a number out of range for whatever it cannot snapshot, which only the
    /// second reading takes, as [`Value::Opaque`].
    #[inline]
    pub(crate) fn read(json: &[u8], handles: [Option<Arc<Handle>>; 3]) -> Result<Given, Error> {
        let leniently = |_| serde_json::from_slice::<serde_json::Value>(json).map(Value::from);
        match Value::parse(json).or_else(leniently).map_err(invalid)? {
            Value::Object(fields) => Ok(Given { fields, handles }),
            _ => Err(invalid("expected an object")),
        }
    }

    #[inline]
    pub(crate) fn handle(&self, at: usize) -> Option<&Handle> {
        self.handles.get(at)?.as_deref()
    }

    handles! {
        authority -> &Authority { Handle::Authority(it) => it }
        guard -> &Guard { Handle::Guard(it) => it, Handle::Run(run) => run.root() }
        run -> &Run { Handle::Run(it) => it }
        permit -> &Permit { Handle::Permit(it) => it }
        gate -> &Gate { Handle::Gate(it) => it }
        key -> &SigningKey { Handle::Key(it) => it }
        signer -> Arc<dyn Signer> { Handle::Key(it) => it.clone(), Handle::Signer(it) => it.clone() }
        verifier -> &Verifier { Handle::Verifier(it) => it }
    }

    #[inline]
    pub(crate) fn value(&self, name: &str) -> Option<&Value> {
        self.fields.get(name).filter(|value| **value != Value::Null)
    }

    #[inline]
    fn typed<'a, T>(
        &'a self,
        name: &str,
        what: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let wrong = || invalid(format_args!("`{name}` must be {what}"));
        self.value(name).map(|value| read(value).ok_or_else(wrong)).transpose()
    }

    #[inline]
    pub(crate) fn optional(&self, name: &str) -> Result<Option<&str>, Error> {
        self.typed(name, "a string", Value::as_str)
    }

    #[inline]
    pub(crate) fn text(&self, name: &str) -> Result<&str, Error> {
        self.optional(name)?.ok_or_else(|| invalid(format_args!("`{name}` must be a string")))
    }

    pub(crate) fn texts(&self, name: &str) -> Result<Vec<&str>, Error> {
        let read = self.typed(name, "a list of strings", |list| {
            list.as_array()?.iter().map(Value::as_str).collect()
        });
        Ok(read?.unwrap_or_default())
    }

    pub(crate) fn names(&self, name: &str) -> Result<Vec<Text>, Error> {
        Ok(self.texts(name)?.into_iter().map(Text::from).collect())
    }

    pub(crate) fn parsed<T: FromStr<Err: Into<Error>>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Error> {
        self.optional(name)?.map(str::parse).transpose().map_err(Into::into)
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<f64>, Error> {
        self.typed(name, "a finite number", |value| Some(value.as_number()?.get()))
    }

    pub(crate) fn count<T: TryFrom<i64>>(&self, name: &str) -> Result<Option<T>, Error> {
        self.typed(name, "a whole number, and not negative", |value| {
            value.as_number()?.as_integer()?.try_into().ok()
        })
    }

    #[inline]
    pub(crate) fn flag(&self, name: &str) -> Result<bool, Error> {
        let read = |value: &Value| if let Value::Bool(flag) = value { Some(*flag) } else { None };
        Ok(self.typed(name, "true or false", read)?.unwrap_or(false))
    }

    /// Bytes, which travel in hex.
    pub(crate) fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        self.typed(name, "bytes", |value| const_hex::decode(value.as_str()?).ok())
    }

    /// Takes out a mapping. Anything else gives one opaque member, which the engine refuses.
    #[inline]
    pub(crate) fn members(&mut self, name: &str) -> Object {
        self.fields.remove(name).unwrap_or_default().into_members()
    }
}

pub(crate) fn invalid(message: impl ToString) -> Error {
    Error::Invalid(message.to_string())
}

pub(crate) struct Reply {
    /// `made`, `error` or `question`. None for a plain answer.
    pub(crate) kind: Option<&'static str>,
    pub(crate) json: String,
    pub(crate) handle: Option<Arc<Handle>>,
}

/// A plain answer.
pub(crate) fn answer(value: impl Into<Value>) -> Outcome {
    Ok(Reply { kind: None, json: value.into().to_canonical().map_err(invalid)?, handle: None })
}

/// A new handle, with what JavaScript needs to know of it.
pub(crate) fn made(handle: Handle, facts: impl Into<Value>) -> Outcome {
    Ok(Reply { kind: Some("made"), handle: Some(handle.into()), ..answer(facts)? })
}

/// Puts a question to the JavaScript that started this operation, and waits for its answer.
pub(crate) fn ask(question: impl Into<Value>) -> Result<String, String> {
    let (sender, answers) = mpsc::channel();
    let reply = made(Handle::Answer(sender), question).map_err(|error| error.to_string())?;
    crate::host::send(Reply { kind: Some("question"), ..reply });
    answers.recv().unwrap_or_else(|_| Err("it gave no answer".into()))
}

impl Reply {
    pub(crate) fn none() -> Reply {
        Reply { kind: None, json: "null".into(), handle: None }
    }

    pub(crate) fn fault(message: impl ToString) -> Reply {
        Reply::error("Error", &message.to_string(), "", Object::new())
    }

    #[inline]
    pub(crate) fn of(outcome: Outcome) -> Reply {
        outcome.unwrap_or_else(|error| {
            let (message, none) = (error.to_string(), Object::new());
            let (name, code, detail) = match &error {
                Error::Refused(refusal) => {
                    ("AuthorityError", refusal.reason.code.as_str(), refusal.detail.clone())
                }
                Error::Token(rejection) => ("TokenError", rejection.code.as_str(), none),
                Error::Policy(_) => ("PolicyError", "", none),
                Error::Store(error) => match error.kind() {
                    ErrorKind::AlreadyExists => ("StoreError", "exists", none),
                    ErrorKind::NotFound => ("StoreError", "not_found", none),
                    ErrorKind::InvalidData => ("StoreError", "invalid", none),
                    _ => ("StoreError", "unavailable", none),
                },
                Error::UnknownNode(_) => ("RangeError", "", none),
                _ => ("TypeError", "", none),
            };
            Reply::error(name, &message, code, detail)
        })
    }

    #[cold]
    fn error(name: &str, message: &str, code: &str, detail: Object) -> Reply {
        let error = serde_json::json!([name, message, code, Value::of(&detail).as_object()]);
        Reply { kind: Some("error"), json: error.to_string(), handle: None }
    }
}
