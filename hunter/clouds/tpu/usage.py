"""How busy nodes have been, from Cloud Monitoring."""

from collections.abc import Sequence

from hunter.clouds.google.monitoring import Monitoring, step_for
from hunter.clouds.provider import Series, Usage
from hunter.model import Resource

# Both sit on the resource `tpu_worker`, whose `node_id` names the node. `accelerator/duty_cycle` has no
# documented label that does, and `tpu/mxu/utilization` was the old TPU Nodes'.
_IDLE_FOR = "tpu.googleapis.com/tpu/tensorcore/idle_duration"  # for each chip, seconds since it last worked
_CPU = "tpu.googleapis.com/cpu/utilization"
_NO_DATA = "Cloud Monitoring has no figures for its chips."


async def read_usage(
    monitoring: Monitoring, resources: Sequence[Resource], since: float, until: float
) -> dict[str, Usage]:
    usage, step_s = {}, step_for(until - since)
    for project in sorted({resource.project for resource in resources}):
        names = [resource.name for resource in resources if resource.project == project]
        chips, cpus = [
            await monitoring.peaks(
                project, metric, label="node_id", values=names, since=since, until=until, lowest=lowest
            )
            for metric, lowest in ((_IDLE_FOR, True), (_CPU, False))
        ]
        for name in names:
            if problem := chips.problem or cpus.problem:
                usage[name] = Usage(step_s=step_s, problem=problem, failed=True)
                continue
            # There is a series for each worker and core: keep the busiest at each time.
            cpu = dict(sorted(point for series in cpus.series.get(name, ()) for point in series))
            worked = tuple(_worked(series, step_s) for series in chips.series.get(name, ()))
            problem = None if worked else _NO_DATA
            usage[name] = Usage(worked, tuple(cpu.items()), step_s, all_or_nothing=True, problem=problem)
    return usage


def _worked(idle_for: Series, step_s: float) -> Series:
    """100 for each step in which a chip's count began again, and 0 for the others."""
    before = (0.0, *(seconds for _, seconds in idle_for))
    return tuple(
        (at, 100.0 if seconds <= step_s or seconds < earlier else 0.0)
        for (at, seconds), earlier in zip(idle_for, before, strict=False)
    )
