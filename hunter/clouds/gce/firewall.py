"""What a network's firewall rules let through. Firewall policies are not read."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network

from hunter.clouds.gce.api import Json
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.provider import Check

NODES_APART = (
    "No firewall rule lets these machines reach each other on every TCP port, so training across them would "
    "hang, unless a firewall policy does. Fix: allow tcp:0-65535 from their subnet."
)
_IAP = IPv4Network("35.235.240.0/20")
_OUR_MACHINES = IPv4Network("10.0.0.0/8")  # stands for a source that is named by a tag or an account
_PRIORITY = 1000  # Google's default; the lowest number wins, and a denial wins a tie
_SSH, _ANY_PORT = range(22, 23), range(1024, 61000)


def way_in(network: str, rules: Sequence[Json], gce: GceConfig) -> Check:
    """The login line tunnels through IAP only to a machine with no external IP."""
    tunnels = False
    for name, source in _admitted(rules, gce, _SSH):
        tunnels |= source.supernet_of(_IAP)
        lets_us_in = _is_public(source) if gce.external_ip else tunnels
        if lets_us_in:
            return Check("SSH", "ok", f"The firewall rule {name} lets it in from {source}.")
    if tunnels:
        detail = f"{network} lets SSH in only through IAP, which a login to an external IP does not use."
        fix = "set gce.external_ip = false, or allow tcp:22 from your address."
        return Check("SSH", "warning", detail, fix)
    origin = "your address" if gce.external_ip else f"{_IAP} (IAP)"
    detail = f"No rule of {network} lets SSH in, though a firewall policy might."
    return Check("SSH", "warning", detail, f"allow tcp:22 from {origin}, or add that rule's tag to gce.tags.")


def joins_nodes(rules: Sequence[Json], gce: GceConfig) -> bool:
    """Whether machines may reach each other on any port, as NCCL and gloo choose theirs at random."""
    return any(source.is_private or not source.prefixlen for _, source in _admitted(rules, gce, _ANY_PORT))


def _admitted(rules: Sequence[Json], gce: GceConfig, ports: range) -> Iterator[tuple[str, IPv4Network]]:
    rules = [rule for rule in rules if _applies(rule, gce)]
    denied = [
        (rule.get("priority", _PRIORITY), each)
        for rule in rules
        for each in _sources(rule, "denied", gce, ports)
    ]
    for rule in rules:
        own = rule.get("priority", _PRIORITY)
        for source in _sources(rule, "allowed", gce, ports):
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


def _sources(rule: Json, verdict: str, gce: GceConfig, ports: range) -> list[IPv4Network]:
    if not any(_covers(traffic, ports) for traffic in rule.get(verdict, ())):
        return []
    ranges = [IPv4Network(text, strict=False) for text in rule.get("sourceRanges", ()) if ":" not in text]
    named = {*rule.get("sourceTags", ()), *rule.get("sourceServiceAccounts", ())}
    return ranges if named.isdisjoint([*gce.tags, gce.service_account]) else [*ranges, _OUR_MACHINES]


def _covers(traffic: Json, ports: range) -> bool:
    ranges = [text.split("-") for text in traffic.get("ports", ["0-65535"])]
    is_tcp = traffic.get("IPProtocol") in ("tcp", "6", "all")
    return is_tcp and any(int(each[0]) <= ports[0] and ports[-1] <= int(each[-1]) for each in ranges)
