//! Calls, decisions and `Permit`.

use std::sync::Arc;

use napi::Either;
use napi_derive::napi;
use subgrant::internal::{self, Admitted};
use subgrant::{Call, Decision, Error, Value};
use subgrant_core::call::Adapter;

use crate::actor::Actor;
use crate::error::Result;
use crate::json;
use crate::reply::{Place, Reply};

/// A call of a scope. It comes as separate arguments, since reading an object's members is slower.
#[inline]
pub(crate) fn call(
    scope: &str,
    context: Option<String>,
    args: Option<String>,
    tool: Option<String>,
    metered: Option<bool>,
) -> Result<Call> {
    let mut call = Call::new(scope);
    call.request.call.context = json::members(context.as_deref())?;
    call.request.call.tool = tool.map(Into::into);
    call.request.call.metered = metered.unwrap_or(false);
    call.args = args.as_deref().map(json::read).transpose()?;
    Ok(call)
}

/// A model's call of a tool.
#[napi(object, object_to_js = false)]
pub struct ToolCall {
    pub tool: String,
    pub args: String,
    pub defaults: Option<String>,
    pub call_id: Option<String>,
    /// What the tool's context function gave, or why it gave nothing.
    pub context: Option<String>,
    pub context_error: Option<String>,
    /// What the framework says of the tool. Only an observed run needs it.
    pub about: Option<String>,
    /// The code that surrounds the body. A call that is admitted by hand has none.
    pub wrapper: Option<Wrapper>,
}

#[napi(object, object_to_js = false)]
pub struct Wrapper {
    pub module: String,
    pub hook: String,
}

impl ToolCall {
    pub(crate) fn parse(self) -> Result<subgrant::ToolCall> {
        let mut call = subgrant::ToolCall::new(&self.tool, json::read(&self.args)?)
            .defaults(json::members(self.defaults.as_deref())?);
        if let Some(id) = &self.call_id {
            call = call.id(id);
        }
        if let Some(about) = &self.about {
            call = call.about(&json::members(Some(about))?);
        }
        if let Some(Wrapper { module, hook }) = self.wrapper {
            let version = crate::VERSION.into();
            let adapter = Adapter { hook_path: hook.into(), module: module.into(), version };
            call = call.capture(subgrant::Capture::WrapperAsync).adapter(Some(adapter.into()));
        }
        if let Some(why) = self.context_error {
            call = call.computed(Err(why));
        } else if let Some(Value::Object(context)) =
            self.context.as_deref().map(json::read).transpose()?
        {
            call = call.computed(Ok(context));
        }
        Ok(call)
    }
}

/// An allow is only its call's id, which is empty if it has none: the commonest answer builds no
/// object.
pub type Verdict = Either<String, Denial>;

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct Denial {
    pub reasons: String,
    pub message: String,
    pub call_id: Option<String>,
    pub disposition: Option<String>,
    pub approval_id: Option<String>,
}

#[inline]
pub(crate) fn verdict(decision: &Decision) -> Result<Verdict> {
    let call_id = decision.call_id().map(|id| id.to_string());
    if decision.is_allowed() {
        return Ok(Either::A(call_id.unwrap_or_default()));
    }
    Ok(Either::B(Denial {
        reasons: json::write(Value::of(&decision.reasons()))?,
        message: decision.to_string(),
        call_id,
        disposition: decision.disposition().map(|disposition| disposition.as_str().into()),
        approval_id: decision.approval_id().map(Into::into),
    }))
}

#[napi]
pub struct Permit {
    inner: Arc<subgrant::Permit>,
    /// Who the tool's body runs as. Nobody, unless an actor made the call.
    body: internal::Actor,
    place: Place,
}

impl Permit {
    pub(crate) fn new(permit: subgrant::Permit, place: Place) -> Permit {
        Permit::admitted(Admitted { permit, body: internal::Actor::default() }, place)
    }

    pub(crate) fn admitted(Admitted { permit, body }: Admitted, place: Place) -> Permit {
        Permit { inner: permit.into(), body, place }
    }
}

#[napi]
impl Permit {
    /// The denial of a call that no ledger can be asked about.
    #[napi(catch_unwind)]
    pub fn refused(tool: String, why: String) -> Permit {
        Permit::new(subgrant::Permit::without_identity(&tool, &why), Place::EventLoop)
    }

    #[napi(catch_unwind)]
    pub fn verdict(&self) -> Result<Verdict> {
        verdict(self.inner.decision())
    }

    #[napi(catch_unwind)]
    pub fn message(&self) -> Option<String> {
        self.inner.message()
    }

    #[napi(catch_unwind)]
    pub fn body(&self) -> Actor {
        Actor { inner: self.body.clone(), place: self.place }
    }

    #[napi(catch_unwind)]
    pub fn end(&self, state: String, error_class: Option<String>) -> Reply<()> {
        self.place.run(&self.inner, move |permit| {
            unless_repeated(permit.end(state.parse()?, error_class.as_deref()))
        })
    }

    #[napi(getter, catch_unwind)]
    pub fn wants_result(&self) -> bool {
        self.inner.wants_result()
    }

    #[napi(catch_unwind)]
    pub fn finish_with(&self, result: String) -> Reply<()> {
        self.place.run(&self.inner, move |permit| {
            // The body has run. A result that cannot be read only vouches for nothing.
            unless_repeated(permit.finish_with(json::read(&result).unwrap_or_default()))
        })
    }

    #[napi(catch_unwind)]
    pub fn pause(&self) -> Reply<()> {
        self.place.run(&self.inner, |permit| Ok(permit.pause()?))
    }

    #[napi(catch_unwind)]
    pub fn approval(&self) -> Reply<String> {
        self.place
            .run(&self.inner, |permit| json::write(permit.approval().map(|held| held.to_value())))
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, approved: bool, by: String) -> Reply<()> {
        self.place.run(&self.inner, move |permit| {
            permit.answer(approved, &by);
            Ok(())
        })
    }
}

/// Only a call's first outcome is recorded, and a second is no error.
fn unless_repeated(recorded: std::result::Result<(), Error>) -> Result<()> {
    match recorded {
        Ok(()) | Err(Error::DuplicateOutcome) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
