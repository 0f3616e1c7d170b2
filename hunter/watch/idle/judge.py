"""Whether a machine is in use. Any sign of work counts; idleness needs an unbroken record up to now."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

from hunter.clouds.provider import Report, Usage
from hunter.config.schema import IdleConfig
from hunter.model import Series
from hunter.support.units import format_duration, plural

SAMPLE_GAP_S = 35 * 60  # between momentary samples: a half-hourly cron job is often enough
_LEAST_SAMPLES = 4
_LATE_S = 300  # Cloud Monitoring runs up to four minutes behind, and the reporter publishes every minute
_JITTER_S = 90


class Use(StrEnum):
    BUSY = "busy"
    IDLE = "idle"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Verdict:
    use: Use
    evidence: str
    # It has shown no work from then until now. Set for any use, as that may be less than `idle.after`.
    idle_since: float | None = None
    at_least: bool = False  # the record begins at `idle_since`, so it may have been idle before
    measured: bool = True  # false if there were no figures at all
    unread: bool = False  # unknown because a read failed
    logged_in: bool = False


def judge(usage: Usage, gpus: int, started_at: float | None, now: float, config: IdleConfig) -> Verdict:
    """The use of a running machine with that many GPUs over the last `config.after`."""
    report = _fresh_report(usage, now)
    return replace(_judge(usage, gpus, started_at, now, config), logged_in=bool(report and report.logged_in))


def _judge(usage: Usage, gpus: int, started_at: float | None, now: float, config: IdleConfig) -> Verdict:
    worked_at, work = _latest_work(usage, config)
    gpus_since, cpu_since = _watched_since(usage, gpus, now)
    watched_since, began = max(gpus_since, cpu_since), max(worked_at, started_at or -math.inf)
    since = max(watched_since, began)
    # A series starts a little after its machine does, which leaves no earlier time to ask about.
    idle_since = since if since < now else None
    at_least = began + _LATE_S < since < now

    if worked_at > now - config.after:
        lately = now - worked_at <= usage.step_s + _LATE_S
        when = "just now" if lately else f"{format_duration(now - worked_at)} ago"
        return Verdict(Use.BUSY, f"{work} {when}.", idle_since, at_least)
    if watched_since == math.inf or usage.report_unread:
        measured = bool(usage.gpus or usage.cpu or usage.report)
        lack = _lack(usage, gpus, now, of_gpus=gpus_since == math.inf)
        return Verdict(Use.UNKNOWN, lack, measured=measured, unread=usage.failed)
    if doubt := _doubt(usage, since, at_least, now, config):
        return Verdict(Use.UNKNOWN, doubt, idle_since, at_least)
    return Verdict(Use.IDLE, _quiet(usage, gpus, now, config), idle_since, at_least)


def _latest_work(usage: Usage, config: IdleConfig) -> tuple[float, str]:
    """Even a stale or partial record proves work."""
    report, gpu_points = usage.report, [point for series in usage.gpus for point in series]
    signs: list[tuple[float, str]] = []  # the most telling first
    gpu_busy_at = report and report.gpu_busy_at
    cpu_points = list(usage.cpu)
    if report and report.knows_chores:  # the cloud's figure counts the image's own updates too
        cpu_points = [(at, percent) for at, percent in usage.cpu if not report.since < at <= report.at]
    if usage.all_or_nothing:
        gpu_points, gpu_busy_at = [], max((at for at, worked in gpu_points if worked), default=None)
    for part, points, threshold, reported_at in (
        ("A chip" if usage.all_or_nothing else "A GPU", gpu_points, config.gpu_percent, gpu_busy_at),
        ("The CPU", cpu_points, config.cpu_percent, report and report.cpu_busy_at),
    ):
        if busy := [point for point in points if point[1] >= threshold]:
            at, percent = max(busy)
            signs.append((at, f"{part} reached {percent:.0f}%"))
        if reported_at:
            signs.append((reported_at, f"{part} was working"))
    if report and report.io_busy_at:
        signs.append((report.io_busy_at, "The disk or the network was working"))
    latest = max((at for at, _ in signs), default=-math.inf)
    return latest, next((work for at, work in signs if at >= latest - usage.step_s), "")


def _watched_since(usage: Usage, gpus: int, now: float) -> tuple[float, float]:
    """From when on every GPU, and the CPU, has been watched by one source or the other; else infinity."""
    each = [_unbroken_since(series, usage, now) for series in usage.gpus]
    gpus_since = max(each) if len(each) >= max(gpus, 1) else math.inf
    cpu_since = _unbroken_since(usage.cpu, usage, now)
    if report := _fresh_report(usage, now):
        cpu_since = min(cpu_since, report.since)
        if report.driver == "ok":
            gpus_since = min(gpus_since, report.since)
    return gpus_since, cpu_since


def _unbroken_since(series: Series, usage: Usage, now: float) -> float:
    if not series or now - series[-1][0] > usage.step_s + _LATE_S:
        return math.inf
    longest_gap_s = SAMPLE_GAP_S if usage.momentary else usage.step_s + _JITTER_S
    since = series[-1][0]
    for at, _ in reversed(series):
        if since - at > longest_gap_s:
            break
        since = at
    return since if usage.momentary else since - usage.step_s


def _fresh_report(usage: Usage, now: float) -> Report | None:
    return usage.report if usage.report and now - usage.report.at <= _LATE_S else None


def _lack(usage: Usage, gpus: int, now: float, *, of_gpus: bool) -> str:
    if report := _fresh_report(usage, now):
        state = "has failed" if report.driver == "failed" else "is still loading"
        return f"Its GPU driver {state}, so its GPUs cannot be watched."
    if usage.problem:
        return usage.problem
    if of_gpus and 0 < len(usage.gpus) < gpus:
        return f"There are figures for only {len(usage.gpus)} of its {gpus} GPUs."
    if usage.report:
        return f"Its reporter has been silent for {format_duration(now - usage.report.at)}."
    return f"There are no recent figures for its {'GPUs' if of_gpus else 'CPU'}."


def _doubt(usage: Usage, since: float, at_least: bool, now: float, config: IdleConfig) -> str | None:
    """Why a machine that shows no work cannot be called idle."""
    after, quiet = format_duration(config.after), format_duration(now - since)
    if usage.momentary:
        samples = sum(at >= since for at, _ in usage.cpu)
        if since > now - config.after or samples < _LEAST_SAMPLES:
            return (
                f"No work in {plural(samples, 'sample')} over {quiet}. Its cloud keeps no history, so it "
                f"must be checked every half hour for {after}."
            )
    if since > now - config.after:
        span = f"the {quiet} that its figures cover" if at_least else f"the {quiet} since it started"
        return f"No work in {span}; it counts as idle after {after}."
    if (report := _fresh_report(usage, now)) and report.logged_in:
        return f"No work for over {after}, but someone is logged in."
    return None


def _quiet(usage: Usage, gpus: int, now: float, config: IdleConfig) -> str:
    if usage.all_or_nothing:
        return f"No chip worked, and the CPU stayed under {config.cpu_percent:g}%."
    subject = "The GPU" if gpus == 1 else "Every GPU"
    limits = f"{subject} stayed under {config.gpu_percent:g}% and the CPU under {config.cpu_percent:g}%"
    if usage.momentary:
        return f"{limits} in every sample."
    return f"{limits}, and nobody is logged in." if _fresh_report(usage, now) else f"{limits}."
