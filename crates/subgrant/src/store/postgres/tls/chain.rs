//! The chain from a server's certificate to a root in the user's file, as OpenSSL judges it.
//!
//! rustls judges the chain too, unless the server's own certificate is of a kind that it cannot:
//! version 1, or marked as an issuer. The commands in PostgreSQL's manual make both.

use std::time::Duration;

use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use x509_cert::der;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::ext::pkix::{
    BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage, NameConstraints,
    SubjectAltName,
};
use x509_cert::spki::ObjectIdentifier;

use super::x509::{Algorithms, Certificate, RevocationList};

const LONGEST: usize = 8;

/// A certificate is refused if it marks any other extension as critical.
const UNDERSTOOD: [ObjectIdentifier; 6] = [
    BasicConstraints::OID,
    CertificatePolicies::OID,
    ExtendedKeyUsage::OID,
    KeyUsage::OID,
    NameConstraints::OID,
    SubjectAltName::OID,
];

/// The server's certificate, then the issuer of each, up to a root. Every signature has been checked.
pub(super) struct Chain<'a> {
    links: Vec<&'a Certificate<'a>>,
    now: Duration,
    algorithms: Algorithms,
}

impl<'a> Chain<'a> {
    /// `trusted` are the user's, and `offered` the server's. The chain ends only at one that is
    /// trusted and is its own issuer, which may be the server's certificate itself.
    pub(super) fn find(
        own: &'a Certificate<'a>,
        offered: &'a [Certificate<'a>],
        trusted: &'a [Certificate<'a>],
        now: Duration,
        algorithms: Algorithms,
    ) -> Option<Chain<'a>> {
        let (mut links, mut last) = (vec![own], own);
        while !(last.is_self_issued() && trusted.iter().any(|root| root.der == last.der)) {
            let issuers = trusted.iter().chain(offered).filter(|issuer| {
                links.iter().all(|link| link.der != issuer.der)
                    && issuer.has_issued(last, algorithms)
            });
            // A file may hold an issuer's old certificate beside its renewed one.
            last = issuers.min_by_key(|issuer| !issuer.is_current(now))?;
            links.push(last);
            if links.len() > LONGEST {
                return None;
            }
        }
        Some(Chain { links, now, algorithms })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        for (depth, link) in self.links.iter().enumerate() {
            let which = if depth == 0 { "it" } else { "an issuer's certificate" };
            if !link.is_current(self.now) {
                return Err(format!("{which} has expired, or is not yet valid"));
            }
            if link.extensions.iter().any(|it| it.critical && !UNDERSTOOD.contains(&it.extn_id)) {
                return Err(format!("{which} has a critical extension that is not understood"));
            }
            if self.is_fit(link, depth) != Ok(true) {
                return Err(format!("{which} is not marked for this use"));
            }
        }
        self.check_with_rustls()
    }

    /// Whether a certificate may stand at this place in the chain of a server.
    fn is_fit(&self, link: &Certificate<'_>, depth: usize) -> der::Result<bool> {
        let purposes = link.extension::<ExtendedKeyUsage>()?;
        if purposes.is_some_and(|purposes| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
            return Ok(false);
        }
        let usage = link.extension::<KeyUsage>()?;
        let Some(issuers_below) = depth.checked_sub(1) else {
            let may_serve = usage.is_none_or(|usage| {
                usage.digital_signature() || usage.key_encipherment() || usage.key_agreement()
            });
            return Ok(may_serve && !link.is_marked_as_no_server()?);
        };
        let may_issue = match link.extension::<BasicConstraints>()? {
            Some(BasicConstraints { ca, path_len_constraint: most }) => {
                ca && most.is_none_or(|most| issuers_below <= most.into())
            }
            // Only a root may leave it unsaid.
            None => depth + 1 == self.links.len() && (link.is_version_1 || usage.is_some()),
        };
        Ok(may_issue && usage.is_none_or(|usage| usage.key_cert_sign()))
    }

    /// Whether an issuer is limited to certain names.
    pub(super) fn limits_names(&self) -> bool {
        let mut extensions = self.links.iter().skip(1).flat_map(|link| &link.extensions);
        extensions.any(|extension| extension.extn_id == NameConstraints::OID)
    }

    fn check_with_rustls(&self) -> Result<(), String> {
        let [own, between @ .., root] = self.links.as_slice() else { return Ok(()) };
        let is_issuer = matches!(own.extension(), Ok(Some(BasicConstraints { ca: true, .. })));
        // Only rustls applies limits on names, so a chain that has any must pass it.
        if (own.is_version_1 || is_issuer) && !self.limits_names() {
            return Ok(());
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates([CertificateDer::from(root.der)]);
        let between: Vec<_> = between.iter().map(|link| CertificateDer::from(link.der)).collect();
        let (own, now) = (CertificateDer::from(own.der), UnixTime::since_unix_epoch(self.now));
        let own = ParsedCertificate::try_from(&own).map_err(|error| error.to_string())?;
        verify_server_cert_signed_by_trust_anchor(&own, &roots, &between, now, self.algorithms)
            .map_err(|error| error.to_string())
    }

    /// As in libpq, each issuer must have a current list, and the root is its own issuer.
    pub(super) fn check_not_revoked(&self, lists: &[RevocationList<'_>]) -> Result<(), String> {
        for (depth, link) in self.links.iter().enumerate() {
            let issuer = self.links.get(depth + 1).unwrap_or(link);
            let own: Vec<_> = lists.iter().filter(|it| it.is_by(issuer, self.algorithms)).collect();
            if own.iter().any(|list| list.names(link)) {
                return Err("it or an issuer's certificate has been revoked".into());
            }
            if !own.iter().any(|list| list.is_whole_and_current(self.now)) {
                return Err("`sslcrl` has no whole and current list from one of its issuers".into());
            }
        }
        Ok(())
    }
}
