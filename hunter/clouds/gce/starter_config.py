"""The short config that `hunter init` writes."""

from functools import partial

import tomli_w

from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.reading import config_class
from hunter.config.keys import validate
from hunter.config.loading import refuse_key
from hunter.errors import UsageError
from hunter.request import values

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


def starter(project: str, places: str = "", service_account: str = "") -> str:
    """Raises `UsageError` for an answer that would not load."""
    if not project.strip():
        raise UsageError("Give the ID of a Google Cloud project, as `gcloud projects list` shows it.")
    named = [place for place in places.split(",") if place.strip()]
    gce = GceConfig.of(
        validate(
            config_class(),
            {"gce": {"project": project, "places": named}},
            partial(refuse_key, config_class()),
        )
    )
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
