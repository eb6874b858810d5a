"""This node's key, and the certificate that follows from it.

The key is Ed25519, whose signatures use no randomness. So the certificate, and with it the card, depends on the key
alone, and a machine that is rebuilt with the same key file is the same node. The certificate's common name is the
public half of an X25519 key, derived from the first, to which frames that pass a broker are encrypted.
"""

import base64
import os
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InternalError, InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from xmsg import paths
from xmsg.core.errors import Code, Refusal
from xmsg.settings.cards import Card

_FOR_EVER = datetime(2000, 1, 1), datetime(9999, 12, 31)  # trust ends by `xmsg peer remove`, never by a clock


class NodeKey(NamedTuple):
    file: Path
    signing: Ed25519PrivateKey
    agreement: X25519PrivateKey
    certificate: bytes  # DER


class PeerKey(NamedTuple):
    signing: Ed25519PublicKey
    agreement: X25519PublicKey


def load(key_file: str) -> NodeKey:
    """The key in `key_file`; without one, the key in the state folder, which is made if need be. Raises Refusal."""
    file = Path(key_file).expanduser() if key_file else Path(paths.state_dir(), "node.key")
    try:
        if not (key_file or file.exists()):
            _make(file)
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except OSError as error:
        raise _unusable(file, f"cannot be read or made ({error.strerror})") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise _unusable(file, "is not an unencrypted Ed25519 key in PEM form")
    agreement = X25519PrivateKey.from_private_bytes(derive(key.private_bytes_raw(), b"xmsg agreement key"))
    return NodeKey(file, key, agreement, _certificate(key, agreement.public_key()))


def of_card(card: Card) -> PeerKey:
    """Raises Refusal if the certificate is not as its node made it."""
    with suppress(ValueError, TypeError, InternalError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion):
        certificate = x509.load_der_x509_certificate(card.certificate)
        certificate.verify_directly_issued_by(certificate)
        (name,) = certificate.subject
        # The byte before the signature counts its unused bits. Nothing signs it, yet it changes the fingerprint.
        is_canonical = card.certificate.endswith(b"\0" + certificate.signature)
        if is_canonical and isinstance(signing := certificate.public_key(), Ed25519PublicKey):
            return PeerKey(signing, X25519PublicKey.from_public_bytes(base64.b64decode(name.value)))
    remedy = "Copy it again from `xmsg peer card` on that machine."
    raise Refusal(Code.BAD_REQUEST, f"The card of {card.name} is damaged.", remedy)


def has_signed(card: Card, signature: bytes, signed: bytes) -> bool:
    """Raises Refusal if the card is damaged."""
    try:
        of_card(card).signing.verify(signature, signed)
    except InvalidSignature:
        return False
    return True


def derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, purpose).derive(secret)


def _certificate(key: Ed25519PrivateKey, agreement: X25519PublicKey) -> bytes:
    common_name = base64.b64encode(agreement.public_bytes_raw()).decode()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *_FOR_EVER)
    builder = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    return builder.sign(key, None).public_bytes(serialization.Encoding.DER)


def _make(file: Path) -> None:
    """Whole or not at all, and the first one stays: the daemon and `xmsg peer card` may both be at it."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with tempfile.NamedTemporaryFile(dir=file.parent) as draft, suppress(FileExistsError):
        draft.write(pem)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, file)


def _unusable(file: Path, fault: str) -> Refusal:
    remedy = f"Restore it, or make a new one with `openssl genpkey -algorithm ed25519 -out {file}` and pair again."
    return Refusal(Code.UNAVAILABLE, f"This node's key, {file}, {fault}.", remedy)
