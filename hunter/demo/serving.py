"""The clouds behind `--demo`, served on loopback to the real providers."""

import fcntl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from hunter.clouds import Credentials
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.tpu.settings import TpuConfig
from hunter.clouds.transport import Call, Reply
from hunter.clouds.vast.settings import VastConfig
from hunter.config import Config
from hunter.config.loading import state_folder
from hunter.demo.compute import ComputeCloud
from hunter.demo.compute.state import Settings, State
from hunter.demo.network import TOKEN, Network, NotYet, serve
from hunter.demo.tpu import TpuCloud
from hunter.demo.vast import VastCloud
from hunter.errors import HunterError
from hunter.support.clock import Clock

C = TypeVar("C", bound=ComputeCloud | TpuCloud | VastCloud)
CLOUDS = ("gce", "tpu", "vast")  # those that are simulated; the demo connects to no other
CREDENTIALS = Credentials(demo_token=TOKEN)
_PROJECT = "simulated-project"
_RETRY_AFTER_S = 3.0  # the demo's clouds are about ten times quicker than real ones
_SEED = 1


class Saved(Generic[C]):
    def __init__(self, path: Path, load: Callable[[str], C], make: Callable[[], C]) -> None:
        self._path = path
        self._load = load
        self._make = make
        self._cloud: C | None = None
        self._text = ""

    def handle(self, call: Call, now: float) -> Reply | NotYet:
        with self.open() as cloud:
            return cloud.handle(call, now)

    @contextmanager
    def open(self) -> Iterator[C]:
        """The cloud, to this process alone until the block ends. Do not await inside it."""
        with self._path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            text = self._path.read_text() if self._path.exists() else ""
            if self._cloud is None or text != self._text:
                try:
                    self._cloud = self._load(text)
                except ValueError:  # new, or from a version that kept other things: only a demo is lost
                    self._cloud = self._make()
            yield self._cloud
            self._text = self._cloud.dump()
            if self._text != text:
                fresh = self._path.with_suffix(".new")
                fresh.write_text(self._text)
                fresh.replace(self._path)


@dataclass(frozen=True, slots=True)
class Demo:
    config: Config
    compute: Saved[ComputeCloud]

    def plant_idle(self, name: str, labels: Mapping[str, str], now: float) -> None:
        with self.compute.open() as cloud:
            cloud.plant_idle(name, labels, now)


@dataclass(frozen=True, slots=True)
class _Clouds:
    """One endpoint serves them all, as their paths differ."""

    compute: Saved[ComputeCloud]
    tpu: Saved[TpuCloud]
    vast: Saved[VastCloud]

    def handle(self, call: Call, now: float) -> Reply | NotYet:
        if call.path.startswith("/api/"):
            return self.vast.handle(call, now)
        asks_for_tpu_metrics = "tpu.googleapis.com" in call.query.get("filter", "")
        if call.path.startswith("/v2/") or asks_for_tpu_metrics:
            return self.tpu.handle(call, now)
        return self.compute.handle(call, now)


@asynccontextmanager
async def demo(config: Config, clock: Clock) -> AsyncIterator[Demo]:
    """Yields `config` with every endpoint, the project and the journal replaced by simulated ones."""
    folder = _folder()
    compute = Saved(
        folder / "compute.json", ComputeCloud.load, lambda: ComputeCloud(State(_SEED, Settings()))
    )
    tpu = Saved(folder / "tpu.json", TpuCloud.load, lambda: TpuCloud.demo(_SEED))
    vast = Saved(folder / "vast.json", VastCloud.load, lambda: VastCloud.demo(_SEED))
    async with serve(Network(_Clouds(compute, tpu, vast), clock)) as url:
        quick = {} if "retry_after" in config.limits.model_fields_set else {"retry_after": _RETRY_AFTER_S}
        # A real project's network, image and reservation do not exist here.
        kept = GceConfig.of(config).model_dump(
            include={"places", "external_ip", "labels", "service_account", "reporter"}
        )
        update = {
            "database": folder / "hunter.db",
            "gce": GceConfig(
                project=_PROJECT, endpoint=url, monitoring_endpoint=url, quotas_endpoint=url, **kept
            ),
            "tpu": TpuConfig.of(config).model_copy(update={"endpoint": url}),
            "vast": VastConfig.of(config).model_copy(update={"endpoint": url}),
            "limits": config.limits.model_copy(update=quick),
        }
        yield Demo(config.model_copy(update=update), compute)


def _folder() -> Path:
    folder = state_folder() / "demo"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        fix = "Set XDG_STATE_HOME to a folder that can be written."
        raise HunterError(f"Cannot keep the demo's state in {folder}: {error.strerror}. {fix}") from error
    return folder
