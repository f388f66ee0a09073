//! TLS as libpq's settings ask for it.

mod chain;
mod client;
mod names;
mod trust;
mod x509;

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::ServerName;
use rustls::pki_types::pem::PemObject;
use rustls::{AlertDescription, ClientConfig, Error, SupportedProtocolVersion, version};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use self::client::{CertMode, Identity};
use self::trust::Verifier;
pub use self::trust::check_certificates;
use super::settings::{Settings, files};
use super::wire::Channel;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const ALPN: &[u8] = b"postgresql";

/// `sslmode`, from the weakest. `allow` is taken as `prefer`, which differs only in what is tried first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The settings. The files that they name are read for each connection, so they can be renewed.
pub(super) struct Tls {
    pub(super) mode: Mode,
    is_direct: bool,
    sends_name: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
    roots: Roots,
    crl: Option<PathBuf>,
    crl_folder: Option<PathBuf>,
    cert_mode: CertMode,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

/// `sslrootcert`.
#[derive(PartialEq)]
enum Roots {
    Unset,
    System,
    File(PathBuf),
}

pub(super) enum TlsError {
    /// libpq would fail too, and under `prefer` it would then try without TLS.
    Refused(String),
    /// libpq might succeed, so to go on without TLS would give less than the user has with it.
    Unsupported(String),
}

impl Tls {
    pub(super) fn read(settings: &Settings) -> Result<Tls, String> {
        let roots = match settings.text("sslrootcert")? {
            None => Roots::Unset,
            Some("system") => Roots::System,
            Some(path) => Roots::File(path.into()),
        };
        let modes = [
            ("disable", Mode::Disable),
            ("allow", Mode::Prefer),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
        ];
        let default = if roots == Roots::System { Mode::VerifyFull } else { Mode::Prefer };
        let mode = settings.choice("sslmode", &modes)?.unwrap_or(default);
        if roots == Roots::System && mode != Mode::VerifyFull {
            return Err(settings.fault("sslmode", "must be verify-full with `sslrootcert=system`"));
        }
        let negotiations = [("postgres", false), ("direct", true)];
        let is_direct = settings.choice("sslnegotiation", &negotiations)?.unwrap_or(false);
        if is_direct && mode < Mode::Require {
            let why = "may be direct only if `sslmode` is require, verify-ca or verify-full";
            return Err(settings.fault("sslnegotiation", why));
        }
        let cert_modes = [
            ("disable", CertMode::Disable),
            ("allow", CertMode::Allow),
            ("require", CertMode::Require),
        ];
        Ok(Tls {
            mode,
            is_direct,
            sends_name: settings.bytes("sslsni").is_none_or(|value| value.starts_with(b"1")),
            versions: versions(settings)?,
            roots,
            crl: settings.path("sslcrl")?,
            crl_folder: settings.path("sslcrldir")?,
            cert_mode: settings.choice("sslcertmode", &cert_modes)?.unwrap_or(CertMode::Allow),
            certificate: settings.path("sslcert")?,
            key: settings.path("sslkey")?,
        })
    }

    /// Whether a handshake comes next. It fails if the server will not have one, and we must.
    pub(super) async fn is_agreed(&self, socket: &mut TcpStream) -> io::Result<bool> {
        if self.mode == Mode::Disable || self.is_direct {
            return Ok(self.is_direct);
        }
        socket.write_all(&SSL_REQUEST).await?;
        // One byte and no more, so that nothing sent in clear is taken for part of the session.
        match socket.read_u8().await {
            Ok(b'S') => Ok(true),
            Ok(b'N') if self.mode == Mode::Prefer => Ok(false),
            Ok(b'N') => Err(io::Error::other("the server has no TLS, which `sslmode` requires")),
            Ok(_) => Err(io::Error::other("the server gave an error when asked for TLS")),
            Err(error) => Err(io::Error::other(format!("the server hung up: {error}"))),
        }
    }

    /// `host` is empty if only an address was given.
    pub(super) async fn handshake(
        &self,
        socket: TcpStream,
        host: &str,
        ip: IpAddr,
    ) -> Result<Channel, TlsError> {
        let provider = Arc::new(tls_provider());
        let verifier = Arc::new(Verifier::load(self, host, &provider)?);
        let identity = Arc::new(Identity::load(self, &provider)?);
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(|_| {
                TlsError::Unsupported("`ssl_max_protocol_version` is below TLSv1.2".into())
            })?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(identity.clone());
        config.alpn_protocols = vec![ALPN.into()];
        config.enable_sni = self.sends_name;

        // This name is only announced. The verifier has `host` itself.
        let name = ServerName::try_from(host.to_owned()).unwrap_or(ip.into());
        let stream = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
        let stream = stream.map_err(|error| self.handshake_error(&error))?;
        let session = stream.get_ref().1;
        if self.is_direct && session.alpn_protocol() != Some(ALPN) {
            let why =
                "the server did not say that it is PostgreSQL, as `sslnegotiation=direct` needs";
            return Err(TlsError::Refused(why.into()));
        }
        self.check_certificate_was_shown(identity.was_shown()).map_err(TlsError::Refused)?;
        let own = session.peer_certificates().and_then(<[_]>::first);
        let end_point = own.and_then(|der| x509::Certificate::read(der).ok()?.end_point());
        Ok(Channel { stream: Box::new(stream), end_point })
    }

    fn handshake_error(&self, error: &io::Error) -> TlsError {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Error::Other(why)) => {
                TlsError::Refused(format!("the server's certificate is refused: {}", why.0))
            }
            Some(Error::General(why)) => TlsError::Unsupported(why.clone()),
            Some(Error::AlertReceived(AlertDescription::ProtocolVersion))
                if self.versions.len() == 1 =>
            {
                TlsError::Refused(
                    "the server has no TLS from `ssl_min_protocol_version` to `ssl_max_protocol_version`"
                        .into(),
                )
            }
            None if self.is_direct => TlsError::Unsupported(format!(
                "TLS failed: {error}. `sslnegotiation=direct` needs PostgreSQL 17"
            )),
            _ => TlsError::Unsupported(format!(
                "TLS failed: {error}. The server needs TLS 1.2 or later, and a key of RSA from 2,048 \
                 bits, P-256, P-384 or Ed25519"
            )),
        }
    }
}

fn versions(settings: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    const NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
    let minor = |keyword, default| match settings.text(keyword)? {
        None => Ok(default),
        Some(name) => NAMES
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name))
            .ok_or_else(|| settings.fault(keyword, "must be TLSv1.2 or TLSv1.3")),
    };
    let range = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    if range.is_empty() {
        return Err(settings.fault("ssl_max_protocol_version", "is below the lowest allowed"));
    }
    let all = [(2, &version::TLS12), (3, &version::TLS13)];
    Ok(all.into_iter().filter(|(minor, _)| range.contains(minor)).map(|(_, it)| it).collect())
}

/// The cryptography under every TLS connection.
#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange; the other provider takes minutes to build"
)]
pub fn tls_provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Every item of one kind in a PEM file, of which there must be at least one.
fn read_pem<T: PemObject>(path: &Path, kind: &str) -> Result<Vec<T>, String> {
    let text = files::read_text(path)?;
    match T::pem_slice_iter(&text).collect::<Result<Vec<T>, _>>() {
        Ok(items) if !items.is_empty() => Ok(items),
        _ => Err(format!("{} holds no {kind} in PEM form, or a damaged one", path.display())),
    }
}
