"""Credentials are masked, and nothing else changes. Every credential here is made up."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfr.recording.credentials import mask_credentials

SECRET = "sk-4fT9/x+Qz7Lm2w"
# § is the secret's placeholder, and «...» delimits a longer span that is masked as one.
SECRET_TEMPLATES = [
    '{"Authorization": "«Bearer §»", "max_tokens": 5}',
    '{"headers":{"x-api-key":"§","Accept":"*/*"}}',
    '{\n "proxy-authorization" :\n "«Basic §»"\n}',
    '{"Set-Cookie": ["«a=§; Path=/»", "«b=§»"], "n": 1}',
    '{"password": "«a \\"b\\" \\\\§»", "user": "u"}',
    '{"client_secret": "§", "refreshToken": "§", "OPENAI_API_KEY": "§", "aws_secret_access_key": "§"}',
    '{"user": "u", "password": "§',
    '[["Authorization", "«Bearer §»"], ["Accept", "*/*"]]',
    '{"name": "Cookie", "value": "«id=§»"}',
    "{'Authorization': '«Bearer §»', 'Accept': '*/*'}",
    "{'password': \"«it's §»\", 'api_key': '«a\"b\\'§»'}",
    "[(b'x-goog-api-key', b'§'), (b'host', b'api.example')]",
    "Client(api_key='§', password=\"§\", retries=2)",
    "POST / HTTP/1.1\r\nAuthorization: «Bearer §»\r\nHost: api.example\r\n",
    "authorization:§\naccept: */*",
    "Authorization: «Custom §»",
    "Authorization: «Basic dXNlcjpwYXNz»",
    "refused Authorization: «Bearer abc» as expired",
    'Proxy-Authorization: «Digest username="u", response="§"»\nHost: h',
    "Authorization: «AWS4-HMAC-SHA256 Credential=A/b, SignedHeaders=host;x-amz-date, Signature=§»\nHost: h",
    'Cookie: «a=1; session="§"; b=§»\nHost: h',
    "Ocp-Apim-Subscription-Key: §\napi-key: §\nPRIVATE-TOKEN: §",
    "curl -H 'Authorization: «Bearer §»' -H \"X-API-Key: §\" -u me:§ -b '«id=§»' https://api.example",
    "curl -d 'client_secret=§&grant_type=client_credentials' https://api.example",
    "postgresql://app:§@db.example:5432/runs?user=a@b",
    "redis://:«p@Qz7»@cache.example",
    "https://«ghp_0123456789abcdefghij»@git.example/a",
    "https://api.example/v1?key=§&alt=json",
    "(see https://api.example/v1?a=1&amp;access_token=§).",
    "https://files.example/a?X-Amz-Credential=§&X-Amz-Expires=60&X-Amz-Signature=§#top",
    "https://files.example/a?sv=1&sig=§&token=§&api_key=§",
    "host=db.example password=§ dbname=runs",
    "Server=db;Pwd=§;AccountKey=§;Port=1",
    '{"token": "«Bearer §»", "Helicone-Auth": "«Bearer §»", "cf-aig-authorization": "§"}',
    '{"token": "§", "github_token": "§", "auth": "§", "STRIPE_KEY": "§", "db_pwd": "§", "credentials": "§"}',
    '[{"name": "DB_PASSWORD", "value": "§"}, {"name": "DB_USER", "value": "app"}]',
    "{'token': '§', 'password' => '§'}",
    "refused Bearer «made-up-1», and Basic «bWFkZTp1cA==» too",
    "Helicone-Auth: «Bearer §»\nX-Auth-Token: §",
    "user: app\npassword: «madeup»\napi_key: '§'\ntoken: §\nport: 1",
    "the API key: § was refused, as was the password: §.",
    "aws_secret_access_key = §\npassword = '§'\nexport SLACK_TOKEN=§",
    "Config(user=app, password=§, port=1)",
    "Driver=x;PWD=«{made;up}»;SharedAccessSignature=§",
    "app:«made-up»@tcp(db.example:3306)/runs",
    "<user>app</user><password>§</password>",
    "tool --api-key § --token § --verbose",
    "https://a.example/?next=%2Fb%3Fapi_key%3D«made-up-1»%26page%3D2",
    "https://files.example/a?Expires=1&Signature=§&X-Goog-Signature=§",
    "-----BEGIN RSA PRIVATE KEY-----\n«MADEUPMADEUPMADEUP+/\nMADEUP==»\n-----END RSA PRIVATE KEY-----\nok",
    "-----BEGIN PRIVATE KEY-----\n«MADEUPMADEUPMADEUP»",
    "«eyJNQURFVVAiOjF9.eyJNQURFVVAiOjF9.MADEUP» has expired",
    *(
        f"{prefix}«{'MADEUP00' * 4}» was refused"
        for prefix in ("sk-", "sk_", "ghp_", "github_pat_", "glpat-", "hf_", "xoxb-", "ya29.", "AIza", "SG.")
    ),
    "key sk-«ant-api03-MADEUP-MADEUP-MADEUP», id AKIA«MADEUPMADEUP0000»",
    "https://hooks.slack.com/services/«T000/B000/MADEUPMADEUP»",
]
NON_SECRET_TEXTS = [
    '{"max_tokens": 5, "usage": {"prompt_tokens": 3}, "logprobs": [{"token": "yes"}], "key": "a"}',
    '{"properties": {"password": {"type": "string"}}, "required": ["password", "user"]}',
    '{"password": null, "secret": false, "api_key": "", "valid_token": "yes", "password_hint": "a pet"}',
    '{"prior_authorization": "granted", "header": "x-api-key", "likes": ["cookie", "cake"]}',
    "Reset your password: it must have 12 characters. The secret: a key = a token.",
    "Prior authorization: required for scans. Authorization: Basic plans need none.",
    "Cookie: a small file that a site keeps.",
    "connect(password=password, api_key=os.environ['KEY']) if password==other else None",
    "https://api.example:8443/users/@me?monkey=1&keyword=a&max_tokens=5&email=a@b.example",
    "ssh://git@git.example/a and http://[::1]:80/a@b",
    "docker run -u 1000:1000 image",
    '{"token": "internationalization", "eos_token": "<|endoftext|>", "next_page_token": "CiAKGjBp01"}',
    '{"idempotency_key": "123e4567-e89b-42d3-a456-426614174000", "key": "reports/2027/a.pdf"}',
    f"sha256:{'0123456789abcdef' * 4} traceparent: 00-{'0123456789abcdef' * 2}-0123456789abcdef-01",
    "task-0123456789abcdef0123 risk-Assessment-2027-final hf_hub_download_with_retries sk-learn-based-model",
    "The bearer of bearer bonds. Bearer authentication. Basic JavaScript. A password: 12 characters or more.",
    "max_tokens=512 max_tokens: 4096 token=3 arn:aws:secretsmanager:eu:1:secret:name",
    "-----BEGIN PUBLIC KEY-----\nMADEUPMADEUPMADEUP\n-----END PUBLIC KEY-----",
]
WRAPPERS = {
    "plain": lambda text: text,
    "json": lambda text: json.dumps({"body": text, "é": 1}),
    "json thrice": lambda text: json.dumps([json.dumps([json.dumps([text])])]),
    "escaped signs": lambda text: json.dumps(text).translate({47: "\\/", 38: "\\u0026", 61: "\\u003d"}),
}


def render_template(template):
    pieces = template.replace("»", "«").split("«")
    masked = "".join("§" if index % 2 else piece for index, piece in enumerate(pieces))
    return "".join(pieces).replace("§", SECRET), masked.replace("§", "***")


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_only_the_credential_is_masked(wrapper):
    for template in SECRET_TEMPLATES:
        text, masked = map(WRAPPERS[wrapper], render_template(template))
        assert mask_credentials(text) == masked
        assert mask_credentials(masked) == masked


def test_no_credential_survives_in_the_repr_of_an_error():
    for template in SECRET_TEMPLATES:
        assert "Qz7" not in mask_credentials(repr(OSError(render_template(template)[0].encode())))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_text_without_credentials_is_unchanged(wrapper):
    for text in map(WRAPPERS[wrapper], NON_SECRET_TEXTS):
        assert mask_credentials(text) == text


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_masked_json_number_becomes_a_string(wrapper):
    wrap = WRAPPERS[wrapper]
    assert mask_credentials(wrap('{"password": 1234, "n": 5}')) == wrap('{"password": "***", "n": 5}')


FRAGMENTS = [
    *"\"'\\:=,;&?@/[]{}() \n1aé",
    *["password", '"password": ', "'password': '", "api_key=", "?key=", "x://u:", "curl -u ", " -b "],
    *["Authorization: ", "Bearer ", "Cookie: ", "a=", "x-api-key", "***", '["Cookie", "', SECRET],
    *[
        "password: ",
        "password':",
        "token",
        "--token ",
        "password = ",
        "PRIVATE KEY-----",
        "@tcp(",
        "secret>",
        "</",
    ],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
documents = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def get_json_structure(text):
    """Return the nesting structure of the JSON `text`, without its names and values."""

    def strip_values(value):
        return [strip_values(item) for item in value] if isinstance(value, list | tuple) else None

    return strip_values(json.loads(text, object_pairs_hook=list))


@settings(max_examples=300)
@given(documents)
def test_json_keeps_its_structure_at_each_layer(document):
    text = json.dumps(document)
    assert get_json_structure(mask_credentials(text)) == get_json_structure(text)
    assert get_json_structure(json.loads(mask_credentials(json.dumps(text)))) == get_json_structure(text)


@settings(max_examples=300)
@given(texts | documents.map(json.dumps))
def test_masking_is_idempotent(text):
    masked = mask_credentials(text)
    assert mask_credentials(masked) == masked
