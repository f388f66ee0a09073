"""TLS: subgrant connects where `psql` does, and refuses where it refuses."""

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from ..certificates import DER, ISSUER, Holder, names
from .rig import PASSWORD, ROOT, SERVER, Case, cases, url

ROOT_FILE, CRL = ".postgresql/root.crt", ".postgresql/root.crl"
CERT, KEY = ".postgresql/postgresql.crt", ".postgresql/postgresql.key"
OURS = names("db.test")
FOR_CLIENTS = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH])
UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\5\0")
NETSCAPE_CLIENT = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("2.16.840.1.113730.1.1"), bytes.fromhex("03020780")
)
ONLY_SIGNS = x509.KeyUsage(True, *[False] * 8)

# It has the root's name, so that only a signature tells the two apart.
STRANGER = Holder("root", None, ISSUER)
MIDDLE = Holder("middle", ROOT, ISSUER)
BELOW_MIDDLE = Holder("server", MIDDLE, OURS)
# These two are what the commands in PostgreSQL's manual make.
SELF_SIGNED = Holder("db.test", None, ISSUER, key=rsa.generate_private_key(65537, 2048))
VERSION_1 = Holder("db.test", ROOT, version=1)
EXPIRED_ROOT = Holder("root", None, ISSUER, key=ROOT.key, until=-1)
LIMITED = Holder("limited", ROOT, ISSUER, x509.NameConstraints([x509.DNSName("other.test")], None))
LAST_ISSUER = Holder("last", ROOT, x509.BasicConstraints(ca=True, path_length=0))
SIGNS_NO_LISTS = Holder("m", ROOT, ISSUER, x509.KeyUsage(*[False] * 5, True, *[False] * 3))
ONLY_ISSUERS = x509.IssuingDistributionPoint(None, None, False, True, None, False, False)
HIGH_SERIAL = Holder("db.test", ROOT, serial=0x80 << 56)
CLIENT = Holder("cert", ROOT, version=1)
IDENTITY = {CERT: CLIENT.pem, KEY: CLIENT.key_file()}
DISTRUST = {ROOT_FILE: STRANGER.pem}


def verified(server=SERVER, root=ROOT.pem, says="", host="db.test", mode="full", more="", crl=None):
    files = {ROOT_FILE: root} | ({CRL: crl} if crl else {})
    return Case(url(f"sslmode=verify-{mode}&{more}", host=host), {}, files, server, says)


def version_1(issuer, **options):
    """rustls does not judge these, so each check is tried on one."""
    return Holder("db.test", issuer, version=1, **options)


def pinned(*extensions, says="", **options):
    server = Holder("db.test", None, *extensions, **options)
    return verified(server, server.pem, says)


@cases(
    {
        "by default": Case(url()),
        "disable": Case(url("sslmode=disable", "no_tls")),
        "allow, where only TLS gets in": Case(url("sslmode=allow")),
        "allow, where TLS does not": Case(url("sslmode=allow", "no_tls")),
        "prefer, where TLS does not get in": Case(url(user="no_tls")),
        "prefer, a stranger's root": Case(url(user="ana"), files=DISTRUST),
        "prefer, a missing root": Case(url("sslrootcert=missing")),
        "require": Case(url("sslmode=require")),
        "require, another name": Case(
            url("sslmode=require", host="x"), files={ROOT_FILE: ROOT.pem}
        ),
        "require, on a socket": Case(
            f"postgres://ana:{PASSWORD}@:{{port}}/runs?host={{socket}}&sslmode=verify-full"
        ),
        "only an address": Case(url("sslmode=require", host="")),
        "a host that is no DNS name": Case(url("sslmode=require", host="a..b")),
        "direct": Case(url("sslmode=require&sslnegotiation=direct")),
        "TLS 1.2 at most": Case(url("ssl_max_protocol_version=tlsv1.2")),
        "TLS 1.3 at least": Case(url(), {"PGSSLMINPROTOCOLVERSION": "TLSv1.3"}),
        "no SNI": verified(more="sslsni=0&sslcompression=0"),
        "the home's root": verified(),
        "a named root": Case(
            url("sslmode=verify-full"), {"PGSSLROOTCERT": "ca"}, {"ca": ROOT.pem} | DISTRUST
        ),
        "the system's roots": Case(url("sslrootcert=system"), files={"system.crt": ROOT.pem}),
        "a root saved on Windows": verified(
            root=b"\xef\xbb\xbf" + ROOT.pem.replace(b"\n", b"\r\n")
        ),
        "a bundle": verified(root=b"# ours\n" + SELF_SIGNED.pem + EXPIRED_ROOT.pem + ROOT.pem),
        "by address": verified(host="127.0.0.1"),
        "in capitals": verified(host="DB.Test"),
        "verify-ca, another name": verified(host="other.test", mode="ca"),
        "an empty list": verified(crl=ROOT.revokes()),
        "a list of others": verified(crl=ROOT.revokes(MIDDLE, version=1)),
        "a missing list": verified(more="sslcrl=missing", crl=ROOT.revokes(SERVER)),
        "a client's certificate": Case(url("sslcertmode=require", "cert"), files=IDENTITY),
        "a client's key in DER": Case(
            url("sslcert=c&sslkey=k", "cert"), files={"c": CLIENT.pem, "k": CLIENT.key_file(DER)}
        ),
        "no TLS, prefer": Case(url(user="ana"), server=None),
        "self-signed": verified(SELF_SIGNED, SELF_SIGNED.pem),
        "self-signed, RSA, TLS 1.2": verified(
            SELF_SIGNED, SELF_SIGNED.pem, more="ssl_max_protocol_version=TLSv1.2"
        ),
        "self-signed, version 1": pinned(version=1),
        "version 1, prefer": Case(url("channel_binding=require"), server=VERSION_1),
        "version 1, TLS 1.2": Case(url("ssl_max_protocol_version=TLSv1.2"), server=VERSION_1),
        "version 1": verified(VERSION_1),
        "version 1, below a middle": verified(version_1(MIDDLE)),
        "marked as an issuer": verified(Holder("db.test", ROOT, ISSUER)),
        "below a middle": verified(BELOW_MIDDLE),
        "a list from each issuer": verified(BELOW_MIDDLE, crl=ROOT.revokes() + MIDDLE.revokes()),
        "a wildcard": verified(Holder("x", ROOT, names("*.db.test")), host="eu.db.test"),
        "an address as the common name": verified(
            Holder("127.0.0.1", ROOT, OURS), host="127.0.0.1"
        ),
        "within its issuer's names": verified(
            Holder("x", LIMITED, names("other.test")), host="other.test"
        ),
    }
)
def test_both_connect(rig, case):
    rig.both_connect(case)


