"""Registering SSH keys with an instance, as Vast.ai drops those that `onstart` adds after some hours."""

from collections.abc import Sequence

import structlog

from hunter.clouds.transport import Call
from hunter.clouds.vast.api import Api
from hunter.errors import CloudError

log = structlog.get_logger()

_TRIES = 5  # once it runs, and so bills


class Keys:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._due: dict[str, tuple[list[str], int]] = {}  # by instance ID, with the tries that are left

    def add(self, instance_id: str, keys: Sequence[str]) -> None:
        self._due[instance_id] = list(keys), _TRIES

    async def register(self, instance_id: str, *, is_running: bool) -> bool:
        """False while it is worth trying again. No machine is given up for this: its keys work now."""
        keys, tries = self._due.pop(instance_id, ([], 0))
        try:
            while keys:
                call = Call("POST", f"/api/v0/instances/{instance_id}/ssh/", body={"ssh_key": keys[-1]})
                await self._api.call("key", call)
                keys.pop()
        except CloudError as error:
            if is_running:
                tries -= 1
            if tries:
                self._due[instance_id] = keys, tries
                return False
            log.warning("vast.key_not_registered", instance=instance_id, error=str(error))
        return True
