"""Each way to reach Prometheus either works or gives a clear error with no secret in it."""

import base64
import hashlib
import hmac
import json
import os
import ssl
import time

import pytest
import trustme
from pydantic import ValidationError

from bot.config.sections import PrometheusConfig
from bot.model.errors import InputError, SourceError
from bot.observe.metrics.store.prometheus import Prometheus
from tests.lab import END, MIB
from tests.lab.processes import HOST
from tests.observe.front import Answer, cluster_front, front
from tests.observe.reading import observe, peak, usage

SECRET = "s3cr3t-planted"


def ask(url, **config):
    (series,) = Prometheus(PrometheusConfig(**config).model_copy(update={"url": url}), None).instant("vector(7)", END)
    return series.samples.values[0]


def failure(url, kind=SourceError, **config):
    with pytest.raises(kind) as caught:
        ask(url, **config)
    assert SECRET not in str(caught.value)
    return str(caught.value)


def demands(header, value):
    return lambda call: None if call.headers.get(header) == value else Answer(401, str(call.headers).encode())


def test_a_bearer_token(small, monkeypatch):
    with front(small.store.url, demands("Authorization", f"Bearer {SECRET}")) as proxy:
        assert "PROMETHEUS_TOKEN" in failure(proxy.url)
        monkeypatch.setenv("PROMETHEUS_EU_TOKEN", f"{SECRET}\r\n")
        assert ask(proxy.url, env_prefix="PROMETHEUS_EU") == 7


def test_basic_auth_from_the_environment_or_the_url(small, monkeypatch):
    password = f"{SECRET}/é"
    expected = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
    with front(small.store.url, demands("Authorization", expected)) as proxy:
        assert ask(proxy.url.replace("//", f"//me:{SECRET}%2F%C3%A9@")) == 7
        assert "401" in failure(proxy.url.replace("//", f"//me:{SECRET}@") + f"/?token={SECRET}")
        monkeypatch.setenv("PROMETHEUS_USERNAME", "me")
        monkeypatch.setenv("PROMETHEUS_PASSWORD", password)
        assert ask(proxy.url) == 7


def test_a_token_that_rotates_mid_run_is_read_again(small, monkeypatch, tmp_path):
    (path := tmp_path / "token").write_text("first\n")
    monkeypatch.setenv("PROMETHEUS_TOKEN_FILE", str(path))

    def rule(call):
        if len(call.front.calls) > 3:
            (fresh := tmp_path / f"next-{id(call)}").write_text("second")
            fresh.replace(path)
            return demands("Authorization", "Bearer second")(call)
        return None

    with front(small.store.url, rule) as proxy:
        snapshot = observe(small, prometheus=proxy.url)
    assert (snapshot.failures, peak(usage(snapshot, "api"))) == ((), 300 * MIB)


def test_a_token_that_expires_mid_run_fails_the_workloads(small, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_TOKEN", SECRET)
    with front(small.store.url, lambda call: Answer(401) if len(call.front.calls) > 8 else None) as proxy:
        snapshot = observe(small, prometheus=proxy.url)
    (message,) = snapshot.failures
    assert "refused the request (401)" in message
    assert {each.failure for each in snapshot.workloads} == {message}


def test_a_tenant_and_a_path_prefix(small):
    def rule(call):
        if not call.path.startswith("/prometheus/api"):
            return Answer(404, b"404 page not found")
        return demands("X-Scope-OrgID", "acme")(call) or call.forward(call.target.removeprefix("/prometheus"))

    with front(small.store.url, rule) as proxy:
        assert ask(f"{proxy.url}/prometheus/", tenant="acme") == 7
        assert "tenant" in failure(f"{proxy.url}/prometheus")
        assert "path prefix" in failure(proxy.url, tenant="acme")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Answer(403, f"bad token {SECRET}".encode()), "refused the request (403)"),
        (Answer(200, f"<!doctype html><input value={SECRET}>".encode()), "login page"),
        (Answer(302, headers={"Location": f"/login?token={SECRET}"}), "redirects (302)"),
        (Answer.error(400, f"cannot parse Bearer {SECRET}"), "cannot parse Bearer ***"),
    ],
)
def test_refusals_never_quote_the_token(small, monkeypatch, answer, said):
    monkeypatch.setenv("PROMETHEUS_TOKEN", SECRET)
    with front(small.store.url, lambda call: answer) as proxy:
        assert said in failure(proxy.url)
    assert len(proxy.calls) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("TOKEN", f"{SECRET}\nmore"), ("TOKEN", f"{SECRET}é"), ("KEY_FILE", SECRET * 100)]
)
def test_a_malformed_variable_is_named_and_not_quoted(small, monkeypatch, name, value):
    monkeypatch.setenv(f"PROMETHEUS_{name}", value)
    assert f"PROMETHEUS_{name}" in failure(small.store.url, InputError)


