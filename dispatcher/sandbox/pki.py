"""The throwaway keys and certificates of one sandbox."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dispatcher.sandbox.description import API_ADDRESS

_NAMES = ("localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc")


def write_key(file: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    return key


def write_authority(folder: Path, name: str) -> None:
    """NAME-ca.crt, and the one certificate that it ever signs: NAME.crt, for every server and client."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), write_key(folder / f"{name}.key")
    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
    signing = x509.KeyUsage(digital_signature=True, key_cert_sign=True, crl_sign=True, **usage)
    authority = _certificate(f"{name}-ca", f"{name}-ca", ca_key)
    authority = authority.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    authority = authority.add_extension(signing, critical=True)
    addresses = [
        *map(x509.DNSName, (*_NAMES, "kubernetes.default.svc.cluster.local")),
        *(x509.IPAddress(ip_address(each)) for each in ("127.0.0.1", API_ADDRESS)),
    ]
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    leaf = _certificate(name, f"{name}-ca", key)
    for extension in (x509.SubjectAlternativeName(addresses), x509.ExtendedKeyUsage(purposes), issuer):
        leaf = leaf.add_extension(extension, critical=False)
    for file, builder in ((f"{name}-ca.crt", authority), (f"{name}.crt", leaf)):
        (folder / file).write_bytes(builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM))


def _certificate(subject: str, issuer: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, issuer)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(days=365),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
