"""The kinds of value that config sections are made of."""

import ipaddress
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo

from hunter.errors import UsageError
from hunter.request.values import MAX_RUN_S, MIN_RUN_S, duration, duration_or_never
from hunter.support.units import parse_duration

ENDPOINT_OPT_IN = "HUNTER_ALLOW_ENDPOINT"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    @classmethod
    def fields_by_key(cls) -> dict[str, FieldInfo]:
        """A key that Python reserves, such as `for`, is its field's alias."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def of(cls, config: BaseModel) -> Self:
        """This section of a whole config. For a cloud's, which `Config` itself does not name."""
        return next(value for value in vars(config).values() if isinstance(value, cls))


def path_from(folder: Path, path: Path | str) -> Path:
    """`path` made absolute, starting from `folder` if it is relative."""
    if "\0" in str(path):
        raise UsageError("A path cannot hold a NUL character.")
    return (folder / os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)


def _seconds(value: object) -> float:
    try:
        return parse_duration(str(value))
    except UsageError as error:
        raise ValueError(str(error)) from error


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]  # written with a unit, held as seconds


def _as_typed(read: Callable[[str], object]) -> BeforeValidator:
    """Read as the request option that it stands for."""

    def check(value: object) -> object:
        try:
            return read(str(value))
        except ValueError as wanted:
            raise ValueError(f"write {wanted}") from None

    return BeforeValidator(check)


DurationOrNever = Annotated[int, _as_typed(duration_or_never)]  # never is 0
RunLimit = Annotated[int, _as_typed(duration(MIN_RUN_S, MAX_RUN_S))]


def like(pattern: str, advice: str, *, fold: bool = True) -> AfterValidator:
    """Text that matches, in lower case if `fold`. The group `value`, if any, is what is kept."""

    def check(text: str) -> str:
        if not (match := re.fullmatch(pattern, text.lower() if fold else text)):
            raise ValueError(advice)
        return match.groupdict().get("value") or match[0]

    return AfterValidator(check)


ServiceAccount = Annotated[
    str, like(r"default|none|[^@\s]+@[^@\s]+", "write the account's e-mail address, default or none")
]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def endpoint_of(domain: str, *, with_path: bool = False) -> AfterValidator:
    """An endpoint receives the user's token, so a config file alone cannot point it just anywhere."""

    def check(url: str) -> str:
        parts = urlsplit(url)
        host = parts.hostname or ""
        extras = parts.query or parts.fragment or "@" in parts.netloc or "\\" in url
        if parts.scheme not in ("http", "https") or not host or extras or parts.port == 0:
            raise ValueError(f"write a scheme and a host, as in https://{domain}")
        if parts.path.strip("/") and not with_path:
            raise ValueError("write the scheme and host only, with no path")
        own = parts.scheme == "https" and (host == domain or host.endswith(f".{domain}"))
        if not (own or _is_loopback(host) or host in os.environ.get(ENDPOINT_OPT_IN, "").split(",")):
            raise ValueError(f"{host} would receive your token. To allow that, set {ENDPOINT_OPT_IN}={host}")
        bare = url.rstrip("/")
        return f"{bare}/" if with_path else bare

    return AfterValidator(check)
