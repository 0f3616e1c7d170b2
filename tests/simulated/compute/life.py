"""What else happens to machines: stock and its queues, preemption, maintenance and failures."""

from hunter import catalog
from hunter.demo.compute import guest, life
from hunter.demo.compute.life import PREEMPTION, SPOT_LIFE, STOCKOUT, SUCCESS
from tests.simulated.compute import wire
from tests.simulated.truth import Created

_MAINTENANCE = "compute.instances.terminateOnHostMaintenance"


class Life(life.Life):
    def set_stock(self, zone, machines):
        self.state.stock[zone] = machines
        queue = self.state.queues.get(zone)
        while queue and self.state.stock[zone] > 0:
            machine = self.state.machines[queue.pop(0)]
            self._take_stock(machine)
            self._enter(machine, "STAGING", "run", self.state.settings.success.at(machine.draws[SUCCESS]))

    def insert(self, machine, operation):
        image = self.state.booted_by(machine.body)
        original = image.source.partition("/")[2] if image else None
        self.state.history[machine.id] = Created(machine.name, machine.zone, self.now, copy_of=original)
        super().insert(machine, operation)
        if machine.key not in self.state.machines:
            self._record_gone(machine)

    def make_image(self, image, operation):
        state = self.state
        lately = [at for at in state.imaged_at.get(image.source, []) if at > self.now - 3600]
        if len(lately) >= wire.MOST_AN_HOUR:
            self.finish_soon(operation, wire.TOO_OFTEN)
            return
        state.imaged_at[image.source] = [*lately, self.now]
        super().make_image(image, operation)

    def run(self, machine):
        insert = machine.operation if self._inserting(machine) else None
        super().run(machine)
        if (record := self.state.history.get(machine.id)) and record.up_at is None:
            record.up_at = self.now
        if machine.model == "SPOT" and (spot_life := self.state.settings.spot_life):
            self.schedule(
                self.now + spot_life.at(machine.draws[SPOT_LIFE]), "preempt", machine.key, machine.turn
            )
        if insert and self._breaks("insert"):
            self.state.operations[insert].error = wire.INTERNAL

    def watch(self, machine):
        if self.state.settings.guest_script:
            super().watch(machine)
        machine.claimed |= bool(guest.fields(machine, "hunter-mark"))

    def preempt(self, machine):
        if machine.doomed or machine.status == "TERMINATED":
            return
        self._finish(self.begin("compute.instances.preempted", machine, machine.project or "").name)
        self.state.stocked.discard(machine.id)  # it went to someone else
        self._end_boot(machine, wire.PREEMPTED)
        self.terminate(machine)

    def maintain(self, machine, for_s):
        self._finish(self.begin(_MAINTENANCE, machine, machine.project or "").name)
        self.halt(machine)
        if machine.scheduling.get("automaticRestart"):
            self.schedule(self.now + for_s, "come_back", machine.key, machine.turn)

    def come_back(self, machine):
        self.boot(machine, self.begin("compute.instances.automaticRestart", machine, machine.project or ""))

    def delete(self, machine, operation):
        if (record := self.state.history.get(machine.id)) and record.delete_asked_at is None:
            record.delete_asked_at = self.now
        if self._breaks("delete"):
            self.finish_soon(operation, wire.INTERNAL)
            return
        super().delete(machine, operation)

    def stop(self, machine, operation):
        if self._breaks("stop"):
            self.finish_soon(operation, wire.INTERNAL)
            return
        super().stop(machine, operation)

    def vanish(self, machine):
        super().vanish(machine)
        self._record_gone(machine)

    def _happen(self, what, key, number):
        if what == "stock":
            self.set_stock(key, number)
        else:
            super()._happen(what, key, number)

    def _settle_image(self, image):
        if self._breaks("image"):
            image.status, self.state.operations[image.operation].error = "FAILED", wire.INTERNAL
            self._finish(image.operation)
        else:
            super()._settle_image(image)

    def _capacity(self, machine):
        state = self.state
        if not machine.gpu_count or machine.zone not in state.stock:
            return super()._capacity(machine)
        if state.stock[machine.zone] <= 0:
            return False, state.settings.stockout.at(machine.draws[STOCKOUT])
        self._take_stock(machine)
        return True, state.settings.success.at(machine.draws[SUCCESS])

    def _take_stock(self, machine):
        self.state.stock[machine.zone] -= 1
        self.state.stocked.add(machine.id)

    def _stockout(self, machine):
        zones = catalog.regions()[catalog.region_of(machine.zone)].zones
        near = [zone for zone in zones if self.state.stock.get(zone, 0) > 0]
        failure = super()._stockout(machine)
        return wire.with_hints(failure, machine.zone, near) if self.state.settings.hints else failure

    def _enter(self, machine, status, then=None, after_s=0):
        if machine.status == "PENDING" and machine.key in (queue := self.state.queues[machine.zone]):
            queue.remove(machine.key)
        if status == "PENDING":
            self.state.queues.setdefault(machine.zone, []).append(machine.key)
        if status == "STAGING":
            if record := self.state.history.get(machine.id):
                record.got_capacity = True
            if (
                machine.model == "SPOT"
                and machine.draws[PREEMPTION] < self.state.settings.preempt_during_create
            ):
                then = "preempt"
        super()._enter(machine, status, then, after_s)

    def _release(self, machine):
        super()._release(machine)
        if machine.id in self.state.stocked:
            self.state.stocked.remove(machine.id)
            self.set_stock(machine.zone, self.state.stock[machine.zone] + 1)

    def _breaks(self, kind):
        left = self.state.settings.internal_errors
        if broken := left.get(kind, 0) > 0:
            left[kind] -= 1
        return broken

    def _record_gone(self, machine):
        if not self.state.settings.keep_history:
            self.state.history.pop(machine.id, None)
        elif record := self.state.history.get(machine.id):
            record.gone_at = self.now
