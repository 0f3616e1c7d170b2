"""What each Web API method, response URL and webhook does to the workspace."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from bot.demo.surfaces import Json, Message, View
from bot.demo.workspace import APP, BOT, TEAM, Refused, Workspace

_RESPONSE_USES = 5
_RESPONSE_LIFE_S = 30 * 60


@dataclass
class _Trigger:
    user: str
    expires_at: float
    used: bool = False


@dataclass
class _Response:
    user: str
    channel: str
    clicked: Message | None
    expires_at: float
    uses: int = 0


class Methods:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._triggers: dict[str, _Trigger] = {}
        self._responses: dict[str, _Response] = {}
        self._webhooks: dict[str, str] = {}
        self.by_name: dict[str, Callable[[Json], Json]] = {
            "auth.test": self._auth_test,
            "chat.postMessage": self._post_message,
            "chat.postEphemeral": self._post_ephemeral,
            "chat.update": self._update_message,
            "conversations.open": self._open_dm,
            "users.info": self._user_info,
            "views.open": self._open_view,
            "views.push": self._push_view,
            "views.update": self._update_view,
            "views.publish": self._publish_view,
            "response_url": self._respond,
            "webhook": self._webhook,
        }

    def new_trigger(self, user: str) -> str:
        expires_at = self._workspace.clock.now() + self._workspace.deadline_s
        self._triggers[key := secrets.token_hex(12)] = _Trigger(user, expires_at)
        return key

    def new_response_key(self, user: str, channel: str, clicked: Message | None = None) -> str:
        expires_at = self._workspace.clock.now() + _RESPONSE_LIFE_S
        self._responses[key := secrets.token_hex(12)] = _Response(user, channel, clicked, expires_at)
        return key

    def new_webhook_key(self, channel: str) -> str:
        self._webhooks[key := secrets.token_hex(12)] = channel
        return key

    def _auth_test(self, _: Json) -> Json:
        return {"team": "Demo", "team_id": TEAM, "user": "gpu-hunter", "user_id": BOT, "bot_id": "B0BOT"}

    def _post_message(self, args: Json) -> Json:
        message = self._workspace.post(self._writable(args.get("channel")), args)
        return {"channel": message.channel, "ts": message.ts, "message": message.as_json() | {"app_id": APP}}

    def _post_ephemeral(self, args: Json) -> Json:
        channel, user = self._writable(args.get("channel")), self._reachable(args.get("user"))
        return {"message_ts": self._workspace.post(channel, args, only_for=user).ts}

    def _update_message(self, args: Json) -> Json:
        if args.get("channel") not in self._workspace.channels:  # a user's ID will not do here
            raise Refused("channel_not_found")
        channel = self._writable(args["channel"])
        message = self._workspace.channels[channel].messages.get(args.get("ts", ""))
        if not message or message.only_for:
            raise Refused("message_not_found")
        if message.author:
            raise Refused("cant_update_message")
        self._workspace.edit(message, args)
        return {"channel": channel, "ts": message.ts, "text": message.fallback}

    def _open_dm(self, args: Json) -> Json:
        return {"channel": {"id": self._workspace.dm(self._reachable(args.get("users")))}}

    def _user_info(self, args: Json) -> Json:
        user = _user_id(args.get("user"))
        error = self._workspace.unreachable.get(user)
        if error in ("user_not_found", "user_not_visible"):
            raise Refused(error)
        usual = {"id": user, "team_id": TEAM, "name": user.lower(), "tz": "UTC", "is_restricted": False}
        return {
            "user": usual | {"deleted": error == "user_disabled"} | self._workspace.profiles.get(user, {})
        }

    def _open_view(self, args: Json) -> Json:
        user = self._spend_trigger(args)
        self._workspace.close_modals(user)
        return {"view": self._workspace.push_modal(user, args.get("view")).as_json()}

    def _push_view(self, args: Json) -> Json:
        user = self._spend_trigger(args)
        if not self._workspace.modals[user]:
            raise Refused("not_found")
        return {"view": self._workspace.push_modal(user, args.get("view")).as_json()}

    def _update_view(self, args: Json) -> Json:
        if not (view := self._workspace.views.get(args.get("view_id", ""))):
            raise Refused("not_found")
        _check_hash(view, args)
        self._workspace.redraw(view, args.get("view"))
        return {"view": view.as_json()}

    def _publish_view(self, args: Json) -> Json:
        user = _user_id(args.get("user_id"))
        if home := self._workspace.homes.get(user):
            _check_hash(home, args)
        return {"view": self._workspace.publish_home(user, args.get("view")).as_json()}

    def _respond(self, args: Json) -> Json:
        response = self._spend_response(args.get("key", ""))
        clicked, public = response.clicked, args.get("response_type") == "in_channel"
        if clicked and args.get("delete_original"):
            if not clicked.deleted:
                self._workspace.delete(clicked)
        # Leaving the flag out overwrites the clicked message, as it can in Slack.
        elif clicked and args.get("replace_original", True):
            if clicked.deleted:
                raise Refused("message_not_found")
            self._workspace.edit(clicked, args)
        else:
            self._workspace.post(response.channel, args, only_for=None if public else response.user)
        return {}

    def _webhook(self, args: Json) -> Json:
        if not (channel := self._webhooks.get(args.get("key", ""))):
            raise Refused("no_service")
        self._workspace.post(self._writable(channel), args)
        return {}

    def _writable(self, name: object) -> str:
        if _is_user(name):
            name = self._workspace.dm(str(name))
        if not (channel := self._workspace.channels.get(str(name))):
            raise Refused("channel_not_found")
        if channel.refusal:
            raise Refused(channel.refusal)
        if channel.user:
            self._reachable(channel.user)
        return channel.id

    def _reachable(self, name: object) -> str:
        user = _user_id(name)
        if error := self._workspace.unreachable.get(user):
            raise Refused(error)
        return user

    def _spend_trigger(self, args: Json) -> str:
        if not (trigger := self._triggers.get(args.get("trigger_id", ""))):
            raise Refused("invalid_trigger_id")
        if trigger.used:
            raise self._workspace.complain("exchanged_trigger_id", ["a trigger ID is good for one use"])
        if self._workspace.clock.now() > trigger.expires_at:
            raise Refused("expired_trigger_id")
        trigger.used = True
        return trigger.user

    def _spend_response(self, key: str) -> _Response:
        if not (response := self._responses.get(key)):
            raise Refused("invalid_token")
        if self._workspace.clock.now() > response.expires_at:
            raise Refused("expired_url")
        if response.uses == _RESPONSE_USES:
            raise self._workspace.complain("used_url", [f"a response URL is good for {_RESPONSE_USES} uses"])
        response.uses += 1
        return response


def _is_user(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[UW][A-Z0-9]+", name))


def _user_id(name: object) -> str:
    if not _is_user(name):
        raise Refused("user_not_found")
    return str(name)


def _check_hash(view: View, args: Json) -> None:
    if args.get("hash", view.hash) != view.hash:
        raise Refused("hash_conflict")
