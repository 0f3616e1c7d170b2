"""The one task in a process that launches creates, for all its hunts."""

import math
import re
from dataclasses import replace

import structlog

from hunter.clouds.provider import Copies
from hunter.engine.context import Context
from hunter.engine.fairness import Scheduler
from hunter.engine.hunt import ActiveHunt
from hunter.engine.lifecycle.resource_tasks import ResourceTasks
from hunter.engine.scheduling.availability import Availability
from hunter.model import Offering, Resource, ResourceState, Source, labels_for
from hunter.support.tasks import wait_for

log = structlog.get_logger()

_RECONSIDER_S = 1.0  # the odds of attempts in flight change with their age


class Dispatcher:
    def __init__(
        self,
        context: Context,
        availability: Availability,
        tasks: ResourceTasks,
        hunts: dict[int, ActiveHunt],
    ) -> None:
        self._context = context
        self._availability = availability
        self._tasks = tasks
        self._hunts = hunts

    async def run(self) -> None:
        changed = self._availability.changed
        while True:
            changed.clear()
            try:
                again_in_s = self._dispatch()
            except Exception as error:  # or every hunt would sit idle, looking healthy, until its deadline
                log.exception("dispatcher.crashed")
                for hunt in self._hunts.values():
                    hunt.fail(error)
                again_in_s = _RECONSIDER_S
            await wait_for(changed, again_in_s if self._hunts else None)

    def resume(self, hunt: ActiveHunt, resource: Resource) -> None:
        """Put a dead process's attempt back in the race: it may be the only GPU that the hunt gets."""
        in_flight = resource.state is ResourceState.PENDING and not resource.create_over
        may_win = hunt.size == 1 and hunt.needed and resource.source_id is None  # a copy may be out of date
        if (in_flight or resource.state is ResourceState.HELD) and may_win:
            age_s = max(0, self._context.clock.now() - resource.created_at)
            self._tasks.race(resource, hunt.launch("", resource.offering, age_s))
        else:
            self._tasks.ensure_deleted(resource)

    def _dispatch(self) -> float:
        """Choose winners, launch all that may go now, and say when time alone could change either."""
        context, now = self._context, self._context.clock.monotonic()
        waits = (hunt.choose_winners(now) for hunt in self._hunts.values() if hunt.launches)
        wait_ends_in_s = min(waits, default=math.inf) - now
        scheduler = Scheduler(context, self._availability, self._hunts.values())
        if context.journal_error is None:
            # No await here: each launch reserves its slots, quota and rate before the next is chosen.
            for hunt, offering in scheduler.launches():
                launch = hunt.launch(context.token(12), offering)
                for nth in range(hunt.size):
                    resource = self._new_resource(hunt, offering)
                    if hunt.sources:
                        resource = self._as_copy(resource, hunt.sources[nth])
                    self._tasks.race(resource, launch)
        reconsider_s = _RECONSIDER_S if self._availability.in_flight else 60
        return max(0.001, min(scheduler.again_in_s, wait_ends_in_s, reconsider_s))

    def _as_copy(self, resource: Resource, source: Source) -> Resource:
        provider = self._context.provider_of(resource)
        assert isinstance(provider, Copies)
        offering = provider.booting_from(resource.offering, source)
        return replace(resource, offering=offering, source_id=source.image.id)

    def _new_resource(self, hunt: ActiveHunt, offering: Offering) -> Resource:
        context, row = self._context, hunt.row
        words = re.findall("[a-z0-9]+", offering.accelerator.lower())
        prefix = row.request.name or "-".join(words if words and words[0][0].isalpha() else ["gpu"])[:24]
        return Resource(
            name=f"{prefix.rstrip('-')}-{row.id}-{context.token(6)}",
            project=context.providers[offering.provider].project,
            offering=offering.limited(hunt.order_now().request, row.idle_stop_s),
            request_id=context.request_id(),
            labels=labels_for(context.journal.uuid, row.owner, row.id) | dict(row.labels),
            hunt_id=row.id,
            owner=row.owner,
        )
