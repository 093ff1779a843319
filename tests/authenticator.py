"""A software passkey that produces the same WebAuthn responses as a browser and its authenticator."""

import base64
import hashlib
import json
import os

import cbor2
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

PRESENT, VERIFIED, HAS_CREDENTIAL = 0x01, 0x04, 0x40


def encode_base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Authenticator:
    """One discoverable passkey. Like a synced passkey, its sign count stays 0 unless `has_counter`."""

    def __init__(self, origin, algorithm="ES256", has_counter=False):
        self.origin, self.has_counter, self.sign_count = origin, has_counter, 0
        self.client_data = {"crossOrigin": False}
        self.id, self.flags = os.urandom(16), PRESENT | VERIFIED
        if algorithm == "ES256":
            key = ec.generate_private_key(ec.SECP256R1())
            point = key.public_key().public_numbers()
            self.cose_key = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
            self.sign = lambda data: key.sign(data, ec.ECDSA(hashes.SHA256()))
        elif algorithm == "EdDSA":
            key = ed25519.Ed25519PrivateKey.generate()
            self.cose_key, self.sign = {1: 1, 3: -8, -1: 6, -2: key.public_key().public_bytes_raw()}, key.sign
        else:
            key = rsa.generate_private_key(65537, 2048)
            numbers = key.public_key().public_numbers()
            self.cose_key = {1: 3, 3: -257, -1: numbers.n.to_bytes(256), -2: numbers.e.to_bytes(3)}
            self.sign = lambda data: key.sign(data, padding.PKCS1v15(), hashes.SHA256())

    def create_credential(self, options):
        self.user = options["user"]["id"]
        authenticator_data = self._build_authenticator_data(options["rp"]["id"], HAS_CREDENTIAL)
        authenticator_data += bytes(16) + len(self.id).to_bytes(2) + self.id + cbor2.dumps(self.cose_key)
        attestation = cbor2.dumps({"fmt": "none", "attStmt": {}, "authData": authenticator_data})
        return self._build_credential(
            clientDataJSON=self._build_client_data("create", options), attestationObject=attestation
        )

    def get_assertion(self, options):
        self.sign_count += self.has_counter
        authenticator_data, client_data = (
            self._build_authenticator_data(options["rpId"]),
            self._build_client_data("get", options),
        )
        signature = self.sign(authenticator_data + hashlib.sha256(client_data).digest())
        credential = self._build_credential(
            clientDataJSON=client_data, authenticatorData=authenticator_data, signature=signature
        )
        credential["response"]["userHandle"] = self.user
        return credential

    def _build_authenticator_data(self, rp_id, flags=0):
        return (
            hashlib.sha256(rp_id.encode()).digest()
            + bytes([self.flags | flags])
            + self.sign_count.to_bytes(4)
        )

    def _build_client_data(self, ceremony, options):
        client_data = {
            "type": f"webauthn.{ceremony}",
            "challenge": options["challenge"],
            "origin": self.origin,
        }
        return json.dumps(client_data | self.client_data, separators=(",", ":")).encode()

    def _build_credential(self, **response):
        response = {name: encode_base64url(value) for name, value in response.items()}
        return {
            "id": encode_base64url(self.id),
            "rawId": encode_base64url(self.id),
            "type": "public-key",
            "response": response,
        }
