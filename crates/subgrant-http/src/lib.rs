//! The HTTP client that subgrant's proxy and exporter share. Its API is not stable.
//!
//! It is apart from `subgrant`, so that the library and its bindings link no HTTP client.

use std::sync::Arc;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// A client that trusts the system's issuers, follows no redirect, and takes any status as an answer.
pub fn agent(timeout: Option<Duration>) -> ureq::Agent {
    config().timeout_global(timeout).build().into()
}

/// The settings of [`agent`], for a client that needs more.
pub fn config() -> ConfigBuilder<AgentScope> {
    let issuers = rustls_native_certs::load_native_certs().certs;
    let issuers = issuers.iter().map(|issuer| Certificate::from_der(issuer).to_owned());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(issuers))
        .unversioned_rustls_crypto_provider(Arc::new(subgrant::internal::tls_provider()));
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .max_redirects(0)
        .http_status_as_error(false)
}
