"""Refusing what no cloud could fill, without asking one."""

from hunter import catalog
from hunter.catalog.wording import either
from hunter.errors import UsageError
from hunter.model import Choice, Request, Tier
from hunter.request.limits import MAX_FLEX_RUN_S, MAX_METADATA_BYTES

_VAST_TIERS = (Tier.ON_DEMAND, Tier.SPOT)
_GCE, _TPU, _VAST = "Compute Engine", "Cloud TPU", "Vast.ai"


def check(request: Request) -> None:
    _check_options(request)
    for choice in request.choices:
        _check_choice(request, choice)
    _check_clouds(request)
    if Tier.FLEX in request.tiers and not 0 < (request.run_for_s or 0) <= MAX_FLEX_RUN_S:
        raise UsageError("Flex-start needs --for, of at most 7d, as in --flex --for 8h.")


def _check_options(request: Request) -> None:
    if request.keep_alive and request.once:
        raise UsageError("--keep-alive goes on hunting and --once does not. Drop one of them.")
    if request.keep_alive and request.same_zone:
        raise UsageError("--keep-alive replaces machines singly, so it cannot keep to --same-zone. Drop one.")
    if (request.query or request.order) and catalog.VAST not in request.places:
        raise UsageError("--query and --order choose Vast.ai offers. Add the place vast.")
    if request.reservation and Tier.ON_DEMAND not in request.tiers:
        raise UsageError("Only on-demand machines can use a reservation. Drop --reservation or the tier.")
    if sum(len(f"{key}{value}".encode()) for key, value in request.metadata) > MAX_METADATA_BYTES:
        raise UsageError(f"The metadata is over the limit of {MAX_METADATA_BYTES // 1024} KiB in all.")


def _clouds(request: Request, choice: Choice) -> set[str]:
    """Those that the request names and that could have this accelerator."""
    google = request.places != (catalog.VAST,)
    if catalog.find_tpu(choice.accelerator):
        return {_TPU} if google else set()
    clouds = {_VAST} if catalog.VAST in request.places else set()
    return clouds | {_GCE} if google and choice.accelerator != catalog.ANY else clouds


def _check_choice(request: Request, choice: Choice) -> None:
    name, clouds = choice.accelerator, _clouds(request, choice)
    if name == catalog.ANY and not (clouds and request.query):
        raise UsageError(
            "The accelerator any is for Vast.ai, with a query: any vast --query 'gpu_ram >= 24'."
        )
    sold = list(_VAST_TIERS if _VAST in clouds else ())
    if tpu := catalog.find_tpu(name):
        if not clouds:
            raise UsageError(f"Vast.ai has no {name}. Name a Google place, or none.")
        if choice.count != 1:
            raise UsageError(f"A TPU's size is in its name. For several, use {name} --count {choice.count}.")
        sold += tpu.tiers
    if _GCE in clouds:
        shape = catalog.shape_for(choice, request.machine_type)
        sold += [*shape.tiers, Tier.ON_DEMAND] if request.reservation else shape.tiers
        if request.disk_type not in (None, *shape.disk_types):
            raise UsageError(
                f"{shape.machine_type} cannot boot from {request.disk_type}. "
                f"Use {either(shape.disk_types)}, or leave out --disk-type."
            )
    if not set(sold) & set(request.tiers):
        raise _not_sold(request, choice, sold)


def _not_sold(request: Request, choice: Choice, sold: list[Tier]) -> UsageError:
    ways = {Tier.ON_DEMAND: "on demand", Tier.SPOT: "as Spot", Tier.FLEX: "as Flex-start"}
    typed = {Tier.ON_DEMAND: "--tier on-demand", Tier.SPOT: "--spot", Tier.FLEX: "--flex --for 8h"}
    return UsageError(
        f"{choice.accelerator}:{choice.count} is not sold {either(ways[t] for t in request.tiers)} here. "
        f"Ask for it {either(f'{ways[t]} ({typed[t]})' for t in ways if t in sold)}."
    )


def _check_clouds(request: Request) -> None:
    clouds = {cloud for choice in request.choices for cloud in _clouds(request, choice)}
    if catalog.VAST in request.places and _VAST not in clouds:
        raise UsageError("Vast.ai has no TPUs. Drop the place vast.")
    if request.image and len(clouds) > 1:
        raise UsageError(
            f"One --image cannot suit {' and '.join(sorted(clouds))}. "
            "Leave it out, so that each cloud uses its default (gce.image, vast.image), or hunt on one cloud."
        )
    only_gce = {
        "--machine-type": request.machine_type,
        "--disk-type": request.disk_type,
        "--reservation": request.reservation,
    }
    for name, value in only_gce.items():
        if value and _GCE not in clouds:
            raise UsageError(
                f"{name} is for GPUs on Compute Engine, and this request has none. Leave it out."
            )
