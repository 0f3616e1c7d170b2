"""A node's JSON: writing it for a create, and reading it back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hunter.catalog import Tpu, find_tpu, region_of, tpu_price
from hunter.clouds import mark_labels, watcher
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import SSH_USER, leaf, plain_ssh, reporter, seconds
from hunter.clouds.tpu.api import Row, location
from hunter.clouds.tpu.settings import TpuConfig
from hunter.config import Config
from hunter.model import Host, Offering, Order, Resource, Sighting, Status, Tier

NAME = "tpu"
LEASE = "hunter-lease"  # a time in the metadata: a late write to the labels could undo the mark
_STATUSES = {
    **dict.fromkeys(("CREATING", "STARTING", "RESTARTING", "REIMAGING"), Status.STARTING),
    **dict.fromkeys(("STOPPING", "DELETING"), Status.STOPPING),
    **dict.fromkeys(("STOPPED", "TERMINATED"), Status.STOPPED),
    "READY": Status.RUNNING,
    "PREEMPTED": Status.PREEMPTED,
}


def offering(api_name: str, zone: str, tier: Tier, prices: Mapping[str, float]) -> Offering:
    tpu, region = find_tpu(api_name), region_of(zone)
    usd = tpu_price(tpu, region, tier, prices) if tpu else None
    return Offering(NAME, zone, region, api_name, tpu.name if tpu else f"tpu-{api_name}", 1, tier, usd)


def watched(offering: Offering) -> Offering:
    """With the watcher. A node that can only be deleted is never switched off for idleness."""
    tpu = find_tpu(offering.accelerator)
    can_stop = offering.tier is not Tier.SPOT and not (tpu and tpu.pod)
    details = ((reporter.INSTALLED, "on"),)
    return replace(offering, stops_when_idle=can_stop, deletes_unclaimed=True, details=details)


def is_watched(resource: Resource) -> bool:
    return reporter.INSTALLED in dict(resource.offering.details)


def node_body(resource: Resource, order: Order, tpu: Tpu, config: Config) -> dict[str, Any]:
    gce, runtimes = GceConfig.of(config), dict[str, str](TpuConfig.of(config).runtimes.items())
    account = order.request.service_account or gce.service_account or "default"
    spot, metadata = resource.offering.tier is Tier.SPOT, _metadata(order, gce)
    if is_watched(resource):
        path = f"{location(resource.project, resource.offering.zone)}/nodes/{resource.name}"
        url = TpuConfig.of(config).endpoint + path
        metadata |= reporter.metadata(resource.offering, config.idle, metadata.get("startup-script"), url)
    return {
        "acceleratorType": tpu.api_name,
        "runtimeVersion": order.request.image or runtimes.get(tpu.generation, tpu.runtime),
        "schedulingConfig": {"reserved": True} if order.request.reservation and not spot else {"spot": spot},
        "networkConfig": _network(gce, resource.project, resource.offering.region),
        "serviceAccount": {"email": "" if account == "default" else account, "scope": list(gce.scopes)},
        "shieldedInstanceConfig": {"enableSecureBoot": gce.secure_boot},
        "labels": {**gce.labels, **resource.labels},
        "tags": list(gce.tags),
        "metadata": metadata,
    }


def status(node: Row) -> Status:
    state = _STATUSES.get(node.get("state", ""), Status.UNKNOWN)
    if state is Status.RUNNING and node.get("health", "HEALTHY") not in ("HEALTHY", "HEALTH_UNSPECIFIED"):
        return Status.UNKNOWN
    # A Spot node that Google ends may show this instead. A stop that someone asked for shows STOPPED.
    return Status.PREEMPTED if node.get("state") == "TERMINATED" and _tier(node) is Tier.SPOT else state


def sighting(node: Row, project: str, prices: Mapping[str, float]) -> Sighting:
    *_, zone, _, name = node["name"].split("/")
    created_at = seconds(node.get("createTime"))
    workers = node.get("networkEndpoints") or [{}]
    ssh = ("compute", "tpus", "tpu-vm", "ssh", name, f"--zone={zone}", f"--project={project}")
    public = node.get("networkConfig", {}).get("enableExternalIps")
    gcloud = ("gcloud", *ssh) if public else ("gcloud", "alpha", *ssh, "--tunnel-through-iap")
    external_ips = [worker.get("accessConfig", {}).get("externalIp") for worker in workers]
    hosts = []
    for number, worker in enumerate(workers):
        through_gcloud = (*gcloud, f"--worker={number}") if number else gcloud
        login = plain_ssh(node.get("metadata", {}), external_ips[number]) or through_gcloud
        hosts.append(Host(worker.get("ipAddress"), login))
    offered = offering(leaf(node.get("acceleratorType", "unknown")), zone, _tier(node), prices)
    if watcher.LIMITS in node.get("metadata", {}):
        offered = watcher.with_limits(watched(offered), node["metadata"])
    return Sighting(
        name=name,
        project=project,
        offering=offered,
        status=status(node),
        cloud_id=str(node.get("id", name)),
        labels=node.get("labels", {}),
        mark=mark_labels.read(node.get("labels", {}), str(node.get("id", name))),
        created_at=created_at,
        started_at=created_at,  # later starts are not recorded
        ip=external_ips[0] or hosts[0].internal_ip,
        ssh=hosts[0].ssh,
        hosts=tuple(hosts),
    )


def _tier(node: Row) -> Tier:
    scheduling = node.get("schedulingConfig", {})
    return Tier.SPOT if scheduling.get("spot") or scheduling.get("preemptible") else Tier.ON_DEMAND


def _network(gce: GceConfig, project: str, region: str) -> dict[str, Any]:
    host = gce.network.split("/")[1] if gce.network.startswith("projects/") else project
    name = leaf(gce.network)
    subnet = gce.subnets.get(region, name)  # an auto-mode network's subnets bear its name
    return {
        "network": f"projects/{host}/global/networks/{name}",
        "subnetwork": subnet if "/" in subnet else f"projects/{host}/regions/{region}/subnetworks/{subnet}",
        "enableExternalIps": gce.external_ip,
    }


def _metadata(order: Order, gce: GceConfig) -> dict[str, str]:
    metadata = {key: value for key, value in order.request.metadata if key != SSH_USER}
    if order.script:
        metadata["startup-script"] = order.script
    own = order.with_own_key((*order.ssh_keys, *gce.ssh_keys))
    if keys := "\n".join(filter(None, (metadata.get("ssh-keys"), *own))):
        metadata["ssh-keys"] = keys
    if (os_login := gce.os_login if order.os_login is None else order.os_login) is not None:
        metadata["enable-oslogin"] = str(os_login).upper()
    if os_login is False and own:
        metadata[SSH_USER] = own[0].partition(":")[0]
    return metadata
