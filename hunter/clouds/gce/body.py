"""The body of a create. It needs no survey: what that found is in the offering's details."""

import shlex
from datetime import UTC, datetime

from hunter import catalog, guest
from hunter.clouds.gce import mark, reservations
from hunter.clouds.gce.api import Json
from hunter.clouds.gce.inventory import network_path
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import SSH_USER, is_true, reporter
from hunter.config import Config
from hunter.model import NO_GPU, NO_SERVICE_ACCOUNT, Choice, Offering, Order, Request, Resource, Tier
from hunter.request.values import MIN_FLEX_RUN_S

DRIVER = "driver"  # in an offering's details: its image needs the GPU's driver script

_MODELS = {Tier.ON_DEMAND: "STANDARD", Tier.SPOT: "SPOT", Tier.FLEX: "FLEX_START"}
_SHORTEST_QUEUE_S, _LONGEST_QUEUE_S = 90, 7200
_PROJECTS_SCRIPT = (
    "curl --silent --fail --noproxy '*' --max-time 10 --retry 5 -H 'Metadata-Flavor: Google' "
    '"http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1'
    '/project/attributes/startup-script"'
)


def reservation(request: Request, gce: GceConfig, tier: Tier) -> str | None:
    if tier is not Tier.ON_DEMAND or NO_GPU in request.choices:
        return None
    return request.reservation or gce.reservation


def service_account(request: Request, gce: GceConfig) -> str | None:
    account = request.service_account or gce.service_account
    return None if account == NO_SERVICE_ACCOUNT else account


def run_for_s(request: Request, config: Config) -> int | None:
    """`defaults.for` stays out of the request, so that it rules out no other cloud and changes no key."""
    is_spared = request.keep_alive or request.move or NO_GPU in request.choices
    return request.run_for_s or (None if is_spared else config.defaults.run_for)


def instance(resource: Resource, order: Order, config: Config) -> Json:
    offering, request, gce = resource.offering, order.request, GceConfig.of(config)
    details = dict(offering.details)
    shape = catalog.shape_for(Choice(offering.accelerator, offering.accelerator_count), offering.machine_type)
    gpu = catalog.gpu_of(offering.accelerator)
    assert gpu  # or there would be no shape
    zone, labels = f"zones/{offering.zone}", gce.labels | dict(resource.labels)
    disk = {
        "sourceImage": details.get("image", gpu.image),
        "diskSizeGb": details.get("disk_gb", str(gce.disk_gb)),
        "diskType": f"{zone}/diskTypes/{details.get('disk_type', shape.disk_type)}",
        "labels": labels,
    }
    reserved = reservation(request, gce, offering.tier)
    target = reservations.target(reserved) if reserved and reserved != reservations.ANY else None
    bound = reservations.BOUND in details or bool(target and target.block)
    metadata = _metadata(order, gpu, offering, config)
    body: Json = {
        "name": resource.name,
        "machineType": f"{zone}/machineTypes/{offering.machine_type}",
        "labels": labels,
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
        "networkInterfaces": [_interface(resource, details, shape, gce)],
        "scheduling": _scheduling(offering, order, bound or offering.tier not in shape.tiers, config),
        "reservationAffinity": _affinity(reserved, target),
        "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
    }
    if shape.attached:
        card = f"{zone}/acceleratorTypes/{gpu.api_name}"
        body["guestAccelerators"] = [{"acceleratorType": card, "acceleratorCount": shape.accelerator_count}]
    _match_reservation(body, details, zone)
    if offering.queues:
        queue_s = min(max(request.timeout_s or _LONGEST_QUEUE_S, _SHORTEST_QUEUE_S), _LONGEST_QUEUE_S)
        body["params"] = {"requestValidForDuration": {"seconds": str(queue_s)}}
    if account := service_account(request, gce):
        body["serviceAccounts"] = [{"email": account, "scopes": list(gce.scopes)}]
    if gce.tags:
        body["tags"] = {"items": list(gce.tags)}
    if gce.secure_boot:
        shields = ("enableSecureBoot", "enableVtpm", "enableIntegrityMonitoring")
        body["shieldedInstanceConfig"] = dict.fromkeys(shields, True)
    return body


def _interface(resource: Resource, details: dict[str, str], shape: catalog.Shape, gce: GceConfig) -> Json:
    if "subnet" in details:
        interface: Json = {"subnetwork": details["subnet"]}
    else:
        interface = {"network": details.get("network") or network_path(resource.project, gce.network)}
    if shape.nic_type:
        interface["nicType"] = shape.nic_type
    if gce.external_ip:
        interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT", "name": "External NAT"}]
    return interface


