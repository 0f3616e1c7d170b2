"""Short names for machines: the `--name` or the `--key` that one was asked for with."""

from collections.abc import Sequence

from hunter.errors import UsageError
from hunter.journal import Tx, copies, hunts, keys, machines, resources
from hunter.model import HUNT_LABEL, Resource, names_and_zones


def full_name(tx: Tx, name: str, owners: Sequence[str]) -> str:
    """`owners` are one person's names. A name that is nobody's short one comes back as it is."""
    if is_known(tx, name):
        return name
    fits = [
        machine
        for machine in machines.kept(tx)
        if machine.owner in owners
        and (
            name.lower() in map(str.lower, short_names(tx, machine))
            or keys.made_with(machine.labels, owners, name)
        )
    ]
    fits = [machine for machine in fits if copies.copy_of(tx, machine) not in fits]  # a copy stands for it
    if len(fits) > 1:
        raise UsageError(f"{name!r} fits several of your machines: {names_and_zones(fits)}. Give one's name.")
    return fits[0].name if fits else name


def is_known(tx: Tx, name: str) -> bool:
    return any(each.gone_at is None for each in resources.named(tx, name))


def short_names(tx: Tx, machine: Resource) -> list[str]:
    """A key from another journal is not among them, as a label has only its hash."""
    if machine.hunt_id:
        hunt = hunts.get(tx, machine.hunt_id)
        return [name for name in (hunt.request.name, hunt.key) if name]
    prefix, found, _ = machine.name.rpartition(f"-{machine.labels.get(HUNT_LABEL)}-")
    return [prefix] if found else []


def to_complete(tx: Tx, owners: Sequence[str]) -> list[str]:
    """The short names that fit just one of a person's machines."""
    own = [machine for machine in machines.kept(tx) if machine.owner in owners]
    found = [name for machine in own for name in set(short_names(tx, machine))]
    return [name for name in found if found.count(name) == 1]
