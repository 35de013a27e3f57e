"""TLS, credentials and proxies."""

import base64
import ssl
import subprocess

import pytest
import snappy
from harness import spool
from harness.pushing import collections_in, lost, push_config, wait_complete
from harness.receiver import Receiver, status

pytestmark = pytest.mark.host_only


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pki")

    def issue(name, *options):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                        "-keyout", f"{name}.key", "-out", f"{name}.pem", *options],
                       cwd=directory, check=True, capture_output=True)
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key"]
    issue("ca")
    issue("stranger")
    issue("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("misnamed", *signed, "-addext", "subjectAltName=DNS:other.invalid")
    issue("client", *signed)
    return directory


def tls_receiver(pki, name="server", wants_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / f"{name}.pem", pki / f"{name}.key")
    if wants_certificate:
        context.load_verify_locations(pki / "ca.pem")
        context.verify_mode = ssl.CERT_REQUIRED
    return Receiver(tls=context)


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


def test_servers_are_verified_unless_that_is_switched_off(pki, start_agent):
    with tls_receiver(pki) as unknown, tls_receiver(pki, "misnamed") as misnamed, \
            tls_receiver(pki, "stranger") as unchecked:
        agent = start_agent(push_config(
            unknown.url, {"url": misnamed.url, "tls": {"ca_file": str(pki / "ca.pem")}},
            {"url": unchecked.url, "tls": {"insecure_skip_verify": True}}))
        agent.wait_log("SSL certificate problem")
        agent.wait_log("no alternative certificate subject name")
        unchecked.accepted(1)
        agent.stop()
    assert not unknown.requests and not misnamed.requests


def test_certificates_are_read_again(pki, start_agent, tmp_path):
    files = {key: tmp_path / key for key in ("ca_file", "cert_file", "key_file")}

    def install(*names):
        for path, name in zip(files.values(), names):
            replace(path, (pki / name).read_text())

    install("stranger.pem", "stranger.pem", "stranger.key")
    with tls_receiver(pki, wants_certificate=True) as receiver:
        agent = start_agent(push_config(
            {"url": receiver.url, "tls": {key: str(path) for key, path in files.items()}}))
        agent.wait_log("SSL certificate problem")
        assert not receiver.requests
        install("ca.pem", "client.pem", "client.key")
        wait_complete(agent, lambda: collections_in(receiver.accepted()))
        agent.stop()


def test_otel_variables_name_the_certificates(pki, start_agent):
    with tls_receiver(pki, wants_certificate=True) as receiver:
        agent = start_agent(push_config({"protocol": "otlp"}), env={
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.origin,
            "OTEL_EXPORTER_OTLP_CERTIFICATE": str(pki / "ca.pem"),
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": str(pki / "client.pem"),
            "OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY": str(pki / "client.key")})
        receiver.accepted(1)
        agent.stop()


@pytest.mark.parametrize("scheme, code", [("Bearer", 401), ("Basic", 403)])
def test_data_waits_for_a_rotated_secret(receiver, start_agent, tmp_path, scheme, code):
    secret = tmp_path / "secret"
    if scheme == "Bearer":
        entry, wanted = {"bearer_token_file": str(secret)}, "second"
    else:
        entry = {"basic_auth": {"username": "me", "password_file": str(secret)}}
        wanted = base64.b64encode(b"me:second").decode()
    receiver.fault = lambda handler, request: (
        request.headers["Authorization"] != f"{scheme} {wanted}" and handler.answer(request, code))
    replace(secret, "first\n")
    agent = start_agent(push_config({"url": receiver.url, **entry}))
    agent.wait_log("check the credentials")
    replace(secret, "second\r\n")
    wait_complete(agent, lambda: collections_in(receiver.accepted()))
    assert receiver.requests[1].arrived - receiver.requests[0].arrived >= 1
    assert lost(agent.fresh()) == 0


@pytest.mark.parametrize("content, complaint", [(None, "No such file"), ("\n", "is empty"),
                                                ("a\nX-Evil: b", "one line")])
def test_a_bad_token_file_stops_the_start(receiver, start_agent, tmp_path, content, complaint):
    token = tmp_path / "token"
    if content:
        token.write_text(content)
    agent = start_agent(push_config({"url": receiver.url, "bearer_token_file": str(token)}),
                        wait=False)
    assert agent.process.wait(30) != 0
    agent.kill()
    assert complaint in agent.log and str(token) in agent.log and not receiver.requests


def test_secrets_show_nowhere_even_if_the_server_quotes_them(receiver, start_agent, tmp_path):
    def quote(handler, request):
        words = [request.path, request.headers["Authorization"], request.headers["X-Key"] or ""]
        handler.answer(request, 401, ("who is " + " ".join(words)).encode())

    receiver.fault = quote
    (tmp_path / "token").write_text("hush-token")
    agent = start_agent(push_config(
        {"url": receiver.url + "?key=hush-query", "bearer_token_file": str(tmp_path / "token"),
         "headers": {"X-Key": "hush-header"}},
        receiver.origin.replace("//", "//me:hush-url@") + "/other"), args=["--verbose"])
    agent.wait_log("who is /api")
    agent.wait_log("who is /other")
    shown = agent.fresh().text
    agent.stop()
    shown += agent.log
    for directory in (agent.directory / "spool").iterdir():
        shown += directory.name + "".join(str(snappy.uncompress(record.body))
                                          for record in spool.read_segments(directory))
    assert "hush" not in shown and base64.b64encode(b"me:hush-url").decode() not in shown


def test_a_redirect_is_not_followed(receiver, start_agent):
    with Receiver() as elsewhere:
        receiver.fault = status(307, headers={"Location": elsewhere.url})
        agent = start_agent(push_config({"url": receiver.url, "headers": {"X-Key": "secret"}}))
        agent.wait_log(f"redirects to {elsewhere.url}")
        receiver.fault = None
        agent.stop()
    assert not elsewhere.requests and collections_in(receiver.accepted())[0] == 1


def test_proxy_variables_are_honoured(receiver, start_agent):
    with Receiver() as proxy:
        env = {"http_proxy": proxy.origin}
        agent = start_agent(push_config(receiver.url), env=env)
        assert proxy.accepted(1)[0].path == receiver.url
        agent.stop()
        assert not receiver.requests
        start_agent(push_config(receiver.url), env={**env, "NO_PROXY": "127.0.0.1"})
        receiver.accepted(1)


@pytest.mark.parametrize("start", ["http://me:hush word@", "htp://me:hush@"])
def test_a_malformed_proxy_variable_is_not_quoted(receiver, start_agent, start):
    agent = start_agent(push_config(receiver.url), args=["--verbose"],
                        env={"http_proxy": receiver.origin.replace("http://", start)})
    agent.wait_log("keeping the data")
    agent.stop()
    assert "is not a proxy's URL" in agent.log and "hush" not in agent.log
