"""The project's words as types: request, offering, resource, attempt, hunt. Times are Unix seconds."""

from hunter.model.hunts import HUNTER, Action, Actor, Cause, Hunt, HuntState, Origin, Snapshot, ZoneState
from hunter.model.jobs import CommandRun, CommandState, Ending, Item, ItemState, Job, Line
from hunter.model.requests import (
    NO_GPU,
    NO_SERVICE_ACCOUNT,
    PRICE_MARGIN,
    Choice,
    Offer,
    Offering,
    Order,
    Quota,
    Request,
    Skipped,
    Survey,
    Tier,
)
from hunter.model.resources import (
    HUNT_LABEL,
    JOURNAL_LABEL,
    KEEP_LABEL,
    KEPT_TIMINGS,
    KEY_LABEL,
    MANAGED_BY,
    MARK_LABEL,
    OWNER_LABEL,
    SEEN_FIELDS,
    Attempt,
    CreateResult,
    Mark,
    Outcome,
    Resource,
    ResourceState,
    Series,
    Sighting,
    Status,
    WhyOff,
    ZoneRecord,
    label_value,
    labels_for,
    names_and_zones,
    problems_of,
)
