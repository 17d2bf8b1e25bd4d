"""Threads share TLS contexts, and setting a context's protocols can corrupt another thread's handshake."""

from slackwater.platform.aws import Aws
from slackwater.platform.server_endpoint import http_to_server
from tests.support.certificates import Authority
from tests.support.endpoints import FixedEndpoint
from tests.support.web_server import serving


def test_no_connection_to_aws_or_a_cluster_offers_a_protocol(tmp_path, monkeypatch):
    authority, protocols = Authority(), []

    def answer(request):
        protocols.append(request.connection.selected_alpn_protocol())
        request.answer({})

    (tmp_path / "ca.pem").write_text(authority.pem)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with serving(answer, authority.issue().write(tmp_path, "server")) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.address)
        Aws().client("dynamodb").list_tables()
        endpoint = FixedEndpoint(kind="nomad", address=server.address, ca=authority.pem)
        http_to_server(endpoint, "127.0.0.1", 0).request("GET", "/").require()
    assert protocols == [None, None]
