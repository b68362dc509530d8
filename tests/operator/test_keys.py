import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from tests.keys import generation, keyring
from toolfleet_operator.keys import Keyring, own_authority


def verify(server, client, name="a.test"):
    store = Store(x509.load_pem_x509_certificates(client.authority.bundle.encode()))
    leaf, *chain = x509.load_pem_x509_certificates(server.tls_pem(["a.test"]).encode())
    return PolicyBuilder().store(store).build_server_verifier(x509.DNSName(name)).verify(leaf, chain)


def test_certificates_are_the_same_each_time():
    ring = keyring()
    assert Keyring(ring.generations).tls_pem(["a.test"]) == ring.tls_pem(["a.test"]) != ring.tls_pem(["b.test"])


def test_either_side_may_be_one_rotation_ahead():
    seeds = [generation() for _ in range(5)]
    old, new, newer = (Keyring(tuple(seeds[n : n + 3])) for n in range(3))
    assert verify(old, new) and verify(new, old)
    for server, client, name in ((old, newer, "a.test"), (old, old, "b.test")):
        with pytest.raises(VerificationError):
            verify(server, client, name)


def test_the_user_s_own_ca_signs_in_place_of_ours():
    theirs = keyring().authority
    key = theirs.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    ring = Keyring(keyring().generations, own_authority(theirs.certificate.public_bytes(Encoding.PEM), key, None))
    assert verify(ring, ring)[-1] == theirs.certificate
