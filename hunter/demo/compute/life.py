"""What happens to machines and operations as time passes."""

import heapq
import math
import random

from hunter.demo.compute import guest, wire
from hunter.demo.compute.project import Quota
from hunter.demo.compute.state import Image, Machine, Operation, State, Use

_FIRST_ID = 7_300_000_000_000_000_000
_QUICK_S = 0.5
_SHORTEST_QUEUE_S = 90
_LUCKY_QUEUE = 3  # a queue that only luck governs lasts this many stockouts
# A machine's draws: four from the normal distribution, then two from the uniform one.
STOCKOUT, SUCCESS, DELETE, SPOT_LIFE, LUCK, PREEMPTION = range(6)


class Life:
    """Acts at the time of the latest `advance`."""

    def __init__(self, state: State, quota: Quota) -> None:
        self.state = state
        self.quota = quota
        self.now = 0.0

    def advance(self, now: float) -> None:
        events = self.state.events
        while events and events[0][0] <= now:
            self.now, _, what, key, number = heapq.heappop(events)
            self._happen(what, key, number)
        self.now = now

    def new_id(self) -> str:
        return str(_FIRST_ID + self._count())

    def schedule(self, at: float, what: str, key: str, number: int = 0) -> None:
        heapq.heappush(self.state.events, (at, self._count(), what, key, number))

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
        if self.boot(machine, operation):
            self.state.machines[machine.key] = machine

    def make_image(self, image: Image, operation: Operation) -> None:
        state = self.state
        state.images[image.name] = image
        luck = random.Random(f"{state.seed}/{image.id}").gauss()
        self._change_image(image, operation, "PENDING", state.settings.image.at(luck))

    def delete_image(self, image: Image, operation: Operation) -> None:
        self._change_image(image, operation, "DELETING", self.state.settings.delete.median_s)

    def _change_image(self, image: Image, operation: Operation, status: str, after_s: float) -> None:
        image.status, image.operation, operation.due = status, operation.name, self.now + after_s
        self.schedule(operation.due, "image", image.name)

    def _settle_image(self, image: Image) -> None:
        if image.status == "PENDING":
            image.status = "READY"
        else:
            del self.state.images[image.name]
        self._finish(image.operation)

    def boot(self, machine: Machine, operation: Operation) -> bool:
        """Try for capacity; False if quota forbids it."""
        if failure := self.quota.refusal(machine):
            self.finish_soon(operation, failure)
            return False
        self.quota.hold(machine)
        machine.operation, machine.draws = operation.name, self._draw(machine.zone)
        found, after_s = self._capacity(machine)
        if found:
            self._enter(machine, "STAGING", "run", after_s)
        elif machine.model == "FLEX_START":
            valid = machine.body.get("params", {}).get("requestValidForDuration", {})
            self._enter(machine, "PENDING", "miss", int(valid.get("seconds", _SHORTEST_QUEUE_S)))
        else:
            self._enter(machine, "PROVISIONING", "miss", after_s)
        return True

    def run(self, machine: Machine) -> None:
        self._enter(machine, "RUNNING")
        machine.started_at, machine.off_record = self.now, None
        machine.uses = machine.uses or [Use(self.now, [92.0], 35.0)]
        self.watch(machine)
        if machine.run_for_s:
            self.schedule(self.now + machine.run_for_s, "terminate", machine.key, machine.turn)
        self._end_boot(machine, None)

    def watch(self, machine: Machine) -> None:
        """Have a machine switch itself off if that is due, or else look again when it will be."""
        at, why = guest.switch_off(machine)
        machine.claimed |= bool(guest.fields(machine, "hunter-mark"))
        if machine.status != "RUNNING" or at == math.inf:
            return
        if at > self.now:
            self.schedule(at, "watch", machine.key, machine.turn)
            return
        machine.off_record = f"id={machine.id} why={why} at={math.ceil(self.now)}"
        self._enter(machine, "STOPPING", "halt", self.state.settings.delete.at(machine.draws[DELETE]))

    def miss(self, machine: Machine) -> None:
        inserting = self._inserting(machine)
        self._end_boot(machine, self._stockout(machine))
        if inserting:
            self.vanish(machine)
        else:
            self.halt(machine)

    def terminate(self, machine: Machine) -> None:
        if machine.scheduling.get("instanceTerminationAction") == "DELETE":
            self.vanish(machine)
        else:
            self.halt(machine)

    def delete(self, machine: Machine, operation: Operation) -> None:
        machine.waiting.append(operation.name)
        if not machine.doomed:
            machine.doomed = True
            self._enter(machine, "STOPPING", "vanish", self.state.settings.delete.at(machine.draws[DELETE]))

    def stop(self, machine: Machine, operation: Operation) -> None:
        if machine.status == "TERMINATED":
            self.finish_soon(operation)
            return
        machine.waiting.append(operation.name)
        if machine.status != "STOPPING":
            self._enter(machine, "STOPPING", "halt", self.state.settings.delete.at(machine.draws[DELETE]))

    def halt(self, machine: Machine) -> None:
        self._enter(machine, "TERMINATED")
        machine.stopped_at = self.now
        self._release(machine)

    def vanish(self, machine: Machine) -> None:
        self._enter(machine, "TERMINATED")
        del self.state.machines[machine.key]
        self._end_boot(machine, wire.DELETED)
        self._release(machine)

    def _happen(self, what: str, key: str, turn: int) -> None:
        if what == "forget":
            self._forget(key)
        elif what == "finish":
            self._finish(key)
        elif what == "image":
            self._settle_image(self.state.images[key])
        elif (machine := self.state.machines.get(key)) and machine.turn == turn:
            getattr(self, what)(machine)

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
        hit_s = settings.success.at(machine.draws[SUCCESS])
        miss_s = settings.stockout.at(machine.draws[STOCKOUT])
        if not machine.gpu_count:
            return True, hit_s
        if key in settings.scripted:
            return settings.scripted[key]
        if not (luck := settings.luck.get(machine.gpu)):
            return False, miss_s
        if machine.model == "FLEX_START":
            return True, hit_s + _LUCKY_QUEUE * miss_s
        found = state.misses.get(key, 0) >= luck.misses and machine.draws[LUCK] < luck.odds
        for other in state.machines.values():  # creates in flight share a fate, or no set would ever be whole
            if other is not machine and other.operation and f"{other.zone}/{other.gpu}" == key:
                found = other.status == "STAGING"
        state.misses[key] = 0 if found else state.misses.get(key, 0) + 1
        return found, hit_s if found else miss_s

    def _enter(self, machine: Machine, status: str, then: str | None = None, after_s: float = 0) -> None:
        """Change its status, call off what was due, and name the method that comes next."""
        machine.status, machine.turn = status, self._count()
        if then:
            self.schedule(self.now + after_s, then, machine.key, machine.turn)
            for name in filter(None, (machine.operation, *machine.waiting)):
                self.state.operations[name].due = self.now + after_s

    def _stockout(self, machine: Machine) -> wire.Failure:
        return wire.stockout(machine.project or "", machine.zone)

    def _inserting(self, machine: Machine) -> bool:
        return machine.operation is not None and self.state.operations[machine.operation].type == "insert"

    def _end_boot(self, machine: Machine, error: wire.Failure | None) -> None:
        if machine.operation:
            self.state.operations[machine.operation].error = error
            self._finish(machine.operation)
            machine.operation = None

    def _release(self, machine: Machine) -> None:
        self.quota.release(machine)
        for name in machine.waiting:
            self._finish(name)
        machine.waiting = []

    def _finish(self, name: str) -> None:
        self.state.operations[name].ended_at = self.now
        self.schedule(self.now + self.state.settings.operation_memory_s, "forget", name)

    def _forget(self, name: str) -> None:
        operation, index = self.state.operations.pop(name), self.state.operations_of
        for key in filter(None, (operation.request_id, operation.target_id)):
            index[key].remove(name)
            if not index[key]:
                del index[key]
