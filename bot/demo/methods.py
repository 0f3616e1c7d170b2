"""What each Web API method that the bot calls, and each response URL, does to the workspace."""

import secrets
from collections.abc import Callable

from bot.demo.workspace import BOT, TEAM, Json, Message, Refused, Workspace


class Methods:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._triggers: dict[str, str] = {}  # whose each is
        self._responses: dict[str, tuple[str, str, Message | None]] = {}  # user, channel, what was clicked
        self.by_name: dict[str, Callable[[Json], Json]] = {
            "auth.test": self._auth_test,
            "chat.postMessage": self._post_message,
            "chat.postEphemeral": self._post_ephemeral,
            "chat.update": self._update_message,
            "views.open": self._open_view,
            "views.update": self._update_view,
            "views.publish": self._publish_view,
            "response_url": self._respond,
        }

    def call(self, method: str, args: Json) -> Json:
        """The body of Slack's answer."""
        if method not in self.by_name:
            return refusal("unknown_method")
        try:
            return {"ok": True, **self.by_name[method](args)}
        except Refused as refused:
            return refusal(refused.code)

    def new_trigger(self, user: str) -> str:
        key = secrets.token_hex(12)
        self._triggers[key] = user
        return key

    def new_response_key(self, user: str, channel: str, clicked: Message | None = None) -> str:
        key = secrets.token_hex(12)
        self._responses[key] = user, channel, clicked
        return key

    def _auth_test(self, _: Json) -> Json:
        return {"team": "Demo", "team_id": TEAM, "user": "gpu-hunter", "user_id": BOT, "bot_id": "B0BOT"}

    def _post_message(self, args: Json) -> Json:
        message = self.workspace.post(self._writable(args["channel"]), args)
        return {"channel": message.channel, "ts": message.ts}

    def _post_ephemeral(self, args: Json) -> Json:
        message = self.workspace.post(self._writable(args["channel"]), args, only_for=args["user"])
        return {"message_ts": message.ts}

    def _update_message(self, args: Json) -> Json:
        channel = self._writable(args["channel"])
        message = self.workspace.channels[channel].messages.get(args["ts"])
        if not message or message.only_for:
            raise Refused("message_not_found")
        self.workspace.edit(message, args)
        return {"channel": channel, "ts": message.ts}

    def _open_view(self, args: Json) -> Json:
        if not (user := self._triggers.pop(args["trigger_id"], None)):
            raise Refused("invalid_trigger_id")
        self.workspace.open_modal(user, args["view"])
        return {}

    def _update_view(self, args: Json) -> Json:
        if not (view := self.workspace.views.get(args["view_id"])):
            raise Refused("not_found")
        self.workspace.redraw(view, args["view"])
        return {}

    def _publish_view(self, args: Json) -> Json:
        self.workspace.publish_home(args["user_id"], args["view"])
        return {}

    def _respond(self, args: Json) -> Json:
        if args["key"] not in self._responses:
            raise Refused("invalid_token")
        user, channel, clicked = self._responses[args["key"]]
        # Leaving the flag out overwrites the clicked message, as it can in Slack.
        if clicked and args.get("replace_original", True):
            if clicked.ts not in self.workspace.messages:
                raise Refused("message_not_found")
            self.workspace.edit(clicked, args)
        else:
            public = args.get("response_type") == "in_channel"
            self.workspace.post(channel, args, only_for=None if public else user)
        return {}

    def _writable(self, name: str) -> str:
        """The ID of a channel. A user's ID stands for their DM."""
        if name.startswith(("U", "W")):
            return self.workspace.dm(name)
        if name not in self.workspace.channels:
            raise Refused("channel_not_found")
        return name


def refusal(code: str) -> Json:
    return {"ok": False, "error": code}
