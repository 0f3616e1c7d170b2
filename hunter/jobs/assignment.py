"""What all of a job's workers share."""

from collections.abc import Callable
from dataclasses import dataclass

from hunter.engine import Context, Engine
from hunter.jobs.link import Link
from hunter.jobs.watcher import Watcher
from hunter.model import Job, Resource


@dataclass(frozen=True, slots=True)
class Assignment:
    context: Context
    engine: Engine
    job: Job
    watcher: Watcher
    connect: Callable[[Job, Resource], Link]
    began_at: float = 0  # when this process took the job up
    timeout_s: float = 0  # for a machine to be had, while none is at work
    detach: bool = False
    repeats: bool = False  # under its key, which reruns what had failed