@cases(
    {
        "disable": Case(url("sslmode=disable"), says="pg_hba"),
        "no such mode": Case(url(), {"PGSSLMODE": "verify"}, says="`sslmode`, from PGSSLMODE"),
        "an empty mode": Case(url("sslmode="), says="`sslmode`"),
        "require, where TLS does not get in": Case(url("sslmode=require", "no_tls"), says="pg_hba"),
        "ssl=true": Case(url("ssl=true", "no_tls"), says="pg_hba"),
        "requiressl": Case(url("requiressl=1", "no_tls"), says="pg_hba"),
        "PGREQUIRESSL": Case(url(user="no_tls"), {"PGREQUIRESSL": "1"}, says="pg_hba"),
        "require, a stranger's root": Case(url("sslmode=require"), {}, DISTRUST, says="root.crt"),
        "prefer, a stranger's root": Case(url(), files=DISTRUST, says="root.crt"),
        "no root": Case(url("sslmode=verify-full"), says="sslrootcert"),
        "a missing root": verified(more="sslrootcert=missing", says="missing"),
        "an empty root file": Case(url("sslmode=require"), files={ROOT_FILE: b""}, says="PEM"),
        "a root in DER": verified(root=ROOT.certificate.public_bytes(DER), says="root.crt"),
        "an expired root": verified(root=EXPIRED_ROOT.pem, says="expired"),
        "only the server's own": verified(root=SERVER.pem, says="no root"),
        "the system's, require": Case(
            url("sslrootcert=system&sslmode=require"), says="verify-full"
        ),
        "the system's, another name": Case(
            url("sslrootcert=system", host="x"), files={"system.crt": ROOT.pem}, says="name"
        ),
        "another name": verified(host="other.test", says="not for other.test"),
        "no name": verified(host="", more="host=", says="needs a `host`"),
        "the common name beside others": verified(host="server", says="not for server"),
        "direct, prefer": Case(url("sslnegotiation=direct"), says="`sslnegotiation`"),
        "no version left": Case(
            url("ssl_min_protocol_version=TLSv1.3&ssl_max_protocol_version=TLSv1.2"), says="ssl_max"
        ),
        "revoked": verified(crl=ROOT.revokes(SERVER), says="revoked"),
        "revoked, version 1": verified(crl=ROOT.revokes(SERVER, version=1), says="revoked"),
        "revoked, a high serial": verified(
            HIGH_SERIAL, crl=ROOT.revokes(HIGH_SERIAL), says="revoked"
        ),
        "a list of issuers only": verified(crl=ROOT.revokes(scope=ONLY_ISSUERS), says="`sslcrl`"),
        "a list of changes only": verified(
            crl=ROOT.revokes(scope=x509.DeltaCRLIndicator(1)), says="`sslcrl`"
        ),
        "a list by a key that may not": verified(
            version_1(SIGNS_NO_LISTS),
            crl=ROOT.revokes() + SIGNS_NO_LISTS.revokes(),
            says="`sslcrl`",
        ),
        "an expired list": verified(crl=ROOT.revokes(until=-1), says="`sslcrl`"),
        "a stranger's list": verified(crl=STRANGER.revokes(), says="`sslcrl`"),
        "a folder with no list": verified(more="sslcrldir={home}", says="`sslcrl`"),
        "no client certificate": Case(url("sslmode=require", "cert"), says="certificate"),
        "one that is turned off": Case(
            url("sslcertmode=disable", "cert"), {}, IDENTITY, says="cert"
        ),
        "one that is required": Case(url("sslcertmode=require", "ana"), says="`sslcertmode`"),
        "a key that others can read": Case(
            url(user="cert"), files=IDENTITY | {KEY: (CLIENT.key_file(), 0o644)}, says="chmod 600"
        ),
        "another's key": Case(url(), files=IDENTITY | {KEY: ROOT.key_file()}, says="not the key"),
        "no key": Case(url(), files={CERT: CLIENT.pem}, says="`sslkey`"),
        "a locked key": Case(
            url("sslkey=k", "cert"),
            files={CERT: CLIENT.pem, "k": CLIENT.key_file(passphrase=b"x")},
            says="passphrase",
        ),
        "no TLS, require": Case(url("sslmode=require", "ana"), server=None, says="no TLS"),
        "no TLS, direct": Case(
            url("sslmode=require&sslnegotiation=direct", "ana"), server=None, says="TLS failed"
        ),
        "self-signed, not trusted": verified(SELF_SIGNED, says="no root"),
        "self-signed, another name": verified(SELF_SIGNED, SELF_SIGNED.pem, "not for", "x"),
        "self-signed, expired": pinned(ISSUER, until=-1, says="expired"),
        "self-signed, for clients": pinned(FOR_CLIENTS, says="this use"),
        "for clients, in Netscape's words": verified(
            Holder("db.test", ROOT, NETSCAPE_CLIENT), says="this use"
        ),
        "an unknown critical extension": pinned(UNKNOWN, says="critical"),
        "version 1, a stranger's": verified(VERSION_1, STRANGER.pem, "no root"),
        "version 1, revoked": verified(VERSION_1, crl=ROOT.revokes(VERSION_1), says="revoked"),
        "version 1, expired": verified(version_1(ROOT, until=-1), says="expired"),
        "issued by a server": verified(version_1(SERVER), says="this use"),
        "issued by one of version 1": verified(version_1(Holder("v", ROOT, version=1)), says="use"),
        "issued by a key that may not": verified(
            version_1(Holder("m", ROOT, ISSUER, ONLY_SIGNS)), says="this use"
        ),
        "too long a chain": verified(version_1(Holder("m", LAST_ISSUER, ISSUER)), says="this use"),
        "only the middle is trusted": verified(BELOW_MIDDLE, MIDDLE.pem, "no root"),
        "a revoked middle": verified(
            BELOW_MIDDLE, crl=ROOT.revokes(MIDDLE) + MIDDLE.revokes(), says="revoked"
        ),
        "a list from one issuer of two": verified(
            BELOW_MIDDLE, crl=ROOT.revokes(), says="`sslcrl`"
        ),
        "a wildcard, two labels": verified(
            Holder("x", ROOT, names("*.db.test")), host="a.eu.db.test", says="not for"
        ),
        "outside its issuer's names": verified(Holder("x", LIMITED, OURS), says="certificate"),
        "outside them, by common name": verified(Holder("db.test", LIMITED), says="certificate"),
        "outside them, version 1": verified(version_1(LIMITED), says="certificate"),
    }
)
def test_both_refuse(rig, case):
    rig.both_refuse(case)


