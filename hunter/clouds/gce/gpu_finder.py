"""Writing a first config: a short one for `init`, or one from gpu-finder's gpu-config.json for `import`."""

import json
import re
from functools import partial
from pathlib import Path

import tomli_w
from pydantic import Field

from hunter import catalog
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.reading import check_request, config_class
from hunter.config.base import Section
from hunter.config.keys import Where, dotted, refuse_key, validate
from hunter.config.loading import MAX_CONFIG_BYTES, from_text
from hunter.errors import UsageError
from hunter.model import Request
from hunter.request import describe, values
from hunter.request.parsing import parse_table
from hunter.request.text import STRAIGHT_QUOTES, read_text
from hunter.support.text import did_you_mean, quote

_API_PREFIX = re.compile(r"^https://[a-z.]+/compute/[a-z0-9]+/")
_STARTER = """\
# GPU Hunter. Every key is described in docs/configuration.md. Secrets come from the environment.
# Check this set-up with `hunter doctor`, then try `hunter run l4 --dry-run`.

[gce]
{project}

# Where a hunt looks when it names no place, and a fence for those that do. Empty means every zone.
{places}

# The machines' identity. Without one, a machine cannot read buckets or call Google's APIs.
{service_account}

[defaults]
timeout = "24h"  # how long a hunt goes on
"""


class _Network(Section):
    network: str = ""


class _Identity(Section):
    service_account_email: str = ""
    scopes: tuple[str, ...] = ()


class _Instance(Section):
    name: str = ""
    machine_type: str = ""
    gpu_type: str = ""
    number_of_gpus: int = 1
    zone: tuple[str, ...] = ()
    image: str = ""
    image_project: str = ""
    image_family: str = ""
    disk_type: str = ""
    disk_size: str = ""
    network_interfaces: _Network = Field(default_factory=_Network)
    identity_and_api_access: _Identity = Field(default_factory=_Identity)
    firewall_rules: tuple[str, ...] = ()  # network tags, despite the name
    assign_external_ip: bool | None = None


class _Entry(Section):
    project_id: str = Field(min_length=1)
    number_of_instances: int = Field(1, ge=1)
    preemptible: bool = False
    instance_config: _Instance


def convert(path: Path) -> tuple[str, list[str]]:
    """The text of an equivalent config, and a warning for each thing that did not carry over."""
    text = read_text(path, MAX_CONFIG_BYTES)
    warnings: list[str] = []
    try:
        entries = _entries(_parse_json(text), warnings)
        parts = [tomli_w.dumps({"gce": _shared_settings(entries, warnings)})]
        names: set[str] = set()
        parts += [_row(entry, f"Request {n}", names, warnings) for n, entry in enumerate(entries, 1)]
        config = "\n".join(parts)
        from_text(config_class(), config)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return config, warnings


