"""A throttled call is tried again only while its tick has time."""

import math

import botocore.endpoint
import pytest
from botocore.exceptions import ClientError

from slackwater.platform import back_off
from slackwater.platform.aws import Aws
from tests.support.web_server import serving

CALLS = {"autoscaling": "describe_auto_scaling_groups", "ecs": "list_clusters", "dynamodb": "list_tables"}


@pytest.mark.parametrize(
    ("service", "code", "seconds", "attempts"),
    [
        ("autoscaling", "Throttling", 0.5, 1),
        ("autoscaling", "Throttling", 1.5, 2),
        ("autoscaling", "Throttling", math.inf, 3),
        ("ecs", "ThrottlingException", 1.5, 2),
        ("ecs", "RequestTimeout", 0, 3),
        ("dynamodb", "ThrottlingException", 0, 3),
    ],
)
def test_attempts(monkeypatch, service, code, seconds, attempts):
    monkeypatch.setattr(back_off, "monotonic", lambda: 0)
    monkeypatch.setattr(botocore.endpoint.time, "sleep", lambda _seconds: None)
    xml = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
    with serving(lambda request: request.answer(xml if service == "autoscaling" else {"__type": code}, 400)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.address)
        call = getattr(Aws().client(service), CALLS[service])
        with back_off.back_off_for_at_most(seconds), pytest.raises(ClientError, match=code):
            call()
        assert len(server.requests) == attempts
        with pytest.raises(ClientError):
            call()
        assert len(server.requests) == attempts + 3
