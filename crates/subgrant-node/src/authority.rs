//! `Authority`.

use napi_derive::napi;

use crate::error::Result;
use crate::json;
use crate::permit::{Verdict, call, verdict};

#[napi]
pub struct Authority {
    pub(crate) inner: subgrant::Authority,
}

#[napi]
impl Authority {
    /// Reads one agent's request, as a policy writes it.
    #[napi(constructor, catch_unwind)]
    pub fn new(request: String) -> Result<Authority> {
        Ok(Authority { inner: subgrant::Authority::from_request(&json::read(&request)?)? })
    }

    #[napi(catch_unwind)]
    pub fn from_wire(wire: String) -> Result<Authority> {
        Ok(Authority { inner: subgrant::Authority::from_wire(json::members(Some(&wire))?)? })
    }

    #[napi(catch_unwind)]
    pub fn to_wire(&self) -> Result<String> {
        json::write(self.inner.to_wire())
    }

    #[napi(getter, catch_unwind)]
    pub fn scopes(&self) -> Vec<String> {
        self.inner.scopes().map(|scope| scope.to_string()).collect()
    }

    #[napi(getter, catch_unwind)]
    pub fn hands_down(&self) -> Vec<String> {
        self.inner.hands_down().map(|scope| scope.to_string()).collect()
    }

    #[napi(getter, catch_unwind)]
    pub fn ttl(&self) -> Option<f64> {
        self.inner.ttl()
    }

    #[napi(catch_unwind)]
    pub fn meet(&self, request: &Authority) -> Authority {
        Authority { inner: self.inner.meet(&request.inner) }
    }

    #[napi(catch_unwind)]
    pub fn is_narrower_than(&self, other: &Authority) -> bool {
        self.inner.is_narrower_than(&other.inner)
    }

    #[napi(catch_unwind)]
    pub fn covers_scope(&self, scope: String) -> bool {
        self.inner.covers_scope(&scope)
    }

    #[napi(catch_unwind)]
    pub fn permits(
        &self,
        scope: String,
        context: Option<String>,
        args: Option<String>,
        tool: Option<String>,
        metered: Option<bool>,
    ) -> Result<Verdict> {
        verdict(&self.inner.permits(call(&scope, context, args, tool, metered)?))
    }

    #[napi(catch_unwind)]
    pub fn describe(&self) -> String {
        self.inner.to_string()
    }
}
