"""Expected failures, named for the caller's next move. Each message says the cause and the fix."""

from enum import IntEnum, StrEnum


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    NO_CAPACITY = 3
    NO_QUOTA = 4
    UNSETTLED = 5
    NOT_RUN = 125  # stands for all of the above beside a job's command, whose own codes they could be
    CANCELLED = 130


class HunterError(Exception):
    """Something a person can act on. Front ends show its text and never a traceback."""

    exit_code = ExitCode.FAILED


class UsageError(HunterError):
    """A bad request, config or command. Nothing was created."""

    exit_code = ExitCode.USAGE

    def __init__(self, message: str, *, field: str | None = None, typed: str | None = None) -> None:
        super().__init__(message)
        self.field = field  # of `Request`, if changing that one would help; a form shows the error there
        self.typed = typed  # the word that is unknown, and that any guess in the message would replace


class NotAllowedError(UsageError):
    """The person who asked may not do this, or it would pass one of their caps."""


class RepeatedRequestError(UsageError):
    """The same person is already hunting for the same thing."""

    def __init__(self, hunt_id: int) -> None:
        super().__init__(f"Hunt {hunt_id} is already looking for that.")
        self.hunt_id = hunt_id


class JournalError(HunterError):
    """The journal cannot be opened, read or written."""


class UnsettledError(HunterError):
    """Something that should be gone is not confirmed gone."""

    exit_code = ExitCode.UNSETTLED


class Kind(StrEnum):
    """What a cloud's refusal means. Only UNKNOWN and EXISTS leave open whether the call took effect."""

    STOCKOUT = "stockout"  # no capacity now: cool the scope and come back
    QUOTA = "quota"  # quota is in use: wait for headroom
    QUOTA_LIMIT = "quota_limit"  # the limit is below one such machine: waiting cannot help
    THROTTLED = "throttled"  # slow down
    REJECTED = "rejected"  # will be refused every time within the scope
    FAILED = "failed"  # an error we do not know: lasting if it keeps coming
    PASSING = "passing"  # went wrong this time, in a way that is known to pass
    BUSY = "busy"  # not taken: the resource is not ready, or the service is out of reach
    EXISTS = "exists"  # the name is taken, perhaps by our own earlier send
    NOT_FOUND = "not_found"  # the resource or operation addressed is not there
    PROTECTED = "protected"  # somebody has protected the machine against deletion
    UNKNOWN = "unknown"  # a timeout, a reset or a 5xx


class Scope(StrEnum):
    """How far a refusal reaches."""

    OFFERING = "offering"
    ZONE = "zone"
    REGION = "region"
    PROVIDER = "provider"
    REQUEST = "request"


class CloudError(HunterError):
    """A cloud's answer other than yes, classified by its provider. `message` is in the cloud's own words."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        scope: Scope = Scope.OFFERING,
        fix: str = "",
        retry_after_s: float | None = None,
        zones_available: tuple[str, ...] = (),
    ) -> None:
        super().__init__(f"{message} Fix: {fix}" if fix else message)
        self.kind = kind
        self.message = message
        self.scope = scope
        self.fix = fix
        self.retry_after_s = retry_after_s
        self.zones_available = zones_available
