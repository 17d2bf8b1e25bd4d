"""AWS clients with short timeouts, created on first use, and the mapping of their errors to `OutsideError`."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partialmethod
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from urllib3.util import ALPN_PROTOCOLS

from slackwater.platform.aws_parsing import speed_up_parsing
from slackwater.platform.aws_session import LeanSession
from slackwater.platform.back_off import limit_back_off
from slackwater.platform.ca_bundle import CaBundle
from slackwater.ports import NotNow, OutsideError, Refused, Throttled, Unavailable, stop_if_given_up

if TYPE_CHECKING:
    import boto3

T = TypeVar("T")
Page = TypeVar("Page", bound=Mapping[str, Any])
# The credentials that `create_client` takes. Without any, a client signs with the function's own role.
Keys = dict[str, Any]

# Lambda and NAT gateways drop idle connections without telling the client.
KEEP_ALIVE_SECONDS = 60
# For a call that is not retried. It is well under the time between ticks, so each tick's first write connects anew.
WRITE_KEEP_ALIVE_SECONDS = 2
# Most calls go to these, with the same few fields. AWS checks them anyway.
_NOT_VALIDATED = ("dynamodb", "sqs")
_THROTTLING_CODES = ("Throttl", "TooManyRequests", "RequestLimitExceeded")
_TRANSIENT_CODES = (
    "ProvisionedThroughputExceeded",
    "SlowDown",
    "RequestTimeout",
    "ExpiredToken",
    "ServerException",
    "ResourceContention",
)
_IN_PROGRESS_CODES = ("ScalingActivityInProgress", "UpdateInProgress")

# urllib3 sets this list on a shared TLS context for each new connection, which frees the copy that another thread's
# handshake may be reading (python/cpython#141012). An empty list has no copy, and servers then assume HTTP/1.1.
ALPN_PROTOCOLS.clear()


class KeepAlive:
    """Limits the age of a whole connection pool, because even a busy pool can hold idle connections."""

    def __init__(self, seconds: float = KEEP_ALIVE_SECONDS) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def is_due_for_renewal(self) -> bool:
        """Returns whether the caller must close its connections, and restarts the timer if so."""
        now = monotonic()
        if is_due := self._since is None or now - self._since > self._seconds:
            self._since = now
        return is_due


class Aws:
    """Use `client_without_retries` for a write that must not happen twice or late."""

    def __init__(self) -> None:
        self.session = LeanSession()
        speed_up_parsing(self.session)
        self._clients: dict[tuple[str, str | None, bool], tuple[Keys, Any]] = {}
        # A session is not safe for threads.
        self.lock = threading.Lock()

    def _keys(self, retries: bool) -> Keys:
        return {}

    def _cached_client(self, service: str, region: str | None = None, *, retries: bool) -> Any:
        keys, kind = self._keys(retries), (service, region, retries)
        with self.lock:
            if kind not in self._clients or self._clients[kind][0] != keys:
                self._clients[kind] = keys, self.new_client(service, region, retries, keys)
            return self._clients[kind][1]

    if TYPE_CHECKING:
        # boto3's stubs give each service's client its own type.
        client = client_without_retries = boto3.Session().client
    else:
        client = partialmethod(_cached_client, retries=True)
        client_without_retries = partialmethod(_cached_client, retries=False)

    def new_client(self, service: str, region: str | None, retries: bool, keys: Keys) -> Any:
        config = Config(
            connect_timeout=2,
            read_timeout=5,
            max_pool_connections=32,
            parameter_validation=service not in _NOT_VALIDATED,
            retries={"mode": "standard", "total_max_attempts": 3 if retries else 1},
        )
        bundle, renewing = self._ca_bundle, threading.Lock()
        keep_alive = KeepAlive(KEEP_ALIVE_SECONDS if retries else WRITE_KEEP_ALIVE_SECONDS)
        verify = bundle.path if bundle else None
        client = self.session.create_client(service, region, config=config, verify=verify, **keys)

        def close_old_connections(**_event: object) -> None:
            # Calls in progress are not affected. Others wait, or they could take a connection that is too old.
            with renewing:
                if keep_alive.is_due_for_renewal():
                    client.close()

        client.meta.events.register("before-call", lambda **_event: stop_if_given_up())
        client.meta.events.register("before-send", close_old_connections)
        limit_back_off(client)
        if bundle:
            client.meta.events.register("needs-retry", bundle.fall_back_to_public_cas)
        return client

    @cached_property
    def _ca_bundle(self) -> CaBundle | None:
        """Returns None if the user has configured a bundle, which botocore loads itself."""
        is_configured = self.session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        return None if is_configured else CaBundle()


def error_code(error: BaseException | None) -> str:
    """Returns the AWS error code of a `ClientError`, or of the one that caused an `OutsideError`."""
    if isinstance(error, OutsideError):
        error = error.__cause__
    return error.response.get("Error", {}).get("Code", "") if isinstance(error, ClientError) else ""


@contextmanager
def aws_errors(*ignored: str) -> Iterator[None]:
    """Raises botocore's errors as `OutsideError`, unless the code or message contains one of `ignored`."""
    try:
        yield
    except ClientError as error:
        text = f"{error_code(error)}: {error.response.get('Error', {}).get('Message', '')}"
        if not any(phrase in text for phrase in ignored):
            raise _error_class(error)(f"{error.operation_name} answered {text}") from error
    except ParamValidationError as error:
        raise Refused(str(error)) from error
    except BotoCoreError as error:
        raise Unavailable(str(error)) from error


def _error_class(error: ClientError) -> type[OutsideError]:
    code, status = error_code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    if any(phrase in code for phrase in _IN_PROGRESS_CODES):
        return NotNow
    if any(phrase in code for phrase in _THROTTLING_CODES):
        return Throttled
    is_transient = status >= 500 or status == 429 or any(phrase in code for phrase in _TRANSIENT_CODES)
    return Unavailable if is_transient else Refused


def pages_of(call: Callable[..., Page], **request: Any) -> Iterator[Page]:
    """For calls on every tick, because botocore's paginator loads another model and builds a class each time."""
    while True:
        yield (page := call(**request))
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]


def chunks(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[first : first + size]) for first in range(0, len(items), size))
