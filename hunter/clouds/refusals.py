"""What the clouds' refusals mean, and how to mend them, as catalog/data/refusals.toml lists it."""

import re
from dataclasses import dataclass
from functools import cache

from hunter.catalog.accelerators import table
from hunter.errors import CloudError, Kind, Scope

_FILE = "refusals.toml"


@dataclass(frozen=True, slots=True)
class Rule:
    pattern: str
    kind: Kind
    scope: Scope = Scope.OFFERING
    fix: str = ""
    retry_after_s: float | None = None

    def error(self, message: str) -> CloudError:
        return CloudError(
            self.kind, message, scope=self.scope, fix=self.fix, retry_after_s=self.retry_after_s
        )


def fix(name: str) -> str:
    return _filled_in(table(_FILE)["fixes"][name])


def rule_for(service: str, text: str, flags: int = re.IGNORECASE) -> Rule | None:
    return next((rule for rule in _rules(service) if re.search(rule.pattern, text, flags)), None)


@cache
def _rules(service: str) -> list[Rule]:
    rules = []
    for row in table(_FILE)[service]:
        if "include" in row:
            rules += _rules(row["include"])
        else:
            kind, scope = Kind(row["kind"]), Scope(row.get("scope", "offering"))
            advice = _filled_in(row.get("fix", ""))
            rules.append(Rule(row["pattern"], kind, scope, advice, row.get("retry_after_s")))
    return rules


def _filled_in(text: str) -> str:
    return re.sub(r"{(\w+)}", lambda found: fix(found[1]), text)
