"""Machines after the win: how they are used, what their owners should be told, and what they cost.

Front ends take the types from here and the calls from the service. Every text is plain, and may hold a
cloud's words or a user's. `owner=None` means everyone. Reading is open to all; who may see strays is the
front end's to decide.

service.idle
    await review(owner=None, unmanaged=False)   a `Review`: an `Assessment` of each running machine, and
                                                `Findings` by owner; with `unmanaged`, `others` too
    await readiness(machines)                   {name: `Readiness`}, for those with a reporter; takes 3 s
                                                at most, and no cloud call for one lately seen ready
    await preview(owner=None)                   a `Preview`: idle machines not under `keep`, and the saving
    await delete(machine_ids, actor)            judges those again and begins to delete the ones still idle;
                                                pass `Cleaned.doomed` to `service.deleting.confirm`
service.notices
    await issue(post, reachable)                call at start-up and then every 30 s or so. Calls
                                                `post(tx, notice)` in the transaction that marks the notice
                                                as issued, and returns the notices. `reachable(owner)` says
                                                whether the front end can write to that owner.
    delivered(tx, key)                          call in a write once a notice has reached its reader;
                                                `idle.auto_stop` counts its grace period from then
    warning_stands(tx, key)                     false once a `StopWarning` should no longer be delivered

    Every `Notice` has a unique `key`, an `owner`, and `for_team`, which is set when it should go to
    `idle.channel` rather than to the owner. One notice covers all of an owner's machines.

    Reminder(findings)                          daily
    Digest(findings, reminded, others)          daily, for the team: every owner, unmanaged, strays
    Alert(assessments)                          idle spend has passed `idle.alert_usd`
    Expiring(machines, then)                    `--for` runs out at `expires_at`; `keep` cannot extend it
    Preempted(machines)                         one with `gone_at` was deleted by its cloud too
    StopWarning(assessments, grace_s)           `idle.auto_stop` will stop these unless used or kept
    Stopped(machines)                           it has
service.reports
    await cost(period_s, owner=None)            a `Cost`: `rows`, `by_owner`, `by_gpu` and `total`
    await quota(accelerator=None)               `Quotas`: a `Headroom` for each limit above zero
    await stats(period_s, accelerator=None)     `Stats`: `Odds` by GPU, by zone and by hour of day

`hunter.machines.wording` has the sentences that front ends share. In the demo,
`await Hunter.plant_idle_machine(owner)` gives someone a machine that has been idle for a day.
"""

from hunter.machines.cost import Cost, Spend
from hunter.machines.findings import Assessment, Cleaned, Findings, Others, Preview, Review
from hunter.machines.judge import Use, Verdict
from hunter.machines.notices import (
    Alert,
    Digest,
    Expiring,
    Notice,
    Preempted,
    Reminder,
    Stopped,
    StopWarning,
)
from hunter.machines.quota import Headroom, Quotas
from hunter.machines.readiness import Readiness
from hunter.machines.stats import Odds, Stats

__all__ = [
    "Alert",
    "Assessment",
    "Cleaned",
    "Cost",
    "Digest",
    "Expiring",
    "Findings",
    "Headroom",
    "Notice",
    "Odds",
    "Others",
    "Preempted",
    "Preview",
    "Quotas",
    "Readiness",
    "Reminder",
    "Review",
    "Spend",
    "Stats",
    "StopWarning",
    "Stopped",
    "Use",
    "Verdict",
]
