"""Makes the `certificates` fuzz target's seeds: python -m tests.stores.make_fuzz_seeds"""

import datetime
from pathlib import Path

from cryptography import x509

from . import certificates
from .certificates import DER, ISSUER, Holder, names

CRATE = Path(__file__).parents[2] / "crates/subgrant-fuzz"
# The target judges every input at this time.
NOW = datetime.datetime(2027, 1, 1, tzinfo=datetime.timezone.utc)


def seed(server, *lists):
    parts = [x509.load_pem_x509_crl(pem).public_bytes(DER) for pem in lists]
    parts += [each.public_bytes(DER) for each in x509.load_pem_x509_certificates(server.chain())]
    return bytes([len(lists)]) + b"".join(len(part).to_bytes(2, "big") + part for part in parts)


def main():
    certificates.day = lambda number: NOW + datetime.timedelta(days=number)
    ours = names("db.test", "*.db.test", "127.0.0.1")
    root = Holder("root", None, ISSUER)
    middle = Holder("middle", root, ISSUER)
    last = Holder("last", root, x509.BasicConstraints(ca=True, path_length=0))
    for_clients = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH])

    def limited_to(host):
        return Holder("limited", root, ISSUER, x509.NameConstraints([x509.DNSName(host)], None))

    honest = Holder("honest server", middle, ours)
    seeds = {
        "honest-below-a-middle": seed(honest, root.revokes(last), middle.revokes(version=1)),
        "honest-version-1": seed(Holder("honest server,CN=db.test", root, version=1)),
        "honest-limited": seed(Holder("honest server", limited_to("db.test"), names("db.test"))),
        "expired": seed(Holder("db.test", root, version=1, until=-1)),
        "for-another-name": seed(Holder("db.test", root, names("other.test"))),
        "for-clients": seed(Holder("db.test", root, ISSUER, for_clients)),
        "issued-by-a-server": seed(Holder("db.test", honest, version=1)),
        "too-long": seed(Holder("db.test", Holder("m", last, ISSUER), version=1)),
        "outside-its-issuers-names": seed(Holder("db.test", limited_to("other.test"), ours)),
        "self-signed": seed(Holder("root", None, ISSUER, ours)),
    }
    files = {f"inputs/certificates/{name}": content for name, content in seeds.items()}
    files["src/certificates/root.der"] = root.certificate.public_bytes(DER)
    for name, content in files.items():
        (CRATE / name).parent.mkdir(exist_ok=True)
        (CRATE / name).write_bytes(content)


if __name__ == "__main__":
    main()
