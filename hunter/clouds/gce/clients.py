"""Which SDK method makes which change. The only module that imports the SDK; use it from a thread."""

import re
import ssl
import threading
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

_PATH = re.compile(
    r"/compute/v1/projects/([^/]+)/(?:zones/([^/]+)/instances|global/images)(?:/([^/]+)(/\w+)?)?"
)
# By HTTP method and the path after the machine's name: the SDK's method, its request, and the body's field.
_METHODS = {
    "POST": ("insert", compute_v1.InsertInstanceRequest, "instanceResource"),
    "DELETE": ("delete", compute_v1.DeleteInstanceRequest, None),
    "POST/stop": ("stop", compute_v1.StopInstanceRequest, None),
    "POST/start": ("start", compute_v1.StartInstanceRequest, None),
    "POST/setLabels": (
        "set_labels",
        compute_v1.SetLabelsInstanceRequest,
        "instancesSetLabelsRequestResource",
    ),
    "POST/setMetadata": ("set_metadata", compute_v1.SetMetadataInstanceRequest, "metadataResource"),
    "POST/setScheduling": ("set_scheduling", compute_v1.SetSchedulingInstanceRequest, "schedulingResource"),
}
_IMAGE_METHODS = {
    "POST": ("insert", compute_v1.InsertImageRequest, "imageResource"),
    "DELETE": ("delete", compute_v1.DeleteImageRequest, None),
}


class Clients:
    def __init__(self, endpoint: str, connections: int) -> None:
        self._endpoint = endpoint
        self._caller = threading.local()
        self._pool = HTTPAdapter(pool_maxsize=connections)  # the SDK's own pool holds only ten
        self._instances = self._open(compute_v1.InstancesClient)
        self._images = self._open(compute_v1.ImagesClient)

    def _open(self, kind: Any) -> Any:
        client = kind(credentials=AnonymousCredentials(), client_options={"api_endpoint": self._endpoint})
        session = client.transport._session  # the SDK offers no public way to set these
        session.mount(self._endpoint, self._pool)
        session.trust_env = self._endpoint.startswith("https:")
        session.auth = self._authorize
        session.max_redirects = session._max_refresh_attempts = 0
        return client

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

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._caller.token}"
        return request

    def _prepare(self, call: Call) -> tuple[Any, Any]:
        match = _PATH.fullmatch(call.path)
        is_image = bool(match and not match[2])
        methods: dict[str, Any] = _IMAGE_METHODS if is_image else _METHODS
        route = methods.get(call.method + (match[4] or "")) if match else None
        if not match or not route:
            message = f"Compute Engine has no call {call.method} {call.path}."
            raise CloudError(Kind.REJECTED, message, scope=Scope.REQUEST)
        method, request_type, body_field = route
        fields: dict[str, Any] = {"project": match[1]}
        if match[2]:
            fields["zone"] = match[2]
        if match[3]:
            fields["image" if is_image else "instance"] = match[3]
        fields |= {name: True if value == "true" else value for name, value in call.query.items()}
        if body_field:
            fields[body_field] = call.body
        # This form returns a plain Operation. The other wraps it in a poller that ignores the endpoint.
        client = self._images if is_image else self._instances
        return getattr(client, f"{method}_unary"), _request(request_type, fields)

    def _unanswered(self, error: Exception) -> CloudError:
        reason = getattr(error.args[0], "reason", None) if error.args else None
        if isinstance(reason, ConnectTimeoutError):  # refused and unresolved connections are kinds of this
            return CloudError(Kind.BUSY, f"Cannot reach {self._endpoint}: {reason.__cause__ or reason}")
        cause = next(iter(getattr(reason, "args", ())), None)
        if isinstance(cause, ssl.SSLCertVerificationError):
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
