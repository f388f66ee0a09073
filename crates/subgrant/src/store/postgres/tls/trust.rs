//! Whose certificate is accepted, by `sslmode` and the user's files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme};

use super::chain::Chain;
use super::names::{self, Names};
use super::x509::{Algorithms, Certificate, RevocationList};
use super::{Mode, Roots, Tls, TlsError, read_pem, tls_provider};
use crate::store::postgres::settings::files;

#[derive(Debug)]
pub(super) struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
enum Trust {
    Anyone,
    /// Anyone can have a certificate from these, so the name is always checked.
    System {
        roots: RootCertStore,
        host: String,
    },
    File(RootFile),
}

#[derive(Debug)]
struct RootFile {
    path: PathBuf,
    roots: Vec<CertificateDer<'static>>,
    /// None if revocation is not checked.
    lists: Option<Vec<CertificateRevocationListDer<'static>>>,
    /// None if the name is not checked.
    host: Option<String>,
}

impl Verifier {
    pub(super) fn load(
        tls: &Tls,
        host: &str,
        provider: &CryptoProvider,
    ) -> Result<Verifier, TlsError> {
        if tls.mode == Mode::VerifyFull && host.is_empty() {
            return Err(TlsError::Refused("`sslmode=verify-full` needs a `host`".into()));
        }
        let file = match &tls.roots {
            Roots::Unset => files::for_tls("root.crt").filter(|path| path.exists()),
            Roots::System => None,
            // If a named file is missing under `require`, libpq checks nothing. We refuse.
            Roots::File(path) => (tls.mode > Mode::Prefer || path.exists()).then(|| path.clone()),
        };
        let trust = match file {
            Some(path) => Trust::File(RootFile {
                roots: read_pem(&path, "certificate")
                    .map_err(|why| TlsError::Refused(format!("`sslrootcert`: {why}")))?,
                lists: revocation_lists(tls)
                    .map_err(|why| TlsError::Unsupported(format!("`sslcrl`: {why}")))?,
                host: (tls.mode == Mode::VerifyFull).then(|| host.into()),
                path,
            }),
            None if tls.mode < Mode::VerifyCa => Trust::Anyone,
            None if tls.crl.is_some() || tls.crl_folder.is_some() => {
                let why = "`sslcrl` and `sslcrldir` need a file as `sslrootcert`";
                return Err(TlsError::Unsupported(why.into()));
            }
            None => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                Trust::System { roots, host: host.into() }
            }
        };
        Ok(Verifier { trust, algorithms: provider.signature_verification_algorithms })
    }

    fn check_by_system(
        &self,
        (roots, host): (&RootCertStore, &str),
        own: &CertificateDer<'_>,
        offered: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let own = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(&own, roots, offered, now, self.algorithms.all)?;
        let host = ServerName::try_from(host).map_err(|_| Error::UnsupportedNameType)?;
        verify_server_name(&own, &host)
    }
}

impl RootFile {
    fn check(
        &self,
        own: &Certificate<'_>,
        offered: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms,
    ) -> Result<(), String> {
        let (offered, trusted) = (readable(offered), readable(&self.roots));
        let now = Duration::from_secs(now.as_secs());
        let chain = Chain::find(own, &offered, &trusted, now, algorithms)
            .ok_or_else(|| format!("it leads to no root in {}", self.path.display()))?;
        chain.check()?;
        if let Some(lists) = &self.lists {
            let lists: Result<Vec<_>, _> =
                lists.iter().map(|it| RevocationList::read(it)).collect();
            chain.check_not_revoked(&lists.map_err(|_| "`sslcrl` holds a damaged list")?)?;
        }
        let names = if chain.limits_names() { Names::OfTheHostsKind } else { Names::All };
        match &self.host {
            Some(host) if !names::is_for(own, host, names) => Err(format!("it is not for {host}")),
            _ => Ok(()),
        }
    }
}

/// For the fuzz target: judges what a server sent as `verify-full` does, with these roots and lists.
pub fn check_certificates(
    roots: &[&[u8]],
    lists: &[&[u8]],
    sent: &[&[u8]],
    host: &str,
    unix_seconds: u64,
) -> Result<(), String> {
    fn owned<T: From<Vec<u8>>>(all: &[&[u8]]) -> Vec<T> {
        all.iter().map(|der| der.to_vec().into()).collect()
    }
    let file = RootFile {
        path: "root.crt".into(),
        roots: owned(roots),
        lists: (!lists.is_empty()).then(|| owned(lists)),
        host: Some(host.into()),
    };
    let (own, offered) = sent.split_first().ok_or("no certificate was sent")?;
    let own = Certificate::read(own).map_err(|error| error.to_string())?;
    let now = UnixTime::since_unix_epoch(Duration::from_secs(unix_seconds));
    file.check(&own, &owned(offered), now, tls_provider().signature_verification_algorithms.all)
}

fn readable<'a>(all: &'a [CertificateDer<'_>]) -> Vec<Certificate<'a>> {
    all.iter().filter_map(|der| Certificate::read(der).ok()).collect()
}

fn revocation_lists(
    tls: &Tls,
) -> Result<Option<Vec<CertificateRevocationListDer<'static>>>, String> {
    let mut paths = match (&tls.crl, &tls.crl_folder) {
        (None, None) => Vec::from_iter(files::for_tls("root.crl")),
        (named, _) => Vec::from_iter(named.clone()),
    };
    // As in libpq, a file that is not there revokes nothing.
    paths.retain(|path| path.exists());
    match &tls.crl_folder {
        None if paths.is_empty() => return Ok(None),
        None => {}
        Some(folder) => paths
            .extend(hashed_lists(folder).map_err(|why| format!("{}: {why}", folder.display()))?),
    }
    let mut lists = Vec::new();
    for path in paths {
        lists.extend(read_pem(&path, "revocation list")?);
    }
    Ok(Some(lists))
}

/// The files that `openssl rehash` makes of lists, such as `1a2b3c4d.r0`.
fn hashed_lists(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let number = path.extension().and_then(|ending| ending.to_str()?.strip_prefix('r'));
        if number.is_some_and(|number| number.parse::<u32>().is_ok()) {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// The handshake passes these errors on: `Other` for a refusal, and `General` for a limit of ours.
fn read_own<'a>(own: &'a CertificateDer<'_>) -> Result<Certificate<'a>, Error> {
    Certificate::read(own).map_err(|error| {
        Error::General(format!("the server's certificate cannot be read: {error}"))
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        offered: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verdict = match &self.trust {
            Trust::Anyone => Ok(()),
            Trust::File(file) => file.check(&read_own(own)?, offered, now, self.algorithms.all),
            Trust::System { roots, host } => {
                self.check_by_system((roots, host), own, offered, now).map_err(|error| {
                    format!("{error}, by the system's issuers. Name your own as `sslrootcert`")
                })
            }
        };
        verdict.map_err(|why| Error::Other(OtherError(Arc::new(io::Error::other(why)))))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = read_own(own)?.key;
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        match algorithms.any(|algorithm| key.verifies(*algorithm, message, signed.signature())) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(rustls::CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = read_own(own)?.key.der.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
