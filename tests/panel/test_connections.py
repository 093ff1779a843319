"""Azure URLs, proxies and private CA certificates, each tested with a server on loopback."""

import ipaddress
import select
import socket
import socketserver
import ssl
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from scripted import ask_panel, build_ask_arguments, start_server
from support import run_cli, write_file

import vfr

KEY = "made0up1key2for3tests4only5abcdef"
VERSION_QUERY = "?api-version=2024-10-21"
HOST = "models.invalid"
"""Only reachable through the SOCKS proxy below."""


@pytest.fixture(autouse=True)
def clean_network_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("url_suffix", "key", "expected_path", "expected_headers"),
    [
        (
            f"/deployments/d{VERSION_QUERY}",
            KEY,
            f"/deployments/d/chat/completions{VERSION_QUERY}",
            {"api-key": KEY},
        ),
        (f"/d/chat/completions{VERSION_QUERY}", KEY, f"/d/chat/completions{VERSION_QUERY}", {"api-key": KEY}),
        (
            f"/d/{VERSION_QUERY}",
            f"eyJ{KEY}",
            f"/d/chat/completions{VERSION_QUERY}",
            {"authorization": f"Bearer eyJ{KEY}"},
        ),
        ("/v1/", KEY, "/v1/chat/completions", {"authorization": f"Bearer {KEY}"}),
    ],
)
def test_azure_url_uses_expected_path_and_auth_header(
    server, monkeypatch, url_suffix, key, expected_path, expected_headers
):
    monkeypatch.setenv("PANEL_KEY", key)
    url = server.url.replace("/v1", "/openai") + url_suffix
    assert ask_panel(server, base_url=url, api_key_env="PANEL_KEY", to="t.ttl").may_go_out and vfr.verify(
        "t.ttl"
    )
    assert ask_panel(server, base_url=url, api_key_env="PANEL_KEY", to="t.ttl").may_go_out
    request, *other_requests = server.requests
    assert len(other_requests) == 7
    assert request.path == f"/openai{expected_path}" and KEY not in Path("t.ttl").read_text()
    assert {name: value for name, value in request.headers.items() if KEY in value} == expected_headers


@pytest.mark.parametrize(
    ("url_suffix", "message"),
    [
        ("/", "/openai/v1"),
        (f"/openai{VERSION_QUERY}", "/openai/v1"),
        ("/openai/deployments/d", "api-version=DATE"),
        (f"/openai/deployments/d{VERSION_QUERY}&api-key={KEY}", "no credentials"),
        (f"/openai/deployments/d?api-version={KEY}", "no credentials"),
    ],
)
def test_invalid_azure_url_is_rejected_on_panel_load(server, url_suffix, message):
    with pytest.raises(vfr.InputError, match=message) as error:
        vfr.Panel.load(server.make_panel(base_url=f"https://made-up.openai.azure.com{url_suffix}"))
    assert KEY not in str(error.value)


class Socks5Handler(socketserver.BaseRequestHandler):
    """Relays to the scripted server, regardless of the requested host."""

    def handle(self):
        client = self.request
        client.recv(257)
        client.sendall(b"\x05\x00")
        self.server.hosts.append(client.recv(262)[5:-2].decode())
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(self.server.target) as target:
            while data := (source := select.select([client, target], [], [])[0][0]).recv(2**16):
                (target if source is client else client).sendall(data)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_calls_use_socks_proxy(server, monkeypatch, scheme):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5Handler) as proxy:
        proxy.hosts, proxy.target = [], server.server_address
        threading.Thread(target=proxy.serve_forever, args=[0.005], daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        try:
            assert ask_panel(server, base_url=f"http://{HOST}/v1", concurrency=2).may_go_out
        finally:
            proxy.shutdown()
    assert set(proxy.hosts) == {HOST}


@pytest.mark.parametrize("proxy", ["socks4://me:{key}@{at}", "socks://{at}", "http://me:{key}@{at}x"])
def test_invalid_proxy_fails_only_non_loopback_endpoints(server, monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy.format(key=KEY, at=f"127.0.0.1:{server.server_port}"))
    result = run_cli(*build_ask_arguments(server, base_url=f"http://{HOST}/v1"))
    assert result.exit_code == 2 and "ALL_PROXY" in result.stderr and KEY not in result.stderr
    assert ask_panel(server).may_go_out


@pytest.fixture
def tls_server():
    """A server with a self-signed certificate, which is written to ca.pem."""
    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    name = x509.Name.from_rfc4514_string("CN=made up")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    Path("ca.pem").write_bytes(
        builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    private_key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    Path("key.pem").write_bytes(private_key_pem)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    with start_server(tls) as server:
        yield server


def test_self_signed_certificate_is_trusted_only_with_ssl_cert_file(tls_server, monkeypatch):
    track = ask_panel(tls_server, retries=3)
    assert track.clearance == "wait" and not tls_server.requests
    assert all(call.attempts == 1 and "SSL_CERT_FILE" in call.error for call in track.run.readings["v"].calls)
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert ask_panel(tls_server).may_go_out


@pytest.mark.parametrize("file", ["missing.pem", "notes.txt", "key.pem", "."])
def test_invalid_ca_file_fails_only_https_endpoints(tls_server, server, monkeypatch, file):
    write_file(Path("notes.txt"), "no certificate")
    monkeypatch.setenv("SSL_CERT_FILE", file)
    result = run_cli(*build_ask_arguments(tls_server), "-o", "t.ttl")
    assert result.exit_code == 2 and f"{file}: SSL_CERT_FILE" in result.stderr and not Path("t.ttl").exists()
    assert ask_panel(server).may_go_out
