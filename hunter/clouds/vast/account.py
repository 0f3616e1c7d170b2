"""The account's instances, read once for all who wait, and their SSH keys."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from hunter.clouds.cache import Cached, SharedRead
from hunter.clouds.transport import Call
from hunter.clouds.vast.api import Api
from hunter.clouds.vast.instance import Instance
from hunter.clouds.vast.offer import Row
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering, Resource
from hunter.support.clock import Clock

_ACCOUNT = "account"  # in an offering's details
_PAGE = {"limit": "25", "order_by": '[{"col":"id","dir":"asc"}]'}
_MAX_PAGES = 400
_KEY_TRIES = 5  # once an instance runs, and so bills
log = structlog.get_logger()


class Account:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._list = SharedRead(self._read, api.paces["list"])
        self._id = Cached(self._read_id, math.inf, clock)
        self.destroyed: deque[str] = deque(maxlen=1000)  # the latest IDs
        self._keys_due: dict[str, tuple[list[str], int]] = {}  # by instance ID, with the tries that are left

    async def user(self) -> Row:
        return await self._api.call("account", Call("GET", "/api/v0/users/current/"))

    async def signed(self, offerings: Sequence[Offering]) -> tuple[Offering, ...]:
        """With the account's ID, if the key may read it, so that the journal knows who rented each."""
        with suppress(CloudError):
            if account := await self._id.get():
                return tuple(replace(o, details=(*o.details, (_ACCOUNT, account))) for o in offerings)
        return tuple(offerings)

    async def instances(self) -> Sequence[Instance]:
        """Read after this call began."""
        return await self._list.get()

    async def named(self, resource: Resource, known_id: str | None = None) -> list[Instance]:
        """The resource's own instances, oldest first, or else its namesakes."""
        instances = await self.instances()
        if own := [one for one in instances if one.id == known_id or one.belongs_to(resource)]:
            return own
        await self._check_owner(resource)
        # The list can lag, so an instance whose ID we know is absent only if asking for it says so.
        known_id = known_id or resource.cloud_id or resource.operation or ""
        worth_asking = known_id.isdecimal() and known_id not in self.destroyed
        if worth_asking and (instance := await self._get(known_id)):
            return [instance]
        return [one for one in instances if one.name == resource.name]

    async def own(self, resource: Resource) -> list[Instance]:
        return [one for one in await self.named(resource) if one.belongs_to(resource)]

    async def destroy(self, instance: Instance) -> None:
        await self._api.call("destroy", Call("DELETE", f"/api/v0/instances/{instance.id}/"))
        self.destroyed.append(instance.id)

    def add_keys(self, instance_id: str, keys: Sequence[str]) -> None:
        """They are to be registered, as Vast.ai drops those that `onstart` adds after some hours."""
        self._keys_due[instance_id] = list(keys), _KEY_TRIES

    async def register_keys(self, instance_id: str, *, is_running: bool) -> bool:
        """False while it is worth trying again. No machine is given up for this: its keys work now."""
        keys, tries = self._keys_due.pop(instance_id, ([], 0))
        try:
            while keys:
                call = Call("POST", f"/api/v0/instances/{instance_id}/ssh/", body={"ssh_key": keys[-1]})
                await self._api.call("key", call)
                keys.pop()
        except CloudError as error:
            if is_running:
                tries -= 1
            if tries:
                self._keys_due[instance_id] = keys, tries
                return False
            log.warning("vast.key_not_registered", instance=instance_id, error=str(error))
        return True

    async def _check_owner(self, resource: Resource) -> None:
        """To another account's key, an instance looks just as if it were gone."""
        owner = dict(resource.offering.details).get(_ACCOUNT)
        if owner and (account := await self._id.get()) and account != owner:
            message = f"Vast.ai account {owner} rented {resource.name}, and this key is account {account}'s."
            fix = f"set VAST_API_KEY to a key of account {owner}."
            raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix=fix)

    async def _read_id(self) -> str:
        """Empty if the key lacks the permission user_read."""
        try:
            return str((await self.user()).get("id") or "")
        except CloudError as error:
            if error.kind is Kind.REJECTED:
                return ""
            raise _no_verdict(error) from error

    async def _get(self, instance_id: str) -> Instance | None:
        call = Call("GET", f"/api/v0/instances/{instance_id}/", {"owner": "me"})
        try:
            body = await self._api.call("get", call)
        except CloudError as error:
            if error.kind is Kind.NOT_FOUND and "no_such_instance" in error.message:
                return None
            raise _no_verdict(error) from error
        match body:
            case {"instances": None}:
                return None
            case {"instances": {"id": int()} as row}:
                return Instance.of(row)
        raise _unreadable()

    async def _read(self) -> list[Instance]:
        instances: list[Instance] = []
        query = _PAGE
        for _ in range(_MAX_PAGES):
            reply = await self._api.send(Call("GET", "/api/v1/instances/", query))
            try:
                body = self._api.checked("list", reply)
            except CloudError as error:
                raise _no_verdict(error) from error
            page = body.get("instances")
            if not isinstance(page, list) or not all(isinstance(row, dict) and "id" in row for row in page):
                break
            instances += map(Instance.of, page)
            if not body.get("next_token"):
                return instances
            query = _PAGE | {"after_token": str(body["next_token"])}
            await self._api.paces["list"].take()
        raise _unreadable()


def _no_verdict(error: CloudError) -> CloudError:
    """A path that is not found says nothing of any instance."""
    return CloudError(Kind.UNKNOWN, error.message) if error.kind is Kind.NOT_FOUND else error


def _unreadable() -> CloudError:
    return CloudError(Kind.UNKNOWN, "Vast.ai's reply does not list instances in the expected form.")
