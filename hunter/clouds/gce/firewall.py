"""Whether a network's firewall rules let in the login line that a machine would get."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network

from hunter.clouds.gce.api import Json
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.provider import Check

_IAP = IPv4Network("35.235.240.0/20")
_PRIORITY = 1000  # Google's default; the lowest number wins, and a denial wins a tie


def way_in(network: str, rules: Sequence[Json], gce: GceConfig) -> Check:
    """The login line tunnels through IAP only to a machine with no external IP."""
    tunnels = False
    for name, source in _admitted([rule for rule in rules if _applies(rule, gce)]):
        tunnels |= source.supernet_of(_IAP)
        if _is_public(source) if gce.external_ip else tunnels:
            return Check("SSH", "ok", f"The firewall rule {name} lets it in from {source}.")
    if tunnels:
        detail = f"{network} lets SSH in only through IAP, which a login to an external IP does not use."
        return Check(
            "SSH", "warning", detail, "set gce.external_ip = false, or allow tcp:22 from your address."
        )
    origin = "your address" if gce.external_ip else f"{_IAP} (IAP)"
    detail = f"No rule of {network} lets SSH in, though a firewall policy might."
    return Check("SSH", "warning", detail, f"allow tcp:22 from {origin}, or add that rule's tag to gce.tags.")


def _admitted(rules: Sequence[Json]) -> Iterator[tuple[str, IPv4Network]]:
    denied = [(rule.get("priority", _PRIORITY), each) for rule in rules for each in _sources(rule, "denied")]
    for rule in rules:
        own = rule.get("priority", _PRIORITY)
        for source in _sources(rule, "allowed"):
            if not any(priority <= own and each.supernet_of(source) for priority, each in denied):
                yield rule["name"], source


def _is_public(source: IPv4Network) -> bool:
    return (source.is_global or source.supernet_of(_IAP)) and not source.subnet_of(_IAP)


def _applies(rule: Json, gce: GceConfig) -> bool:
    if rule.get("disabled") or rule.get("direction", "INGRESS") != "INGRESS":
        return False
    if "targetTags" in rule and set(rule["targetTags"]).isdisjoint(gce.tags):
        return False
    return gce.service_account in rule.get("targetServiceAccounts", [gce.service_account])


def _sources(rule: Json, verdict: str) -> list[IPv4Network]:
    if not any(map(_covers_port_22, rule.get(verdict, ()))):
        return []
    return [IPv4Network(text, strict=False) for text in rule.get("sourceRanges", ()) if ":" not in text]


def _covers_port_22(traffic: Json) -> bool:
    ranges = [ports.split("-") for ports in traffic.get("ports", ["22"])]
    is_tcp = traffic.get("IPProtocol") in ("tcp", "6", "all")
    return is_tcp and any(int(each[0]) <= 22 <= int(each[-1]) for each in ranges)