def _parse_json(text: str) -> object:
    if '"' not in text:
        text = text.translate(STRAIGHT_QUOTES)
    try:
        return json.loads(text.replace("\u00a0", " "), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        hint = "JSON has straight double quotes, no comments, and no comma after a last item"
        raise UsageError(f"line {error.lineno} is not valid JSON: {error.msg}. {hint}.") from None
    except (RecursionError, ValueError):
        raise UsageError("a value is too long or too deeply nested.") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    table: dict[str, object] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise UsageError(f"{quote(key)} is given twice, with different values. Keep one.")
        table[key] = value
    return table


def _entries(data: object, warnings: list[str]) -> list[_Entry]:
    def ignore(where: Where, section: type[Section]) -> None:
        warnings.append(f"{dotted(where)} is ignored.{did_you_mean(str(where[-1]), section.model_fields)}")

    if isinstance(data, dict):
        return [validate(_Entry, data, ignore)]
    if isinstance(data, list) and data and all(isinstance(item, dict) for item in data):
        return [validate(_Entry, item, ignore, (index,)) for index, item in enumerate(data)]
    raise UsageError("expected an object with project_id and instance_config, or a list of them.")


def _settings(entry: _Entry) -> dict[str, object]:
    instance = entry.instance_config
    network = _API_PREFIX.sub("", instance.network_interfaces.network.lower())
    settings = {
        "project": entry.project_id.lower(),
        "network": network.removeprefix("global/networks/"),
        "external_ip": instance.assign_external_ip,
        "tags": _items(instance.firewall_rules),
        "scopes": _items(instance.identity_and_api_access.scopes),
    }
    return {key: value for key, value in settings.items() if value not in ("", None, [])}


def _items(texts: tuple[str, ...]) -> list[str]:
    return " ".join(texts).lower().replace(",", " ").split()


def _shared_settings(entries: list[_Entry], warnings: list[str]) -> dict[str, object]:
    """A config has one `[gce]` section for all its rows."""
    first, *others = map(_settings, entries)
    for number, other in enumerate(others, 2):
        if other["project"] != first["project"]:
            raise UsageError(f"request {number} is for another project. Import one file for each project.")
        for key in sorted(first.keys() | other.keys()):
            if other.get(key) != first.get(key):
                warnings.append(f"Request {number} differs in gce.{key}. All rows now use the first one's.")
    return first


def _row(entry: _Entry, label: str, names: set[str], warnings: list[str]) -> str:
    try:
        request = _request(entry, label, warnings)
    except UsageError as error:
        warnings.append(f"{label} is left out: {error}")
        return f"# {warnings[-1]}\n"
    # The name is the row's key, without which a second run would rent it all again.
    stem = request.name or "imported"
    name, number = stem, 1
    while name in names:
        number += 1
        name = f"{stem}-{number}"
    names.add(name)
    return "[[hunt]]\n" + tomli_w.dumps({"name": name, "request": describe(request)})


def _request(entry: _Entry, label: str, warnings: list[str]) -> Request:
    instance = entry.instance_config
    gpus = f"{instance.gpu_type}:{instance.number_of_gpus}" if instance.gpu_type else ""
    places = [catalog.canonical_place(zone) for zone in _items(instance.zone)]
    table: dict[str, object] = {
        "request": " ".join([gpus, *places]),
        "count": entry.number_of_instances,
        "spot": entry.preemptible,
    }
    if not gpus and instance.machine_type:
        table["machine_type"] = instance.machine_type
    request = _checked(table)
    extras = {
        "name": instance.name,
        "machine_type": instance.machine_type,
        "image": _image(instance, label, warnings),
        "disk": instance.disk_size,
        "disk_type": instance.disk_type,
        "service_account": instance.identity_and_api_access.service_account_email,
    }
    for key, value in extras.items():
        if value:
            try:
                request = _checked(table | {key: value})
                table[key] = value
            except UsageError as error:
                warnings.append(
                    f"{label} uses the default {key.replace('_', ' ')} instead of its own: {error}"
                )
    return request


def _image(instance: _Instance, label: str, warnings: list[str]) -> str:
    image = _API_PREFIX.sub("", instance.image.lower())
    if not image and instance.image_family:
        if not instance.image_project:
            warnings.append(
                f"{label} has an image_family but no image_project, so it uses the default image."
            )
            return ""
        image = f"projects/{instance.image_project}/global/images/family/{instance.image_family}".lower()
    if catalog.is_retired_image(image):
        name = quote(image.rpartition("/")[2])
        warnings.append(f"{label}: the image {name} has been retired, so it uses the default image.")
        return ""
    return image


def _checked(table: dict[str, object]) -> Request:
    request = parse_table(table)
    check_request(request)
    return request


def starter(project: str, places: str = "", service_account: str = "") -> str:
    """Raises `UsageError` for an answer that would not load."""
    if not project.strip():
        raise UsageError("Give the ID of a Google Cloud project, as `gcloud projects list` shows it.")
    named = [place for place in places.split(",") if place.strip()]
    table = {"gce": {"project": project, "places": named}}
    gce = GceConfig.of(validate(config_class(), table, partial(refuse_key, config_class())))
    account = '# service_account = "NAME@PROJECT.iam.gserviceaccount.com"'
    if service_account.strip():
        try:
            account = _line("service_account", values.service_account(service_account))
        except ValueError as wanted:
            raise UsageError(f"For the service account, give {wanted}.") from None
    lines = {"project": _line("project", gce.project), "places": _line("places", gce.places)}
    return _STARTER.format(service_account=account, **lines)


def _line(key: str, value: object) -> str:
    return tomli_w.dumps({key: value}).strip()
