"""What one hunt's creates were told, and where that leaves it nothing to try. Times are monotonic."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from hunter.engine.scheduling.quota import reaches
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering

_MOST_FAILURES = 5  # of an unknown error: rounds in a row in one zone, or zones that stand for all the rest
_SCOPES = tuple(Scope)
# Zones, names and IDs hold a digit. So do some metrics, which are in capitals and are kept.
_PARTICULARS = re.compile(r"(?<![-\w])(?![A-Z]*[G-Z_])[-\w]*\d[-\w]*")


def gist(message: str) -> str:
    """The same for one error, whichever zone and machine it names."""
    return _PARTICULARS.sub("", message)


@dataclass(frozen=True, slots=True)
class Refusal:
    origin: Offering
    error: CloudError
    scope: Scope
    at: float

    def covers(self, offering: Offering) -> bool:
        about_shape = self.error.kind in (Kind.QUOTA, Kind.QUOTA_LIMIT, Kind.FAILED)
        if about_shape and not _same_kind(self.origin, offering):
            return False
        return reaches(self.origin, self.scope, offering)


class Refusals:
    def __init__(self) -> None:
        self.lasting: list[Refusal] = []  # which the hunt would only meet again
        self.latest: dict[str, Refusal] = {}  # by offering
        self._came_up: dict[str, Offering] = {}  # the offerings whose latest create succeeded
        self._failures: dict[str, list[float]] = {}  # when, by offering

    def ruling_out(self, offering: Offering) -> Refusal | None:
        """The widest lasting refusal that covers the offering."""
        covering = (refusal for refusal in self.lasting if refusal.covers(offering))
        return max(covering, key=lambda refusal: _SCOPES.index(refusal.scope), default=None)

    def came_up(self, offering: Offering) -> None:
        self._failures.pop(offering.key, None)
        self.latest.pop(offering.key, None)
        if offering.listed:  # one host's success clears the refusals of the hosts before it
            self.latest = {key: each for key, each in self.latest.items() if not each.origin.listed}
        else:
            self._came_up[offering.key] = offering

    def refused(self, offering: Offering, error: CloudError, sent_at: float, now: float) -> None:
        key = offering.key
        if error.kind is Kind.STOCKOUT:
            self._failures.pop(key, None)
            if offering.listed:
                return
        self._came_up.pop(key, None)
        refusal = self.latest[key] = Refusal(offering, error, error.scope, now)
        if error.kind in (Kind.REJECTED, Kind.QUOTA_LIMIT):
            self.lasting.append(refusal)
        elif error.kind is Kind.FAILED:
            failures = self._failures.setdefault(key, [])
            if not failures or sent_at >= failures[-1]:  # one for each round
                failures.append(now)
            self._judge_unknown(offering, error, len(failures), now)

    def out_of_quota(self, refusal: Refusal, offerings: Iterable[Offering]) -> None:
        for offering in filter(refusal.covers, offerings):
            self.latest[offering.key] = Refusal(offering, refusal.error, refusal.scope, refusal.at)

    def forget_before(self, oldest: float) -> bool:
        """True if that opens an offering again."""
        before = len(self.lasting)
        self.lasting = [refusal for refusal in self.lasting if refusal.at >= oldest]
        for key in [key for key, refusal in self.latest.items() if refusal.at < oldest]:
            del self.latest[key]
            self._failures.pop(key, None)
        return len(self.lasting) < before

    def _judge_unknown(self, offering: Offering, error: CloudError, rounds: int, now: float) -> None:
        """An unknown error lasts if one zone repeats it, or several give it and no zone got further."""
        peers = [each for each in self.latest.values() if _same_kind(each.origin, offering)]
        words = gist(error.message)
        alike = [each for each in peers if gist(each.error.message) == words]
        zones = len({each.origin.zone for each in alike})
        got_further = any(each.error.kind is Kind.STOCKOUT for each in peers) or any(
            _same_kind(other, offering) for other in self._came_up.values()
        )
        if zones >= _MOST_FAILURES and not got_further:
            self.lasting.append(Refusal(offering, error, Scope.PROVIDER, now))
        elif zones > 1 and not got_further:
            still_open = [each for each in alike if not self.ruling_out(each.origin)]
            self.lasting += [Refusal(each.origin, each.error, Scope.OFFERING, now) for each in still_open]
        elif rounds >= _MOST_FAILURES:
            self.lasting.append(Refusal(offering, error, Scope.OFFERING, now))


def _same_kind(one: Offering, other: Offering) -> bool:
    """On a marketplace nearly every machine has a shape of its own."""
    return one.shape == other.shape or (one.listed and one.provider == other.provider)
