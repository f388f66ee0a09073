//! Certificates and revocation lists, taken apart.
//!
//! rustls reads only version 3 certificates and version 2 lists. The commands in PostgreSQL's own
//! manual make version 1 of each, with many releases of OpenSSL.

use std::time::Duration;

use rustls::pki_types::SignatureVerificationAlgorithm;
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::crl::RevokedCert;
use x509_cert::der::asn1::{AnyRef, BitStringRef, ContextSpecific};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5912 as oid;
use x509_cert::der::{Decode, DecodeOwned, Reader, Result, SliceReader, TagNumber};
use x509_cert::ext::pkix::KeyUsage;
use x509_cert::ext::{Extension, Extensions};
use x509_cert::spki::ObjectIdentifier;
use x509_cert::time::{Time, Validity};

pub(super) type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

pub(super) struct Certificate<'a> {
    pub(super) der: &'a [u8],
    signed: Signed<'a>,
    pub(super) is_version_1: bool,
    serial: AnyRef<'a>,
    issuer: &'a [u8],
    validity: &'a [u8],
    pub(super) subject: &'a [u8],
    pub(super) key: PublicKey<'a>,
    pub(super) extensions: Vec<Extension>,
}

pub(super) struct RevocationList<'a> {
    signed: Signed<'a>,
    issuer: &'a [u8],
    this_update: Time,
    next_update: Option<Time>,
    revoked: Vec<RevokedCert>,
    /// Whether an extension says that it is only a part of its issuer's list.
    is_partial: bool,
}

pub(super) struct PublicKey<'a> {
    pub(super) der: &'a [u8],
    algorithm: AnyRef<'a>,
    bits: BitStringRef<'a>,
}

struct Signed<'a> {
    body: &'a [u8],
    algorithm: AnyRef<'a>,
    signature: BitStringRef<'a>,
}

/// A reader of the fields of a sequence.
fn fields(der: &[u8]) -> Result<SliceReader<'_>> {
    SliceReader::new(AnyRef::from_der(der)?.value())
}

/// The two that are named should be critical, but OpenSSL writes and heeds them either way.
fn narrows_a_list(extension: &Extension) -> bool {
    let narrowing = [oid::ID_CE_ISSUING_DISTRIBUTION_POINT, oid::ID_CE_DELTA_CRL_INDICATOR];
    extension.critical || narrowing.contains(&extension.extn_id)
}

