"""The API as strict and as awkward as Google's: permissions, rate limits, pages and zones that are down."""

import uuid

from hunter.demo.compute import api, guest, wire
from hunter.demo.compute.wire import Refused
from tests.simulated.compute import routes, validate
from tests.simulated.compute.wire import page, price


class Api(api.Api):
    def answer(self, asked):
        try:
            self._admit(asked)
        except Refused as refused:
            return refused.reply
        return super().answer(asked)

    def _admit(self, asked):
        settings, permission = self._state.settings, routes.permission(asked)
        if not settings.api_enabled:
            message = (
                f"Compute Engine API has not been used in project {asked.project} before or it is disabled."
            )
            raise Refused(403, "accessNotConfigured", message)
        if permission in settings.denied:
            raise Refused(403, "forbidden", f"Required '{permission}' permission for '{asked.path}'")
        if asked.zone and asked.zone not in self._world.zones:
            raise wire.invalid("zone", asked.zone, "Unknown zone.")
        if asked.zone in settings.unreachable:
            raise Refused(503, "backendError", f"The zone {asked.zone} is unavailable.")

    def _write(self, asked, kind, target, act):
        def signed(machine, operation):
            operation.user = self._state.settings.account
            act(machine, operation)

        self._count_write(asked.zone)
        if (request_id := asked.call.query.get("requestId")) and not _is_uuid(request_id):
            raise wire.invalid("requestId", request_id, "Must be a UUID other than zero.")
        return super()._write(asked, kind, target, signed)

    def _count_write(self, zone):
        if (limit := self._state.settings.writes_per_minute) is None:
            return
        region, minute = self._world.zones.get(zone, "global"), int(self._life.now // 60)
        then, count = self._state.writes.get(region, (minute, 0))
        count = count + 1 if then == minute else 1
        self._state.writes[region] = (minute, count)
        if count > limit:
            message = "Quota exceeded for quota metric 'Writes' and limit 'Writes per minute per region'."
            raise Refused(403, "rateLimitExceeded", message)

    def _new_machine(self, asked):
        body, state, project = dict(asked.call.body or {}), self._state, asked.project
        validate.check_insert(self._world, state.settings, project, asked.zone, body)
        if state.booted_by(body):
            path = body["disks"][0]["initializeParams"]["sourceImage"]
            if "compute.images.useReadOnly" in state.settings.denied:
                raise Refused(
                    403, "forbidden", f"Required 'compute.images.useReadOnly' permission for '{path}'"
                )
            if state.settings.distrusts_own_images:
                message = (
                    f"Constraint constraints/compute.trustedImageProjects violated for project {project}."
                )
                raise Refused(412, "conditionNotMet", message)
        return super()._new_machine(asked)

    def _deletable(self, asked):
        machine = self._machine(asked)
        if machine.protected:
            message = (
                "Invalid resource usage: 'Resource cannot be deleted if it's protected against deletion.'."
            )
            raise Refused(400, "invalidResourceUsage", message)
        if not self._state.settings.delete_while_creating:
            return super()._deletable(asked)
        self._check_not_held(machine)
        return machine

    def _stoppable(self, asked):
        machine = super()._stoppable(asked)
        if machine.local_ssd and "discardLocalSsd" not in asked.call.query:
            message = "VM has a Local SSD attached but no value for `discard-local-ssd`."
            raise Refused(400, "badRequest", message)
        return machine

    def _set_labels(self, asked):
        self._machine(asked)
        validate.check_labels((asked.call.body or {}).get("labels", {}))
        return super()._set_labels(asked)

    def _test_permissions(self, asked):
        wanted = (asked.call.body or {}).get("permissions", ())
        return {"permissions": [name for name in wanted if name not in self._state.settings.denied]}

    def _instances(self, asked):
        listed_by = self._life.now - self._state.settings.list_delay_s
        rows = [
            (f"zones/{machine.zone}", wire.instance(machine, asked.project))
            for machine in self._state.machines.values()
            if machine.created_at <= listed_by and machine.project in (None, asked.project)
        ]
        return self._aggregate(asked, rows)

    def _nothing(self, asked):
        """The lists that are empty in the demo."""
        lists = {
            "capacityHistory": self._price_history,
            "reservations": self._reservations,
            "routers": self._routers,
        }
        return lists[asked.path.rpartition("/")[2]](asked)

    def _price_history(self, asked):
        if (usd := self._state.settings.spot_prices.get(asked.name)) is None:
            return {}
        now = self._life.now
        return {"priceHistory": [price(2 * usd, now, 60, 9), price(usd, now, 9, 0)]}

    def _reservations(self, asked):
        settings = self._state.settings
        rows = [
            (f"zones/{zone}", {"name": name} | settings.reserved.get(name, {}))
            for name, zone in settings.reservations.items()
        ]
        return self._aggregate(asked, rows)

    def _routers(self, asked):
        return self._aggregate(asked, self._world.router_rows(asked.project))

    def _time_series(self, asked):
        settings, query = self._state.settings, asked.call.query
        unseen = "agent.googleapis.com" in query["filter"] and not settings.ops_agent
        rows = [] if unseen else guest.time_series(self._state, query)
        rows, more = page(rows, query, settings.page_size, lambda row: f"{row['resource']}{row['metric']}")
        return ({"timeSeries": rows} if rows else {}) | more

    def _list(self, asked, rows):
        rows, size = super()._list(asked, rows)["items"], self._state.settings.page_size
        rows, more = page(rows, asked.call.query, size, lambda row: row.get("subnetwork") or row["name"])
        return ({"items": rows} if rows else {}) | more

    def _aggregate(self, asked, rows):
        settings, wanted = self._state.settings, wire.terms(asked.call.query)
        down = [f"zones/{zone}" for zone in settings.unreachable]
        rows = [(scope, row) for scope, row in rows if scope not in down and wire.matches(row, wanted)]
        rows, more = page(
            rows, asked.call.query, settings.page_size, lambda pair: f"{pair[0]}/{pair[1]['name']}"
        )
        items = {scope: {"warning": {"code": "UNREACHABLE"}} for scope in down}
        for scope, row in rows:
            items.setdefault(scope, {}).setdefault(asked.path.rpartition("/")[2], []).append(row)
        return {"items": items} | more | ({"unreachables": down} if down else {})


def _is_uuid(text):
    try:
        return uuid.UUID(text).int != 0
    except ValueError:
        return False