@pytest.mark.parametrize(
    "url", [f"{HOST}:9090", f"http://me:{SECRET}/x@{HOST}", "http://", f"ftp://me:{SECRET}@{HOST}"]
)
def test_a_malformed_address_is_refused(url):
    assert "not a Prometheus address" in failure(url, InputError)


@pytest.mark.parametrize(
    "section",
    [{"env_prefix": "GITHUB"}, {"selector": {'a"} or up{b': "c"}}, {"tenant": "a\nb"}, {"url": "http://a:b@c"}],
)
def test_the_config_refuses_what_could_leak_or_inject(section):
    with pytest.raises(ValidationError):
        PrometheusConfig(**section)


def test_a_private_ca_and_a_client_certificate(small, monkeypatch, tmp_path, pauses):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    identity = authority.issue_cert("bot.invalid")
    files = {"CA": authority.cert_pem, "CERT": identity.cert_chain_pems[0], "KEY": identity.private_key_pem}
    with front(small.store.url, tls=tls) as proxy:
        assert "TLS failed" in failure(proxy.url)
        for name, blob in files.items():
            blob.write_to_path(tmp_path / name)
            monkeypatch.setenv(f"PROMETHEUS_{name}_FILE", str(tmp_path / name))
            if name != "KEY":
                assert "cannot be read" in failure(proxy.url)
        assert ask(proxy.url) == 7


def test_the_api_servers_service_proxy(small, tmp_path):
    """The API server will not proxy to loopback, so the proxy in front of it takes that one step."""
    prefix = "/api/v1/namespaces/monitoring/services/prometheus:web/proxy"
    with front(small.store.url) as store:

        def rule(call):
            if call.path.startswith(prefix):
                assert (call.method, call.headers["Authorization"]) == ("GET", f"Bearer {small.cluster.token}")
                call.front = store
                return call.forward(call.target.removeprefix(prefix))
            return None

        with cluster_front(small.cluster, tmp_path / "kubeconfig", rule):
            options = {"kubeconfig": tmp_path / "kubeconfig", "prometheus": "service://monitoring/prometheus:web"}
            assert peak(usage(observe(small, **options), "api")) == 300 * MIB
    (message,) = observe(small, prometheus="service://monitoring/absent:9090").failures
    assert '"absent" not found' in message


def sigv4(call, secret):
    """The signature, worked out apart from botocore."""
    fields = dict(part.split("=") for part in call.headers["Authorization"].partition(" ")[2].split(", "))
    names, scope = fields["SignedHeaders"], fields["Credential"].partition("/")[2]
    headers = "".join(f"{name}:{call.headers[name]}\n" for name in names.split(";"))
    request = "\n".join([call.method, call.path, "", headers, names, hashlib.sha256(call.body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", call.headers["X-Amz-Date"], scope, hashlib.sha256(request.encode()).hexdigest()]
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == fields["Signature"] and scope.endswith("/eu-west-1/aps/aws4_request")


def test_amazon(small, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")

    def rule(call):
        return call.forward(call.target.removeprefix("/workspaces/ws-1")) if sigv4(call, SECRET) else Answer(403)

    with front(small.store.url, rule) as proxy:
        url = f"{proxy.url}/workspaces/ws-1"
        assert "Signing in to aws failed" in failure(url, auth="aws")
        for name, value in {"ACCESS_KEY_ID": "AKID", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": "session"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        assert ask(url, auth="aws") == 7


def test_google(small, monkeypatch, tmp_path):
    def rule(call):
        if call.path == "/token":
            return Answer.of({"access_token": SECRET, "expires_in": 3600})
        return demands("Authorization", f"Bearer {SECRET}")(call)

    key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
    with front(small.store.url, rule) as proxy:
        account = {"type": "service_account", "client_email": "bot@example.invalid", "project_id": "example"}
        (tmp_path / "key").write_text(json.dumps(account | {"private_key": key, "token_uri": f"{proxy.url}/token"}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key"))
        snapshot = observe(small, prometheus=proxy.url, store={"auth": "google"})
    assert (snapshot.failures, len(usage(snapshot, "etl").oom_kills)) == ((), 2)
    assert [call.path for call in proxy.calls if not call.path.startswith("/api/v1/query")] == ["/token"]


def test_azure_after_its_cli_has_logged_in(small, monkeypatch, tmp_path):
    token = json.dumps({"accessToken": SECRET, "expires_on": int(time.time()) + 3600})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho \"$@\" >> {tmp_path}/calls\necho '{token}'\n")
    (tmp_path / "az").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    with front(small.store.url, demands("Authorization", f"Bearer {SECRET}")) as proxy:
        snapshot = observe(small, prometheus=proxy.url, store={"auth": "azure"})
    assert (snapshot.failures, peak(usage(snapshot, "api"))) == ((), 300 * MIB)
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert "https://prometheus.monitor.azure.com" in call
