//! TLS with libpq's three levels of trust.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Whose certificate is accepted. With no file, the issuers are the system's.
pub(super) enum Trust {
    Anyone,
    Issuer(Option<PathBuf>),
    IssuerAndName(Option<PathBuf>),
}

impl Trust {
    pub(super) fn connector(&self) -> io::Result<MakeRustlsConnect> {
        let provider = tls_provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let issuers = match self {
            Trust::Anyone => None,
            Trust::Issuer(file) => Some(issuers(file.as_ref())?),
            Trust::IssuerAndName(file) => {
                let builder = builder.with_root_certificates(issuers(file.as_ref())?);
                return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
            }
        };
        let verifier = Arc::new(AnyName { issuers, algorithms });
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }
}

/// The cryptography under every TLS connection.
#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange; the other provider takes minutes to build"
)]
pub fn tls_provider() -> crypto::CryptoProvider {
    crypto::ring::default_provider()
}

fn issuers(file: Option<&PathBuf>) -> io::Result<RootCertStore> {
    let certificates = match file {
        None => rustls_native_certs::load_native_certs().certs,
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| io::Error::other(format!("{}: {error}", file.display())))?,
    };
    let mut issuers = RootCertStore::empty();
    issuers.add_parsable_certificates(certificates);
    Ok(issuers)
}

#[derive(Debug)]
struct AnyName {
    issuers: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(issuers) = &self.issuers {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(
                &own,
                issuers,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
