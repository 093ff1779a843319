"""WebAuthn registration and authentication, with discoverable passkeys and required user verification."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import webauthn
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from fastapi import HTTPException
from webauthn import helpers
from webauthn.helpers import structs
from webauthn.helpers.cose import COSEAlgorithmIdentifier as Algorithm
from webauthn.helpers.exceptions import WebAuthnException

from vfr.core.encoding import encode_base64
from vfr.core.keys import ClientData, format_passkey_line, parse_key_line
from vfr.run import Signature
from vfr.service import limits
from vfr.service.service import Service
from vfr.service.state.people import Passkey, Person

logger = logging.getLogger(__name__)
Json = dict[str, Any]
_ALGORITHMS = [Algorithm.ECDSA_SHA_256, Algorithm.EDDSA, Algorithm.RSASSA_PKCS1_v1_5_SHA_256]
_USER_VERIFICATION = structs.UserVerificationRequirement.REQUIRED
_TIMEOUT_MILLISECONDS = limits.CHALLENGE_TTL_SECONDS * 1000


class VerifiedAssertion(NamedTuple):
    """A verified signature and its signer."""

    person: Person
    signature: Signature


def build_creation_options(service: Service, person: Person) -> Json:
    """Return the WebAuthn options for creating a passkey for `person`."""
    options = webauthn.generate_registration_options(
        rp_id=service.settings.rp_id,
        rp_name="vfr",
        user_name=person.id,
        user_id=service.challenges.derive_user_handle(person.digest),
        challenge=service.challenges.create_challenge(),
        timeout=_TIMEOUT_MILLISECONDS,
        authenticator_selection=structs.AuthenticatorSelectionCriteria(
            resident_key=structs.ResidentKeyRequirement.REQUIRED, user_verification=_USER_VERIFICATION
        ),
        exclude_credentials=_list_credential_descriptors(service, person),
        supported_pub_key_algs=_ALGORITHMS,
    )
    return helpers.options_to_json_dict(options)


def verify_registration(service: Service, credential: Json) -> Passkey:
    """Verify `credential`, the response to `build_creation_options`. Raises HTTPException."""
    with _convert_webauthn_errors():
        registration = helpers.parse_registration_credential_json(credential)
        challenge = _read_challenge(registration.response.client_data_json)
        verification = webauthn.verify_registration_response(
            credential=registration,
            expected_challenge=challenge,
            expected_rp_id=service.settings.rp_id,
            expected_origin=service.settings.url,
            require_user_verification=True,
            supported_pub_key_algs=_ALGORITHMS,
        )
        key = helpers.decoded_public_key_to_cryptography(
            helpers.decode_credential_public_key(verification.credential_public_key)
        )
        der = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        key_line = format_passkey_line(service.settings.rp_id, der)
    _consume_challenge(service, challenge)
    return Passkey(helpers.bytes_to_base64url(verification.credential_id), key_line, verification.sign_count)


def build_request_options(service: Service, challenge: bytes, signer: Person | None = None) -> Json:
    """Return the WebAuthn options for signing `challenge` with a passkey of `signer` (None: of anyone)."""
    options = webauthn.generate_authentication_options(
        rp_id=service.settings.rp_id,
        challenge=challenge,
        timeout=_TIMEOUT_MILLISECONDS,
        allow_credentials=_list_credential_descriptors(service, signer) if signer else None,
        user_verification=_USER_VERIFICATION,
    )
    return helpers.options_to_json_dict(options)


def check_signature(service: Service, credential: Json, challenge: bytes | None = None) -> VerifiedAssertion:
    """Verify a signature on `challenge` or, if None, on an unused sign-in challenge. Raises HTTPException."""
    with _convert_webauthn_errors():
        assertion = helpers.parse_authentication_credential_json(credential)
        signed_challenge = _read_challenge(assertion.response.client_data_json)
    if not (person_and_passkey := service.people.find_passkey(helpers.bytes_to_base64url(assertion.raw_id))):
        raise HTTPException(403, "this passkey is unknown or revoked: ask for a new link")
    (person, passkey), response = person_and_passkey, assertion.response
    with _convert_webauthn_errors():
        verification = webauthn.verify_authentication_response(
            credential=assertion,
            expected_challenge=challenge or signed_challenge,
            expected_rp_id=service.settings.rp_id,
            expected_origin=service.settings.url,
            credential_public_key=_encode_cose_key(passkey.key),
            credential_current_sign_count=0,  # compared and stored atomically below
            require_user_verification=True,
        )
    if challenge is None:
        _consume_challenge(service, signed_challenge)
    if not service.people.update_sign_count(passkey, verification.new_sign_count):
        logger.warning("the sign count of a passkey of %r did not increase: it may be cloned", person.id)
        raise HTTPException(403, "this passkey seems to have been copied: ask for a new link")
    parts = response.signature, response.authenticator_data, response.client_data_json
    value, authenticator_data, client_data = map(encode_base64, parts)
    return VerifiedAssertion(
        person,
        Signature(
            key=passkey.key, value=value, authenticator_data=authenticator_data, client_data=client_data
        ),
    )


@contextmanager
def _convert_webauthn_errors() -> Iterator[None]:
    """Raise HTTP 403 for an invalid credential. The library raises built-in errors for some of them."""
    try:
        yield
    except (WebAuthnException, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        logger.info("rejected a WebAuthn credential: %s", type(error).__name__)
        raise HTTPException(403, "the passkey's answer could not be checked: try again") from None


def _read_challenge(client_data: bytes) -> bytes:
    """Raise ValueError for a ceremony in a cross-origin frame, which the library does not check."""
    if ClientData.parse(client_data).is_cross_origin:
        raise ValueError("the ceremony ran in a cross-origin frame")
    return helpers.parse_client_data_json(client_data).challenge


def _consume_challenge(service: Service, challenge: bytes) -> None:
    if not service.challenges.consume_challenge(challenge):
        raise HTTPException(403, "that took too long, or was sent twice: try again")


def _list_credential_descriptors(
    service: Service, person: Person
) -> list[structs.PublicKeyCredentialDescriptor]:
    ids = (
        webauthn.base64url_to_bytes(passkey.credential_id) for passkey in service.people.list_passkeys(person)
    )
    return [structs.PublicKeyCredentialDescriptor(id=id) for id in ids]


def _encode_cose_key(key_line: str) -> bytes:
    """Convert a roster's `key_line` to the COSE encoding (RFC 9053, RFC 8230) that the library expects."""
    key, algorithm, _ = parse_key_line(key_line)
    if algorithm == "eddsa":
        return helpers.encode_cbor({1: 1, 3: -8, -1: 6, -2: key.public_bytes_raw()})
    numbers = key.public_numbers()
    if algorithm == "es256":
        return helpers.encode_cbor(
            {1: 2, 3: -7, -1: 1, -2: numbers.x.to_bytes(32), -3: numbers.y.to_bytes(32)}
        )
    modulus, exponent = (number.to_bytes((number.bit_length() + 7) // 8) for number in (numbers.n, numbers.e))
    return helpers.encode_cbor({1: 3, 3: -257, -1: modulus, -2: exponent})
