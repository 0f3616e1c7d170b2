"""What happens to machines and operations as time passes."""

import heapq
import math
import random

from hunter import catalog
from hunter.demo.compute import guest, images, quota, wire
from hunter.demo.compute.state import Image, Machine, Operation, State, Use
from hunter.demo.truth import Created

_FIRST_ID = 7_300_000_000_000_000_000
_MAINTENANCE = "compute.instances.terminateOnHostMaintenance"
_QUICK_S = 0.5
_SHORTEST_QUEUE_S = 90
_LUCKY_QUEUE = 3  # a queue that only luck governs lasts this many stockouts
# A machine's draws: four from the normal distribution, then two from the uniform one.
_STOCKOUT, _SUCCESS, _DELETE, _SPOT_LIFE, _LUCK, _PREEMPTION = range(6)


class Life:
    """Acts at the time of the latest `advance`."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.now = 0.0

    def advance(self, now: float) -> None:
        events = self.state.events
        while events and events[0][0] <= now:
            self.now, _, what, key, number = heapq.heappop(events)
            if what == "stock":
                self.set_stock(key, number)
            elif what == "forget":
                self._forget(key)
            elif what == "finish":
                self._finish(key)
            elif what == "image":
                self._settle_image(self.state.images[key])
            elif (machine := self.state.machines.get(key)) and machine.turn == number:
                getattr(self, what)(machine)
        self.now = now

    def new_id(self) -> str:
        return str(_FIRST_ID + self._count())

    def schedule(self, at: float, what: str, key: str, number: int = 0) -> None:
        heapq.heappush(self.state.events, (at, self._count(), what, key, number))

    def set_stock(self, zone: str, machines: int) -> None:
        self.state.stock[zone] = machines
        queue = self.state.queues.get(zone)
        while queue and self.state.stock[zone] > 0:
            machine = self.state.machines[queue.pop(0)]
            self._take_stock(machine)
            self._stage(machine, self.state.settings.success.at(machine.draws[_SUCCESS]))

    def begin(
        self, kind: str, machine: Machine | Image, project: str, request_id: str | None = None
    ) -> Operation:
        name = f"operation-{self._count()}"
        operation = Operation(
            name, kind, project, machine.zone, machine.name, machine.id, self.now, request_id
        )
        self.state.operations[name] = operation
        for key in filter(None, (request_id, machine.id)):
            self.state.operations_of.setdefault(key, []).append(name)
        return operation

    def finish_soon(self, operation: Operation, error: wire.Failure | None = None) -> None:
        operation.due, operation.error = self.now + _QUICK_S, error
        self.schedule(operation.due, "finish", operation.name)

    def insert(self, machine: Machine, operation: Operation) -> None:
        image = images.booted_by(self.state, machine.body)
        original = image.source.partition("/")[2] if image else None
        self.state.history[machine.id] = Created(machine.name, machine.zone, self.now, copy_of=original)
        if self.boot(machine, operation):
            self.state.machines[machine.key] = machine
        else:
            self._record_gone(machine)

    def make_image(self, image: Image, operation: Operation) -> None:
        state = self.state
        lately = [at for at in state.imaged_at.get(image.source, []) if at > self.now - 3600]
        if len(lately) >= images.MOST_AN_HOUR:
            self.finish_soon(operation, images.TOO_OFTEN)
            return
        state.imaged_at[image.source] = [*lately, self.now]
        state.images[image.name] = image
        luck = random.Random(f"{state.seed}/{image.id}").gauss()
        self._change_image(image, operation, "PENDING", state.settings.image.at(luck))

    def delete_image(self, image: Image, operation: Operation) -> None:
        self._change_image(image, operation, "DELETING", self.state.settings.delete.median_s)

    def _change_image(self, image: Image, operation: Operation, status: str, after_s: float) -> None:
        image.status, image.operation, operation.due = status, operation.name, self.now + after_s
        self.schedule(operation.due, "image", image.name)

    def _settle_image(self, image: Image) -> None:
        if self._breaks("image"):
            image.status, self.state.operations[image.operation].error = "FAILED", wire.INTERNAL
        elif image.status == "PENDING":
            image.status = "READY"
        else:
            del self.state.images[image.name]
        self._finish(image.operation)

    def boot(self, machine: Machine, operation: Operation) -> bool:
        """Try for capacity; False if quota forbids it."""
        if failure := quota.refusal(self.state, machine):
            self.finish_soon(operation, failure)
            return False
        quota.hold(self.state, machine)
        machine.operation, machine.draws = operation.name, self._draw(machine.zone)
        found, after_s = self._capacity(machine)
        if found:
            self._stage(machine, after_s)
        elif machine.model == "FLEX_START":
            valid = machine.body.get("params", {}).get("requestValidForDuration", {})
            self._enter(machine, "PENDING", "miss", int(valid.get("seconds", _SHORTEST_QUEUE_S)))
            self.state.queues.setdefault(machine.zone, []).append(machine.key)
        else:
            self._enter(machine, "PROVISIONING", "miss", after_s)
        return True

    def run(self, machine: Machine) -> None:
        self._enter(machine, "RUNNING")
        machine.started_at, machine.off_record = self.now, None
        machine.uses = machine.uses or [Use(self.now, [92.0], 35.0)]
        if (record := self.state.history.get(machine.id)) and record.up_at is None:
            record.up_at = self.now
        self.watch(machine)
        if machine.run_for_s:
            self.schedule(self.now + machine.run_for_s, "terminate", machine.key, machine.turn)
        if machine.model == "SPOT" and (life := self.state.settings.spot_life):
            self.schedule(self.now + life.at(machine.draws[_SPOT_LIFE]), "preempt", machine.key, machine.turn)
        breaks = self._inserting(machine) and self._breaks("insert")
        self._end_boot(machine, wire.INTERNAL if breaks else None)

    def watch(self, machine: Machine) -> None:
        """Have a machine switch itself off if that is due, or else look again when it will be."""
        at, why = guest.switch_off(machine) if self.state.settings.guest_script else (math.inf, "")
        machine.claimed |= bool(guest.fields(machine, "hunter-mark"))
        if machine.status != "RUNNING" or at == math.inf:
            return
        if at > self.now:
            self.schedule(at, "watch", machine.key, machine.turn)
            return
        machine.off_record = f"id={machine.id} why={why} at={math.ceil(self.now)}"
        self._enter(machine, "STOPPING", "halt", self.state.settings.delete.at(machine.draws[_DELETE]))

    def miss(self, machine: Machine) -> None:
        state, region = self.state, catalog.region_of(machine.zone)
        near = [zone for zone in catalog.regions()[region].zones if state.stock.get(zone, 0) > 0]
        failure = wire.stockout(machine.project or "", machine.zone, near if state.settings.hints else None)
        inserting = self._inserting(machine)
        self._end_boot(machine, failure)
        if inserting:
            self.vanish(machine)
        else:
            self.halt(machine)

    def preempt(self, machine: Machine) -> None:
        if machine.doomed or machine.status == "TERMINATED":
            return
        self._finish(self.begin("compute.instances.preempted", machine, machine.project or "").name)
        machine.has_stock = False  # it went to someone else
        self._end_boot(machine, wire.PREEMPTED)
        self.terminate(machine)

    def maintain(self, machine: Machine, for_s: float) -> None:
        self._finish(self.begin(_MAINTENANCE, machine, machine.project or "").name)
        self.halt(machine)
        if machine.scheduling.get("automaticRestart"):
            self.schedule(self.now + for_s, "come_back", machine.key, machine.turn)

    def come_back(self, machine: Machine) -> None:
        self.boot(machine, self.begin("compute.instances.automaticRestart", machine, machine.project or ""))

    def terminate(self, machine: Machine) -> None:
        if machine.scheduling.get("instanceTerminationAction") == "DELETE":
            self.vanish(machine)
        else:
            self.halt(machine)

    def delete(self, machine: Machine, operation: Operation) -> None:
        if (record := self.state.history.get(machine.id)) and record.delete_asked_at is None:
            record.delete_asked_at = self.now
        if self._breaks("delete"):
            self.finish_soon(operation, wire.INTERNAL)
            return
        machine.waiting.append(operation.name)
        if not machine.doomed:
            machine.doomed = True
            self._enter(machine, "STOPPING", "vanish", self.state.settings.delete.at(machine.draws[_DELETE]))

    def stop(self, machine: Machine, operation: Operation) -> None:
        if (breaks := self._breaks("stop")) or machine.status == "TERMINATED":
            self.finish_soon(operation, wire.INTERNAL if breaks else None)
            return
        machine.waiting.append(operation.name)
        if machine.status != "STOPPING":
            self._enter(machine, "STOPPING", "halt", self.state.settings.delete.at(machine.draws[_DELETE]))

    def halt(self, machine: Machine) -> None:
        self._enter(machine, "TERMINATED")
        machine.stopped_at = self.now
        self._release(machine)

    def vanish(self, machine: Machine) -> None:
        self._enter(machine, "TERMINATED")
        del self.state.machines[machine.key]
        self._end_boot(machine, wire.DELETED)
        self._release(machine)
        self._record_gone(machine)

    def _count(self) -> int:
        self.state.counter += 1
        return self.state.counter

    def _draw(self, zone: str) -> list[float]:
        """By the nth try in the zone, so that all strategies meet the same luck, whatever their order."""
        nth = self.state.tries[zone] = self.state.tries.get(zone, 0) + 1
        source = random.Random(f"{self.state.seed}/{zone}/{nth}")
        return [*(source.gauss() for _ in range(4)), source.random(), source.random()]

    def _capacity(self, machine: Machine) -> tuple[bool, float]:
        """Whether it gets capacity, and how long until it runs or is refused."""
        state, settings, key = self.state, self.state.settings, f"{machine.zone}/{machine.gpu}"
        hit_s = settings.success.at(machine.draws[_SUCCESS])
        miss_s = settings.stockout.at(machine.draws[_STOCKOUT])
        found = False
        if not machine.gpu_count:
            found = True
        elif machine.zone in state.stock:
            if found := state.stock[machine.zone] > 0:
                self._take_stock(machine)
        elif key in settings.scripted:
            return settings.scripted[key]
        elif luck := settings.luck.get(machine.gpu):
            if machine.model == "FLEX_START":
                return True, hit_s + _LUCKY_QUEUE * miss_s
            found = state.misses.get(key, 0) >= luck.misses and machine.draws[_LUCK] < luck.odds
            state.misses[key] = 0 if found else state.misses.get(key, 0) + 1
        return found, hit_s if found else miss_s

    def _take_stock(self, machine: Machine) -> None:
        self.state.stock[machine.zone] -= 1
        machine.has_stock = True

    def _stage(self, machine: Machine, after_s: float) -> None:
        if record := self.state.history.get(machine.id):
            record.got_capacity = True
        odds = self.state.settings.preempt_during_create
        lost = machine.model == "SPOT" and machine.draws[_PREEMPTION] < odds
        self._enter(machine, "STAGING", "preempt" if lost else "run", after_s)

    def _enter(self, machine: Machine, status: str, then: str | None = None, after_s: float = 0) -> None:
        """Change its status, call off what was due, and name the method that comes next."""
        if machine.status == "PENDING" and machine.key in (queue := self.state.queues[machine.zone]):
            queue.remove(machine.key)
        machine.status, machine.turn = status, self._count()
        if then:
            self.schedule(self.now + after_s, then, machine.key, machine.turn)
            for name in filter(None, (machine.operation, *machine.waiting)):
                self.state.operations[name].due = self.now + after_s

    def _inserting(self, machine: Machine) -> bool:
        return machine.operation is not None and self.state.operations[machine.operation].type == "insert"

    def _breaks(self, kind: str) -> bool:
        left = self.state.settings.internal_errors
        if broken := left.get(kind, 0) > 0:
            left[kind] -= 1
        return broken

    def _end_boot(self, machine: Machine, error: wire.Failure | None) -> None:
        if machine.operation:
            self.state.operations[machine.operation].error = error
            self._finish(machine.operation)
            machine.operation = None

    def _release(self, machine: Machine) -> None:
        quota.release(self.state, machine)
        for name in machine.waiting:
            self._finish(name)
        machine.waiting = []
        if machine.has_stock:
            machine.has_stock = False
            self.set_stock(machine.zone, self.state.stock[machine.zone] + 1)

    def _record_gone(self, machine: Machine) -> None:
        if not self.state.settings.keep_history:
            self.state.history.pop(machine.id, None)
        elif record := self.state.history.get(machine.id):
            record.gone_at = self.now

    def _finish(self, name: str) -> None:
        self.state.operations[name].ended_at = self.now
        self.schedule(self.now + self.state.settings.operation_memory_s, "forget", name)

    def _forget(self, name: str) -> None:
        operation, index = self.state.operations.pop(name), self.state.operations_of
        for key in filter(None, (operation.request_id, operation.target_id)):
            index[key].remove(name)
            if not index[key]:
                del index[key]
