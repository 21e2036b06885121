"""Seals an answer to its asker, so that neither other readers nor etcd's backups learn what it says."""

import base64
import zlib

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hpke import AEAD, KDF, KEM, Suite

_SUITE = Suite(KEM.X25519, KDF.HKDF_SHA256, AEAD.CHACHA20_POLY1305)


class OneTimeKey:
    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = base64.b64encode(self._private.public_key().public_bytes_raw()).decode()

    def open(self, sealed: str) -> bytes:
        return zlib.decompress(_SUITE.decrypt(base64.b64decode(sealed), self._private))


def seal(answer: bytes, public_key: str) -> str:
    """Raises ValueError for a bad key."""
    recipient = X25519PublicKey.from_public_bytes(base64.b64decode(public_key))
    return base64.b64encode(_SUITE.encrypt(zlib.compress(answer, 1), recipient)).decode()
