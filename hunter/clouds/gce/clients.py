"""Which SDK method makes which change. The only module that imports the SDK; use it from a thread."""

import re
import ssl
import threading
from dataclasses import dataclass
from typing import Any

import requests
from google.api_core.exceptions import GoogleAPICallError
from google.auth.credentials import AnonymousCredentials
from google.cloud import compute_v1
from google.protobuf import json_format  # type: ignore[import-untyped]
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError

from hunter.clouds.transport import Call, Reply, decode
from hunter.errors import CloudError, Kind, Scope
from hunter.support.tls import CERTIFICATE_FIX

_INSTANCE = "/zones/{zone}/instances/{instance}"
# The call; the client and its method; the request's type and the field that takes the body.
_METHODS = (
    ("POST /zones/{zone}/instances", "Instances.insert", "InsertInstance.instanceResource"),
    (f"DELETE {_INSTANCE}", "Instances.delete", "DeleteInstance"),
    (f"POST {_INSTANCE}/stop", "Instances.stop", "StopInstance"),
    (f"POST {_INSTANCE}/start", "Instances.start", "StartInstance"),
    (
        f"POST {_INSTANCE}/setLabels",
        "Instances.set_labels",
        "SetLabelsInstance.instancesSetLabelsRequestResource",
    ),
    (f"POST {_INSTANCE}/setMetadata", "Instances.set_metadata", "SetMetadataInstance.metadataResource"),
    (
        f"POST {_INSTANCE}/setScheduling",
        "Instances.set_scheduling",
        "SetSchedulingInstance.schedulingResource",
    ),
)


@dataclass(frozen=True, slots=True)
class _Route:
    pattern: re.Pattern[str]
    method: Any
    request_type: Any
    body_field: str


class Clients:
    def __init__(self, endpoint: str, connections: int) -> None:
        self._endpoint = endpoint
        self._caller = threading.local()
        self._pool = HTTPAdapter(pool_maxsize=connections)  # in place of ten connections for each client
        names = dict.fromkeys(method.partition(".")[0] for _, method, _ in _METHODS)
        clients = {name: self._client(name) for name in names}
        self._routes = [_route(clients, *row) for row in _METHODS]

    def send(self, call: Call, token: str) -> Reply:
        method, request = self._prepare(call)
        self._caller.token = token
        try:
            answer = method(request=request, retry=None, timeout=call.timeout_s)
        except GoogleAPICallError as error:
            headers = {name.lower(): value for name, value in error.response.headers.items()}
            return Reply(error.response.status_code, decode(error.response.content), headers)
        except Exception as error:  # a broken or garbled answer surfaces as almost anything
            raise self._unanswered(error) from error
        return Reply(200, json_format.MessageToDict(type(answer).pb(answer)))

    def close(self) -> None:
        self._pool.close()

    def _client(self, name: str) -> Any:
        client = getattr(compute_v1, f"{name}Client")(
            credentials=AnonymousCredentials(), client_options={"api_endpoint": self._endpoint}
        )
        session = client.transport._session  # the SDK offers no public way to set these
        session.mount(self._endpoint, self._pool)
        session.trust_env = self._endpoint.startswith("https:")
        session.auth = self._authorize
        session.max_redirects = session._max_refresh_attempts = 0
        return client

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._caller.token}"
        return request

    def _prepare(self, call: Call) -> tuple[Any, Any]:
        line = f"{call.method} {call.path}"
        for route in self._routes:
            if match := route.pattern.fullmatch(line):
                query = {name: True if value == "true" else value for name, value in call.query.items()}
                body = {route.body_field: call.body} if route.body_field else {}
                return route.method, _request(route.request_type, match.groupdict() | query | body)
        raise CloudError(Kind.REJECTED, f"Compute Engine has no call {line}.", scope=Scope.REQUEST)

    def _unanswered(self, error: Exception) -> CloudError:
        reason = getattr(error.args[0], "reason", None) if error.args else None
        if isinstance(reason, ConnectTimeoutError):  # refused and unresolved connections are kinds of this
            return CloudError(Kind.BUSY, f"Cannot reach {self._endpoint}: {reason.__cause__ or reason}")
        if isinstance(cause := next(iter(getattr(reason, "args", ())), None), ssl.SSLCertVerificationError):
            return CloudError(Kind.BUSY, f"Cannot reach {self._endpoint}: {cause}", fix=CERTIFICATE_FIX)
        return CloudError(Kind.UNKNOWN, f"No answer from {self._endpoint} ({type(error).__name__}).")


def _request(request_type: Any, fields: dict[str, Any]) -> Any:
    request = request_type()
    try:
        json_format.ParseDict(fields, request_type.pb(request))
    except json_format.ParseError:
        # The SDK's words are left out, as they may quote the metadata.
        message = f"The {request_type.__name__} holds a value that cannot be sent, such as invalid Unicode."
        raise CloudError(Kind.REJECTED, message, scope=Scope.REQUEST) from None
    return request


def _route(clients: dict[str, Any], call: str, method: str, request: str) -> _Route:
    template = call.replace(" ", " /compute/v1/projects/{project}")
    client, _, method_name = method.partition(".")
    request_name, _, body_field = request.partition(".")
    return _Route(
        re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)),
        # This form returns a plain Operation. The other wraps it in a poller that ignores the endpoint.
        getattr(clients[client], f"{method_name}_unary"),
        getattr(compute_v1, f"{request_name}Request"),
        body_field,
    )
