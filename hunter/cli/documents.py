"""The JSON forms of machines, hunts and plans. Scripts read these: add keys, and never change one."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING

from hunter.model import Attempt, CommandRun, CommandState, Item, Offering, Resource, Sighting, Snapshot
from hunter.request import describe

if TYPE_CHECKING:
    from hunter.service import Plan, Sweep
    from hunter.watch.idle.findings import Assessment

Document = dict[str, object]


def offering(offering: Offering) -> Document:
    names = ("provider", "zone", "machine_type", "accelerator", "accelerator_count", "tier", "usd_per_hour")
    return {name: getattr(offering, name) for name in names}


def machine(machine: Resource | Sighting) -> Document:
    return {
        "name": machine.name,
        **offering(machine.offering),
        "status": machine.status,
        "owner": machine.owner,
        "ssh": shlex.join(machine.ssh),
        "ip": machine.ip,
        "internal_ip": machine.hosts[0].internal_ip if machine.hosts else None,
        "project": machine.project,
        "started_at": machine.started_at,
        "expires_at": machine.expires_at,
        "managed": isinstance(machine, Resource) and not machine.team,
        "team": isinstance(machine, Resource) and machine.team,
        "hunt": machine.hunt_id if isinstance(machine, Resource) else None,
        "condition": machine.condition if isinstance(machine, Resource) else None,
        "problem": machine.problem if isinstance(machine, Resource) else None,
        "switched_off": (machine.why_off or None) if isinstance(machine, Resource) else None,
    }


def stray(sighting: Sighting, swept: "Sweep") -> Document:
    return machine(sighting) | {"team": sighting.cloud_id in swept.team}


def assessment(assessment: "Assessment") -> Document:
    idle_s = assessment.idle_s
    amounts = {
        "idle_hours": None if idle_s is None else idle_s / 3600,
        "idle_usd": assessment.idle_usd,
        "usd_per_day": assessment.usd_per_day,
    }
    return machine(assessment.machine) | {
        "managed": bool(assessment.machine.id),
        "use": assessment.use,
        "evidence": assessment.verdict.evidence,
        "idle_since": assessment.verdict.idle_since,
        **{name: None if amount is None else round(amount, 2) for name, amount in amounts.items()},
        "quiet_until": assessment.machine.quiet_until if assessment.kept else None,
    }


def hunt(snapshot: Snapshot) -> Document:
    hunt = snapshot.hunt
    items = [*map(item, snapshot.items), *map(_command_run, snapshot.commands)]
    return {
        "id": hunt.id,
        "request": hunt.text,
        "wanted": hunt.wanted,
        "state": hunt.state,
        "error": hunt.error,
        "machines": [machine(each) for each in snapshot.machines],
        "won": hunt.won,
        "cause": hunt.cause,
        "owner": hunt.owner,
        "key": hunt.key,
        "created_at": hunt.created_at,
        "deadline": hunt.deadline,
        "ended_at": hunt.ended_at,
        "waiting": hunt.waiting,
        "attempts": snapshot.tries,
        "duplicates": snapshot.duplicates,
        "duplicates_usd": round(snapshot.duplicates_usd, 4),
        "unsettled": [machine(each) for each in snapshot.unsettled],
        "problems": snapshot.problems,
        "orphaned": snapshot.orphaned,
        "background": hunt.background and snapshot.driven,
        "abandoned": snapshot.abandoned,
        "silent_s": snapshot.silent_s,
        "job": {"items": items} if items or hunt.request.command else None,
    }


def item(item: Item) -> Document:
    names = ("number", "state", "exit_code", "tries", "machine", "cause", "unfetched")
    return {name: getattr(item, name) for name in names}


def _command_run(run: CommandRun) -> Document:
    """A command sent from Slack, in the form of an item."""
    return {
        "number": run.number,
        "state": run.item_state,
        "exit_code": run.exit_code,
        "tries": 0 if run.state is CommandState.WAITING else 1,
        "machine": run.machine,
        "cause": run.cause,
        "unfetched": False,
    }


def attempt(attempt: Attempt) -> Document:
    return {
        "hunt": attempt.hunt_id,
        "zone": attempt.zone,
        "name": attempt.name,
        "started_at": attempt.started_at,
        "seconds": None if attempt.ended_at is None else round(attempt.ended_at - attempt.started_at, 3),
        "outcome": attempt.outcome,
        "detail": attempt.detail,
    }


def plan(plan: "Plan", worst_case_usd: float) -> Document:
    return {
        "request": describe(plan.request.public()),
        "offerings": [offering(each) | {"price_source": each.price_source} for each in plan.offerings],
        "skipped": [asdict(each) for each in plan.skipped],
        "notes": plan.notes,
        "worst_case_usd": round(worst_case_usd, 4),
        "error": plan.error,
    }
