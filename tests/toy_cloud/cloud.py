from hunter.clouds import Cloud
from hunter.clouds.provider import Listing, Provider, Traits
from hunter.config.base import Section
from hunter.errors import CloudError, Kind, UsageError
from hunter.model import Offering, Quota, Sighting, Status, Survey, Tier
from hunter.support.clock import Bucket

MACHINES = {}  # the cloud's own state, by name


class ToyConfig(Section):
    racks: tuple[str, ...] = ("empty", "full")
    quota: int = 9


class ToyProvider(Provider):
    name, project = "toy", "attic"
    traits = Traits(resend_s=0, late_s=1, boot_s=1, restarts_preempted=False)

    def __init__(self, config):
        self.creates = self.deletes = self.changes = Bucket(100)
        self._settings = ToyConfig.of(config)

    async def survey(self, request):
        offerings = tuple(
            Offering("toy", rack, "home", "shoebox", "l4", 1, usd_per_hour=0.1, needs=(("toy", 1),))
            for rack in self._settings.racks
        )
        quota = Quota("toy", "SHOEBOXES", "home", self._settings.quota, len(MACHINES), 0)
        return Survey(offerings, quotas=(quota,), quota_fix="Buy more shoes.")

    async def create(self, resource, order):
        if resource.offering.zone == "empty":
            raise CloudError(Kind.STOCKOUT, "That rack is empty.")
        name, labels = resource.name, resource.labels
        MACHINES[name] = Sighting(
            name, "attic", resource.offering, Status.RUNNING, name, labels, ssh=("toysh",)
        )
        return "done"

    async def look(self, resource):
        return MACHINES.get(resource.name)

    async def delete(self, resource, request_id):
        del MACHINES[resource.name]

    async def listing(self, project, *, unmanaged=False):
        return Listing(tuple(MACHINES.values()))


class Toy(Cloud):
    name, title, settings, place = "toy", "Toy", ToyConfig, "toy"

    def has(self, choice):
        return choice.accelerator == "l4"

    def tiers(self, request, choice):
        return [Tier.ON_DEMAND]

    def connect(self, config, clock, credentials):
        return ToyProvider(config)

    def check_request(self, request):
        if request.disk_gb and self.serves(request):
            raise UsageError("Toys have no disks.")

    def login(self, machine, remote, *, prompts, options=()):
        return [*machine.ssh, machine.name, remote]


CLOUD = Toy()
