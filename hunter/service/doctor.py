"""Whether this set-up would work. Creates nothing in any cloud."""

import asyncio
import os
import re
from pathlib import Path

import aiohttp

from hunter import clouds
from hunter.clouds.provider import Check
from hunter.clouds.reading import row_request
from hunter.errors import JournalError, UsageError
from hunter.journal import Tx, meta
from hunter.request import read_script
from hunter.service.rules import Part
from hunter.support.units import plural

_TIMEOUT_S = 10
_SLACK_TOKENS = (  # the variable, how its value starts, a harmless method that tests it, and where to get it
    ("SLACK_BOT_TOKEN", "xoxb-", "auth.test", "OAuth & Permissions"),
    ("SLACK_APP_TOKEN", "xapp-", "apps.connections.open", "Basic Information, with connections:write"),
)
_PASSING_ERRORS = ("ratelimited", "fatal_error", "internal_error", "service_unavailable", "request_timeout")


class Doctor(Part):
    async def check(self) -> list[Check]:
        groups = await asyncio.gather(
            self._check_journal(),
            asyncio.to_thread(self._rows),
            *(self._context.providers[name].check() for name in self._context.searched),
            *(self._slack(*token) for token in _SLACK_TOKENS),
        )
        return [check for group in groups for check in group] + self._not_in_use()

    async def _check_journal(self) -> list[Check]:
        journal = self._journal
        try:
            damage = await journal.read(lambda tx: tx.value("PRAGMA quick_check(1)"))
            await journal.write(_write_nothing)
        except JournalError as error:
            return [Check("journal", "failed", str(error))]
        if damage != "ok":
            fix = "move it aside. `hunter cleanup` then shows its machines as strays, for `adopt`."
            return [Check("journal", "failed", f"{journal.where} is damaged: {damage}", fix)]
        return [Check("journal", "ok", f"{journal.where} is sound, and can be written.")]

    def _rows(self) -> list[Check]:
        config = self._config
        failures = []
        for row in config.hunt:
            try:
                if script := row_request(config, row).startup_script:
                    read_script(Path(script).expanduser())
            except UsageError as error:
                failures.append(Check("[[hunt]] rows", "failed", str(error), "fix or remove that row."))
        if failures or not config.hunt:
            return failures
        rows = plural(len(config.hunt), "row")
        detail = f"{rows} read. `hunter run --dry-run` shows where each would look."
        return [Check("[[hunt]] rows", "ok", detail)]

    def _not_in_use(self) -> list[Check]:
        unused = (cloud for cloud in clouds.every() if cloud.name not in self._context.searched)
        return [check for cloud in unused if (check := cloud.why_not_checked(self._config))]

    async def _slack(self, variable: str, prefix: str, method: str, page: str) -> list[Check]:
        config, fix = self._config, f"copy it again from the Slack app's {page}."
        if not (token := os.environ.get(variable, "").strip()):
            return []
        if config.demo:
            return [Check(variable, "unknown", "The demo calls no real service.")]
        tested = [cloud.name for cloud in clouds.every() if cloud.is_stand_in(config)]
        if tested and "api_url" not in config.slack.model_fields_set:  # spare the real Slack as well
            return [Check(variable, "unknown", f"{tested[0]}.endpoint is set, and slack.api_url is not.")]
        if not re.fullmatch(rf"(xoxe\.)?{prefix}[!-~]+", token):
            return [Check(variable, "failed", f"It is not one word that starts with {prefix}.", fix)]
        match await _ask_slack(f"{config.slack.api_url.rstrip('/')}/{method}", token):
            case {"ok": True}:
                return [Check(variable, "ok", "Slack accepts it.")]
            case {"error": str(word)} if re.fullmatch("[a-z_]+", word) and word not in _PASSING_ERRORS:
                return [Check(variable, "failed", f"Slack refuses it: {word}.", fix)]
        return [Check(variable, "unknown", f"{config.slack.api_url} gave no answer.")]


def _write_nothing(tx: Tx) -> None:
    meta.put(tx, "uuid", meta.get(tx, "uuid") or "")


async def _ask_slack(url: str, token: str) -> object:
    """Its JSON, or None."""
    timeout, headers = aiohttp.ClientTimeout(_TIMEOUT_S), {"Authorization": f"Bearer {token}"}
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=url.startswith("https:")) as client,
            client.post(url, headers=headers, allow_redirects=False) as response,
        ):
            return await response.json()
    except (aiohttp.ClientError, OSError, ValueError):
        return None