@cases(
    {
        "require, a missing root": Case(
            url("sslmode=require&sslrootcert=no"), says="`sslrootcert`"
        ),
        "a list that cannot be read": verified(crl=b"none", says="`sslcrl`"),
        "a list with the system's roots": Case(
            url("sslrootcert=system&sslcrl=x"), files={"system.crt": ROOT.pem}, says="`sslcrl`"
        ),
        "a passphrase": Case(url("sslpassword=x"), says="`sslpassword`"),
        # Though this role may come in without TLS, which would then be less than libpq gives.
        "a key on P-521": Case(
            url(user="ana"),
            server=Holder("x", key=ec.generate_private_key(ec.SECP521R1())),
            says="P-384",
        ),
    }
)
def test_what_cannot_be_honoured_is_refused_by_name(rig, case):
    rig.only_psql_connects(case)


@cases(
    {
        "verify-full": Case(url("sslmode=verify-full"), files={"system.crt": ROOT.pem}),
        "a host that fails, then one that does not": Case(
            url("sslmode=verify-full&sslrootcert=ca", host="x:{port},db.test").replace(
                "hostaddr=", "hostaddr=127.0.0.1,"
            ),
            files={"ca": ROOT.pem},
        ),
        "a locked key in the home": Case(
            url(), files=IDENTITY | {KEY: CLIENT.key_file(passphrase=b"x")}
        ),
    }
)
def test_a_url_of_the_first_release_still_works(rig, case):
    rig.only_subgrant_connects(case)


def test_a_folder_of_lists_is_read(rig):
    # The file is named by OpenSSL's hash of the issuer's name, CN=root.
    def listing(*revoked):
        files = {ROOT_FILE: ROOT.pem, "lists/dcaaf7f0.r0": ROOT.revokes(*revoked)}
        return Case(url("sslmode=verify-ca&sslcrldir=lists"), files=files, says="revoked")

    rig.both_connect(listing())
    rig.both_refuse(listing(SERVER))
