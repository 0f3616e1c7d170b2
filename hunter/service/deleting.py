"""Deleting what a person asks to have deleted, in two steps: select and show, then delete what was shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from hunter.engine import Sweep
from hunter.errors import HunterError, Kind, UnsettledError, UsageError
from hunter.journal import Tx, actions, asks, hunts, keys, machines, processes, resources
from hunter.model import KEY_LABEL, Actor, Hunt, HuntState, Resource, ResourceState, Sighting, names_and_zones
from hunter.service.machines import find
from hunter.service.rules import Part


@dataclass(frozen=True, slots=True)
class Selection:
    resources: tuple[Resource, ...] = ()  # machines, and doubtful resources
    strays: tuple[Sighting, ...] = ()
    hunts: tuple[Hunt, ...] = ()  # cancelled first, so that they do not replace what goes

    @classmethod
    def of_strays(cls, strays: Sequence[Sighting], swept: Sweep) -> Self:
        """Those that are team machines have a row already."""
        team = tuple(swept.team[stray.cloud_id] for stray in strays if stray.cloud_id in swept.team)
        return cls(team, tuple(stray for stray in strays if stray.cloud_id not in swept.team))

    def __bool__(self) -> bool:
        return bool(self.resources or self.strays or self.hunts)


class Deleting(Part):
    async def named(self, names: Sequence[str], actor: Actor) -> Selection:
        """Machines, the team's too, doubtful resources and strays. Never anything without our label."""
        known, strays = [], []
        swept = None
        for name in dict.fromkeys(names):
            try:
                known.append(await self._journal.read(find, name, True))
            except UsageError:
                swept = swept or await self._engine.sweep()
                stray = swept.named(name)
                if isinstance(stray, Sighting) and stray.cloud_id in swept.team:
                    known.append(swept.team[stray.cloud_id])
                elif isinstance(stray, Sighting) and self._rules.is_admin(actor):
                    strays.append(stray)
                else:
                    raise
        selection = Selection(tuple(known), tuple(strays))
        self._authorize(selection, actor)
        return selection

    async def of_hunt(self, hunt_id: int) -> Selection:
        def select(tx: Tx) -> Selection:
            hunt = hunts.get(tx, hunt_id)
            others = [r for r in processes.may_be_billing(tx, self._context.locks) if r.hunt_id == hunt_id]
            under_way = () if hunt.state.ended else (hunt,)
            found = [*machines.of_hunt(tx, hunt_id), *others]
            if supervisor := next((each for each in found if each.is_supervisor), None):
                raise UsageError(
                    f"That is a supervisor, which only `hunter delete {supervisor.name}` deletes."
                )
            return Selection(tuple(found), hunts=under_way)

        return await self._journal.read(select)

    async def with_prefix(self, prefix: str) -> Selection:
        """Goes by the journal: a machine that merely has such a name is not selected."""
        if not prefix.strip():
            raise UsageError("An empty prefix would select every machine. Give the start of their names.")

        def select(tx: Tx) -> Selection:
            billing = [*machines.kept(tx, team=False), *processes.may_be_billing(tx, self._context.locks)]
            found = tuple(m for m in billing if m.name.startswith(prefix) and not m.is_supervisor)
            theirs = {machine.hunt_id for machine in found}
            unended = hunts.unended(tx)
            under_way = [h for h in unended if h.id in theirs or (h.request.name or "").startswith(prefix)]
            return Selection(found, hunts=tuple(under_way))

        return await self._journal.read(select)

    async def with_key(self, key: str, owner: str) -> tuple[Selection, list[str]]:
        """All that an owner's hunts with this key made, in any journal, and what could not be checked."""
        if not key.strip():
            raise UsageError("The key is empty. Give the one that `run --key` was given.")
        names, swept = self._context.people.names(owner), await self._engine.sweep()
        found = Selection.of_strays([s for s in swept.strays if keys.made_with(s.labels, names, key)], swept)

        def select(tx: Tx) -> Selection:
            theirs = [hunt for hunt in hunts.all_by_key(tx, key) if hunt.owner in names]
            hunt_ids = {hunt.id for hunt in theirs}
            billing = [*machines.kept(tx, team=False), *processes.may_be_billing(tx, self._context.locks)]
            own = [r for r in billing if r.hunt_id in hunt_ids or keys.made_with(r.labels, names, key)]
            under_way = tuple(hunt for hunt in theirs if not hunt.state.ended)
            return Selection((*own, *found.resources), found.strays, under_way)

        return await self._journal.read(select), swept.problems

    async def delete(self, selection: Selection, actor: Actor, why: str = "") -> list[Resource]:
        """Commit to deleting exactly these, and return them for `confirm`. Safe to repeat."""
        await self._engine.register_process()
        process = self._context.process

        def mark_for_deletion(tx: Tx) -> tuple[list[Hunt], list[Resource]]:
            current = tuple(resources.get(tx, resource.id) for resource in selection.resources)
            self._authorize(Selection(current, selection.strays, selection.hunts), actor)
            for hunt in selection.hunts:
                actions.add(tx, actor, "cancel", f"hunt {hunt.id}", why)
            ended = [hunts.end(tx, hunt.id, HuntState.CANCELLED) for hunt in selection.hunts]
            # What was doubtful or a stray when it was shown, and has been given an owner since, is spared.
            pairs = zip(current, selection.resources, strict=True)
            shown = [now for now, then in pairs if now.kept_at == then.kept_at]
            for stray in selection.strays:
                if resources.seen_in(tx, stray) is None:
                    resource = replace(stray.as_resource(), labels=_key_label(stray))
                    shown.append(machines.take_in(tx, resource, stray))
            for resource in shown:
                asks.add(tx, resource, "delete")
                machines.take_delete_from_job(tx, resource.id)
            return ended, [machines.mark_for_deletion(tx, each.id, actor, process, why) for each in shown]

        async def run() -> list[Resource]:
            ended, to_delete = await self._journal.write(mark_for_deletion)
            for hunt in ended:
                self._engine.hunt_changed(hunt)
            for resource in to_delete:
                self._engine.ensure_deleted(resource)
            return to_delete

        return await self._context.tasks.finish("delete", run())

    async def confirm(self, doomed: Sequence[Resource]) -> None:
        """Wait until these are confirmed gone. Raises `UnsettledError` on a timeout or a refusal."""
        clock = self._context.clock
        give_up_at = clock.monotonic() + self._config.limits.settle_timeout
        while True:
            written = self._journal.next_write()
            current = await self._journal.read(lambda tx: [resources.get(tx, each.id) for each in doomed])
            left = [resource for resource in current if resource.state is not ResourceState.GONE]
            if not left:
                return
            if all(resource.state is ResourceState.KEPT for resource in left):
                raise HunterError(
                    "Not deleted, as somebody has protected it against deletion, or has asked for it since: "
                    f"{names_and_zones(left)}. `audit` says which. Lift any protection in the cloud's "
                    "console and ask again, or stop it instead."
                )
            left = [resource for resource in left if resource.state is not ResourceState.KEPT]
            problems = [self._engine.delete_problem(resource) for resource in left]
            if clock.monotonic() >= give_up_at or all(p and p.kind is Kind.REJECTED for p in problems):
                raise UnsettledError(self._engine.describe_unsettled(left))
            await self._context.until_changed(written)

    def _authorize(self, selection: Selection, actor: Actor) -> None:
        for resource in selection.resources:
            self._rules.require_owner(actor, resource.owner, f"delete {resource.name}")
        for hunt in selection.hunts:
            self._rules.require_owner(actor, hunt.owner, f"cancel hunt {hunt.id}")
        if selection.strays:
            self._rules.require_admin(actor, "delete a stray")


def _key_label(stray: Sighting) -> dict[str, str]:
    """A stray is known by its ID. It keeps this one label, for a second `delete --key` to find it by."""
    return {name: value for name, value in stray.labels.items() if name == KEY_LABEL}
