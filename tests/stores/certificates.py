"""Certificates and revocation lists of the kinds that people really have."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
ISSUER = x509.BasicConstraints(ca=True, path_length=None)


def day(number):
    return datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=number)


def names(*hosts):
    def name(host):
        is_address = host[0].isdigit()
        return x509.IPAddress(ipaddress.ip_address(host)) if is_address else x509.DNSName(host)

    return x509.SubjectAlternativeName([name(host) for host in hosts])


class Holder:
    """A key and its certificate, which is self-signed if there is no issuer."""

    def __init__(self, name, issuer=None, *extensions, key=None, until=30, version=3, serial=None):
        self.key, self.issuer = key or ec.generate_private_key(ec.SECP256R1()), issuer
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        signer = issuer or self
        builder = x509.CertificateBuilder(
            signer.name, self.name, self.key.public_key(), serial or x509.random_serial_number()
        )
        builder = builder.not_valid_before(day(-9)).not_valid_after(day(until))
        for extension in extensions:
            is_critical = extension.oid.dotted_string == "1.2.3.4"
            builder = builder.add_extension(extension, critical=is_critical)
        self.certificate = builder.sign(signer.key, hashes.SHA256())
        if version == 1:
            der = signer._as_version_1(self.certificate.tbs_certificate_bytes)
            self.certificate = x509.load_der_x509_certificate(der)
        self.pem = self.certificate.public_bytes(PEM)

    def chain(self):
        """What a server sends: all but the root."""
        return self.pem + (self.issuer.chain() if self.issuer and self.issuer.issuer else b"")

    def key_file(self, encoding=PEM, passphrase=None):
        lock = serialization.NoEncryption()
        if passphrase:
            lock = serialization.BestAvailableEncryption(passphrase)
        return self.key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, lock)

    def revokes(self, *holders, until=30, version=2, scope=None):
        builder = x509.CertificateRevocationListBuilder(self.name, day(-9), day(until))
        for holder in holders:
            revoked = x509.RevokedCertificateBuilder(holder.certificate.serial_number, day(-1))
            builder = builder.add_revoked_certificate(revoked.build())
        if scope:
            builder = builder.add_extension(scope, critical=False)
        signed = builder.sign(self.key, hashes.SHA256())
        if version == 2:
            return signed.public_bytes(PEM)
        der = self._as_version_1(signed.tbs_certlist_bytes)
        return x509.load_der_x509_crl(der).public_bytes(PEM)

    def _as_version_1(self, body):
        """Signs a body again without its first field, the version. The library writes none such."""
        fields = body[2 + (body[1] & 0x7F if body[1] > 0x7F else 0) :]
        body = _element(0x30, fields[2 + fields[1] :])
        signature = self.key.sign(body, ec.ECDSA(hashes.SHA256()))
        ecdsa_with_sha256 = bytes.fromhex("300a06082a8648ce3d040302")
        return _element(0x30, body + ecdsa_with_sha256 + _element(3, b"\0" + signature))


def _element(tag, content):
    size = len(content).to_bytes(2, "big").lstrip(b"\0")
    marker = bytes([0x80 + len(size)]) if len(content) > 0x7F else b""
    return bytes([tag]) + marker + size + content
