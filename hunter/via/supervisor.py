"""The supervisor: a small machine with no GPU that is made, or started, to be the host named `cloud`."""

import asyncio
from collections.abc import Callable, Sequence

from hunter import clouds, guest
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.provider import Check
from hunter.config import Config
from hunter.engine import Context
from hunter.errors import HunterError, UsageError
from hunter.jobs import login
from hunter.jobs.shell import REMOTE
from hunter.journal import duties
from hunter.journal.locks import holding
from hunter.model import NO_GPU, SUPERVISOR_NAME, Hunt, Request, Resource, Status
from hunter.service import Service
from hunter.support.units import format_price

CLOUD = "cloud"
_COMES_S = 600  # to be made or started, and then again to let us in
_DEFAULT_ACCOUNT = "-compute@developer.gserviceaccount.com"  # which a TPU gets unless another is named
_ROLES = ("compute.instanceAdmin.v1", "compute.osAdminLogin", "iap.tunnelResourceAccessor", "tpu.admin")


def check(config: Config, request: Request | None = None) -> Check:
    """Whether its service account is as it must be."""
    name, gce, account = "supervisor", GceConfig.of(config), config.supervisor.service_account
    workers = (request.service_account if request else None) or gce.service_account
    if account is None:
        return Check(name, "failed", "--via cloud needs supervisor.service_account.", _how_to_make(gce))
    if account == workers or account.endswith(_DEFAULT_ACCOUNT):
        detail = f"Workers would get {account}, with which they could rent and delete machines."
        return Check(name, "failed", detail, "give the supervisor an account of its own.")
    if not gce.reporter:
        return Check(name, "failed", "It could not switch itself off.", "set gce.reporter = true.")
    if not any(scope.endswith("/cloud-platform") for scope in gce.scopes):
        return Check(name, "failed", "It could not use its account.", "add cloud-platform to gce.scopes.")
    detail = f"It runs as {account}; only a run can show that you may act as that, and that it has its roles."
    return Check(
        name, "unknown", detail, f"hold roles/iam.serviceAccountUser on it, and give it {_ROLES[0]}."
    )


def _how_to_make(gce: GceConfig) -> str:
    project = gce.project or "PROJECT"
    account = f"hunter-supervisor@{project}.iam.gserviceaccount.com"
    member, act_as = f"--member serviceAccount:{account}", "--role roles/iam.serviceAccountUser"
    steps = [f"gcloud iam service-accounts create hunter-supervisor --project {project}"]
    steps += [
        f"gcloud projects add-iam-policy-binding {project} {member} --role roles/{role}" for role in _ROLES
    ]
    grant = "gcloud iam service-accounts add-iam-policy-binding"
    steps.append(f'{grant} {account} --member "user:$(gcloud config get account)" {act_as}')
    if "@" in (gce.service_account or ""):
        steps.append(f"{grant} {gce.service_account} {member} {act_as}")
    return f'put service_account = "{account}" under [supervisor], and make it: {" && ".join(steps)}'


class Supervisors:
    def __init__(self, service: Service, context: Context) -> None:
        self._service, self._locks = service, context.locks
        self._has_been_up = False

    def checks(self) -> list[Check]:
        """For `doctor`, if the config speaks of a supervisor."""
        config = self._service.config
        is_wanted = "supervisor" in config.model_fields_set or config.defaults.via == CLOUD
        return [check(config)] if is_wanted else []

    async def find(self, *, look: bool = True) -> Resource | None:
        """The owner's. With `look`, it is checked against the cloud, and may be another journal's."""
        machines, me = self._service.machines, self._service.me
        found = await machines.list(me.name, check=False, team=True)
        if look and not any(each.is_supervisor for each in found.machines):
            found = await machines.list(me.name, team=True)
        supervisor = next((each for each in found.machines if each.is_supervisor), None)
        if supervisor and look:
            try:
                return await machines.get(supervisor.name, check=True)
            except UsageError:  # it has been deleted
                return await self.find()
        return supervisor

    async def provide(self, request: Request, say: Callable[[str], None]) -> None:
        """Make it, unless there is one. It goes where the request's machines may, to be near them."""
        service, config = self._service, self._service.config
        async with holding(self._locks, "supervisor"):
            if await self.find():
                return
            say("Making a supervisor. It switches itself off when it has nothing to do.")
            await service.upkeep.recover()
            [hunt] = await service.hunts.begin([_request(config, request.places)], service.me)
            machine = await self._won(hunt, "made")
            price = format_price(machine.offering.usd_per_hour)
            say(f"{machine.name} is up in {machine.offering.zone}, at {price}.")

    async def running(self, say: Callable[[str], None]) -> Resource:
        """Started if need be, unless somebody has stopped it since this process last found it up."""
        service = self._service
        async with holding(self._locks, "supervisor"):
            while (machine := await self.find()) and machine.status is Status.STOPPING:
                await asyncio.sleep(2)
            if machine is None:
                raise HunterError("You have no supervisor. `hunter run --via cloud` makes one.")
            if machine.status.down:
                if self._has_been_up and not machine.why_off:
                    raise HunterError(
                        f"Somebody has stopped {machine.name}. `hunter attach` starts it again."
                    )
                say(f"Starting {machine.name}.")
                hunt = await service.machines.start(machine.name, service.me, timeout_s=_COMES_S)
                machine = await self._won(hunt, "started")
            elif await service.journal.read(duties.get, machine.id, "mark"):
                # A login would claim it, and with no mark it would then never switch itself off.
                await service.upkeep.recover()
                await service.upkeep.settle()
        self._has_been_up = True
        return machine

    async def command_line(self, say: Callable[[str], None]) -> list[str]:
        service, machine = self._service, await self.running(say)
        name, left_s = machine.name, (machine.started_at or 0) + _COMES_S - service.clock.now()
        if left_s > 0 or not machine.ssh:
            machine = await login.wait_until_open(
                lambda: service.machines.get(name, check=True),
                service.clock,
                max(left_s, 120),
                lambda why: say(f"Waiting for {name}. {why}"),
                prompts=False,
            )
        return await login.for_pipe(machine, REMOTE)

    async def _won(self, hunt: Hunt, how: str) -> Resource:
        [snapshot] = [each async for each in self._service.hunts.follow([hunt.id])][-1]
        await self._service.upkeep.settle([hunt.id])  # its mark tells it when to switch off
        if not snapshot.machines:
            raise HunterError(f"The supervisor could not be {how}. {snapshot.hunt.error or ''}".strip())
        return snapshot.machines[0]


def _request(config: Config, places: Sequence[str]) -> Request:
    return Request(
        (NO_GPU,),
        tuple(place for place in places if place not in clouds.places()),
        machine_type=config.supervisor.machine_type,
        idle_stop_s=config.supervisor.idle_stop,
        timeout_s=_COMES_S,
        parallel=1,
        name=SUPERVISOR_NAME,
        disk_gb=config.supervisor.disk_gb,
        disk_type="pd-standard",
        service_account=config.supervisor.service_account,
        script_text=guest.script("supervisor"),
    )