impl<'a> Certificate<'a> {
    pub(super) fn read(der: &'a [u8]) -> Result<Certificate<'a>> {
        let signed = Signed::read(der)?;
        let mut body = fields(signed.body)?;
        let version = ContextSpecific::<u8>::decode_explicit(&mut body, TagNumber::N0)?;
        let serial = body.decode()?;
        let _algorithm = body.tlv_bytes()?;
        let (issuer, validity, subject) = (body.tlv_bytes()?, body.tlv_bytes()?, body.tlv_bytes()?);
        let key = PublicKey::read(body.tlv_bytes()?)?;
        let extensions = ContextSpecific::<Extensions>::decode_explicit(&mut body, TagNumber::N3)?;
        body.finish(Certificate {
            der,
            signed,
            is_version_1: version.is_none_or(|version| version.value == 0),
            serial,
            issuer,
            validity,
            subject,
            key,
            extensions: extensions.map(|field| field.value).unwrap_or_default(),
        })
    }

    pub(super) fn extension<T: AssociatedOid + DecodeOwned>(&self) -> Result<Option<T>> {
        let found = self.extensions.iter().find(|extension| extension.extn_id == T::OID);
        found.map(|extension| T::from_der(extension.extn_value.as_bytes())).transpose()
    }

    /// Whether Netscape's older mark of purpose, which OpenSSL still heeds, leaves out servers.
    pub(super) fn is_marked_as_no_server(&self) -> Result<bool> {
        const CERT_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");
        const SERVER: u8 = 0x40;
        let Some(mark) = self.extensions.iter().find(|it| it.extn_id == CERT_TYPE) else {
            return Ok(false);
        };
        let purposes = BitStringRef::from_der(mark.extn_value.as_bytes())?;
        Ok(purposes.raw_bytes().first().is_none_or(|bits| bits & SERVER == 0))
    }

    /// `now` is the time since 1970.
    pub(super) fn is_current(&self, now: Duration) -> bool {
        Validity::from_der(self.validity).is_ok_and(|validity| {
            (validity.not_before.to_unix_duration()..=validity.not_after.to_unix_duration())
                .contains(&now)
        })
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.issuer == self.subject
    }

    pub(super) fn has_issued(&self, other: &Certificate<'_>, algorithms: Algorithms) -> bool {
        other.issuer == self.subject && other.signed.is_by(&self.key, algorithms)
    }

    /// The hash that channel binding uses: RFC 5929, section 4.1.
    pub(super) fn end_point(&self) -> Option<Vec<u8>> {
        let algorithm: ObjectIdentifier =
            SliceReader::new(self.signed.algorithm.value()).ok()?.decode().ok()?;
        match algorithm {
            oid::SHA_1_WITH_RSA_ENCRYPTION
            | oid::SHA_256_WITH_RSA_ENCRYPTION
            | oid::ECDSA_WITH_SHA_256 => Some(Sha256::digest(self.der).to_vec()),
            oid::SHA_384_WITH_RSA_ENCRYPTION | oid::ECDSA_WITH_SHA_384 => {
                Some(Sha384::digest(self.der).to_vec())
            }
            oid::SHA_512_WITH_RSA_ENCRYPTION | oid::ECDSA_WITH_SHA_512 => {
                Some(Sha512::digest(self.der).to_vec())
            }
            _ => None,
        }
    }
}

impl<'a> RevocationList<'a> {
    pub(super) fn read(der: &'a [u8]) -> Result<RevocationList<'a>> {
        let signed = Signed::read(der)?;
        let mut body = fields(signed.body)?;
        let _version: Option<u8> = body.decode()?;
        let _algorithm = body.tlv_bytes()?;
        let (issuer, this_update, next_update) =
            (body.tlv_bytes()?, body.decode()?, body.decode()?);
        let revoked = body.decode::<Option<Vec<RevokedCert>>>()?.unwrap_or_default();
        let extensions = ContextSpecific::<Extensions>::decode_explicit(&mut body, TagNumber::N0)?;
        let is_partial = extensions.is_some_and(|all| all.value.iter().any(narrows_a_list));
        body.finish(RevocationList {
            signed,
            issuer,
            this_update,
            next_update,
            revoked,
            is_partial,
        })
    }

    pub(super) fn is_by(&self, issuer: &Certificate<'_>, algorithms: Algorithms) -> bool {
        let usage = issuer.extension::<KeyUsage>();
        self.issuer == issuer.subject
            && usage.is_ok_and(|usage| usage.is_none_or(|usage| usage.crl_sign()))
            && self.signed.is_by(&issuer.key, algorithms)
    }

    /// Whether a certificate that it does not name can be taken as not revoked.
    pub(super) fn is_whole_and_current(&self, now: Duration) -> bool {
        !self.is_partial
            && self.this_update.to_unix_duration() <= now
            && self.next_update.is_none_or(|next| now <= next.to_unix_duration())
    }

    pub(super) fn names(&self, certificate: &Certificate<'_>) -> bool {
        self.revoked.iter().any(|it| it.serial_number.as_bytes() == certificate.serial.value())
    }
}

impl<'a> PublicKey<'a> {
    fn read(der: &'a [u8]) -> Result<PublicKey<'a>> {
        let mut parts = fields(der)?;
        let (algorithm, bits) = (parts.decode()?, parts.decode()?);
        parts.finish(PublicKey { der, algorithm, bits })
    }

    pub(super) fn verifies(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        algorithm.public_key_alg_id().as_ref() == self.algorithm.value()
            && algorithm.verify_signature(self.bits.raw_bytes(), message, signature).is_ok()
    }
}

impl<'a> Signed<'a> {
    fn read(der: &'a [u8]) -> Result<Signed<'a>> {
        let mut parts = fields(der)?;
        let (body, algorithm, signature) = (parts.tlv_bytes()?, parts.decode()?, parts.decode()?);
        parts.finish(Signed { body, algorithm, signature })
    }

    fn is_by(&self, key: &PublicKey<'_>, algorithms: Algorithms) -> bool {
        algorithms.iter().any(|algorithm| {
            algorithm.signature_alg_id().as_ref() == self.algorithm.value()
                && key.verifies(*algorithm, self.body, self.signature.raw_bytes())
        })
    }
}
