//! A `postgres://` URL, read as libpq reads it. No message here repeats any of it.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::Trust;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) trust: Trust,
    /// The longest that a call waits, for a connection and for the server together.
    pub(super) timeout: Duration,
    /// The URL with no credentials or options, for messages.
    pub(super) label: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Address, String> {
        // Otherwise the rest of a password would be taken for the host, and be shown as that.
        if url.matches('@').count() > 1 {
            return Err("it has more than one `@`: write one in a password as %40".into());
        }
        let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
        // The driver ends the credentials at any `@`, even one in `?user=ana@corp&password=...`.
        if credentials.split_once('?').is_some_and(|(_, options)| options.contains('=')) {
            return Err("write an `@` in an option as %40, and a `?` in a password as %3F".into());
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));

        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (mut mode, mut roots, mut others) =
            (setting("PGSSLMODE"), setting("PGSSLROOTCERT"), vec![]);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let decoded = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = decoded(value),
                Some(("sslrootcert", value)) => roots = decoded(value),
                _ => others.push(option),
            }
        }
        let mut config: Config = format!("{credentials}{place}?{}", others.join("&"))
            .parse()
            .map_err(|_| "it is malformed, or has an option that is not supported")?;

        let has_roots = roots.is_some();
        let file = roots.filter(|roots| roots != "system").map(PathBuf::from);
        let default_mode = if has_roots && file.is_none() { "verify-full" } else { "prefer" };
        let (ssl_mode, trust) = match mode.as_deref().unwrap_or(default_mode) {
            "disable" => (SslMode::Disable, Trust::Anyone),
            "allow" | "prefer" => (SslMode::Prefer, Trust::Anyone),
            "require" if !has_roots => (SslMode::Require, Trust::Anyone),
            "require" | "verify-ca" if file.is_some() => (SslMode::Require, Trust::Issuer(file)),
            "require" | "verify-ca" | "verify-full" => {
                (SslMode::Require, Trust::IssuerAndName(file))
            }
            _ => return Err("its `sslmode` is not one of libpq's".into()),
        };
        config.ssl_mode(ssl_mode);
        if let (None, Some(password)) = (config.get_password(), setting("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("subgrant");
        }

        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => return Err("it names no host".into()),
        };
        let port = config.get_ports().first().unwrap_or(&5432);
        let label = format!("postgres://{host}:{port}/{}", config.get_dbname().unwrap_or_default());
        let timeout = config.get_connect_timeout().copied().unwrap_or(DEFAULT_TIMEOUT);
        let timeout = timeout.min(Duration::from_secs(3_600));
        // Hosts are tried in turn, so one that is silent must leave time for the others.
        if let Ok(hosts @ 2..) = u32::try_from(config.get_hosts().len()) {
            config.connect_timeout(timeout / hosts);
        }
        Ok(Address { config, trust, timeout, label })
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