def _scheduling(offering: Offering, order: Order, bound: bool, config: Config) -> Json:
    request, limit_s = order.request, run_for_s(order.request, config)
    model = "RESERVATION_BOUND" if bound else _MODELS[offering.tier]
    scheduling: Json = {
        "provisioningModel": model,
        "onHostMaintenance": "TERMINATE" if offering.accelerator_count else "MIGRATE",  # GPUs cannot migrate
        "automaticRestart": offering.tier is Tier.ON_DEMAND,
    }
    if limit_s or model != "STANDARD":
        scheduling["instanceTerminationAction"] = request.then.upper()
    if limit_s:
        if order.until and offering.tier is Tier.SPOT:  # a duration would begin anew at each restart
            scheduling["terminationTime"] = datetime.fromtimestamp(round(order.until), UTC).isoformat()
        else:
            # A fleet's last replacement may have less time left than Flex-start allows.
            run_s = max(limit_s, MIN_FLEX_RUN_S if offering.queues else 0)
            scheduling["maxRunDuration"] = {"seconds": str(run_s)}
        if request.then == "stop" and offering.local_ssd:
            scheduling["onInstanceStopAction"] = {"discardLocalSsd": True}
    return scheduling


def _affinity(name: str | None, target: reservations.Target | None) -> Json:
    """Google's default would use up any matching reservation, such as a colleague's."""
    if target is None:
        return {"consumeReservationType": "ANY_RESERVATION" if name else "NO_RESERVATION"}
    key = "compute.googleapis.com/reservation-name"
    return {"consumeReservationType": "SPECIFIC_RESERVATION", "key": key, "values": [str(target)]}


def _match_reservation(body: Json, details: dict[str, str], zone: str) -> None:
    if platform := details.get(reservations.CPU_PLATFORM):
        body["minCpuPlatform"] = platform
    if policies := details.get(reservations.POLICIES):
        body["resourcePolicies"] = policies.split()
    ssd = {
        "type": "SCRATCH",
        "autoDelete": True,
        "initializeParams": {"diskType": f"{zone}/diskTypes/local-ssd"},
    }
    body["disks"] += [ssd | {"interface": each} for each in details.get(reservations.LOCAL_SSDS, "").split()]


def in_turn(first: str, then: str | None) -> str:
    """One startup script that runs a bash script and, however that ends, another in any language.

    A machine's startup script hides the project's. Without `then`, the project's script runs second.
    """
    write = f"printf %s {shlex.quote(then.lstrip())}" if then else _PROJECTS_SCRIPT
    save = f'script=$(mktemp) && {write} >"$script" && chmod +x "$script"'
    return f'#!/bin/bash\n(\n{first}\n)\nif {save}; then exec "$script"; fi\n'


def _metadata(order: Order, gpu: catalog.Gpu, offering: Offering, config: Config) -> dict[str, str]:
    details = dict(offering.details)
    items = {
        key: value
        for key, value in order.request.metadata
        if key not in (SSH_USER, reporter.INSTALLED, *mark.RESERVED)
    }
    if order.script:
        items["startup-script"] = order.script
    if DRIVER in details and gpu.driver_script:
        items["startup-script"] = in_turn(gpu.driver_script, items.get("startup-script"))
    if reporter.INSTALLED in details:
        items |= reporter.metadata(
            offering, config.idle, items.get("startup-script"), is_copy=order.request.move is not None
        )
        items[mark.UNCLAIMED_AFTER] = str(offering.unclaimed_s or 0)
    if order.request.command:
        items["startup-script"] = in_turn(guest.command_at_boot(), items["startup-script"])
    os_login = GceConfig.of(config).os_login if order.os_login is None else order.os_login
    if os_login is not None:
        items["enable-oslogin"] = str(os_login).upper()
    if keys := order.with_own_key((*order.ssh_keys, *GceConfig.of(config).ssh_keys)):
        items["ssh-keys"] = "\n".join(dict.fromkeys((*keys, *items.get("ssh-keys", "").splitlines())))
        setting = items.get("enable-oslogin")
        plain_keys_work = details.get("os_login") == "off" if setting is None else not is_true(setting)
        if plain_keys_work:
            items[SSH_USER] = keys[0].partition(":")[0]
    return items
