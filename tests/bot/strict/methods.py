"""The Web API's methods, with what Slack refuses: spent triggers, closed channels, people who have left."""

import re
from collections import Counter

from bot.demo import methods
from bot.demo.workspace import Refused

_RESPONSE_USES = 5
_RESPONSE_LIFE_S = 30 * 60


class Methods(methods.Methods):
    def __init__(self, workspace):
        super().__init__(workspace)
        self._expires_at = {}  # by trigger ID and by response key
        self._uses = Counter()

    def call(self, method, args):
        if method not in self.by_name:
            self.workspace.complain("unknown_method", [method])
        return super().call(method, args)

    def new_trigger(self, user):
        return self._lasting(super().new_trigger(user), self.workspace.deadline_s)

    def new_response_key(self, user, channel, clicked=None):
        return self._lasting(super().new_response_key(user, channel, clicked), _RESPONSE_LIFE_S)

    def _lasting(self, key, life_s):
        self._expires_at[key] = self.workspace.clock.now() + life_s
        return key

    def _has_expired(self, key):
        return key in self._expires_at and self.workspace.clock.now() > self._expires_at[key]

    def _post_ephemeral(self, args):
        self._writable(args["channel"])
        self._check_reachable(args["user"])
        return super()._post_ephemeral(args)

    def _update_message(self, args):
        if args["channel"] not in self.workspace.channels:  # a user's ID will not do here
            raise Refused("channel_not_found")
        return super()._update_message(args)

    def _open_view(self, args):
        trigger = args["trigger_id"]
        if self._uses[trigger]:
            raise self.workspace.complain("exchanged_trigger_id", ["a trigger ID is good for one use"])
        if self._has_expired(trigger):
            raise Refused("expired_trigger_id")
        self._uses[trigger] += 1
        return super()._open_view(args)

    def _publish_view(self, args):
        _check_user_id(args["user_id"])
        return super()._publish_view(args)

    def _respond(self, args):
        key = args["key"]
        if self._has_expired(key):
            raise Refused("expired_url")
        if self._uses[key] == _RESPONSE_USES:
            raise self.workspace.complain("used_url", [f"a response URL is good for {_RESPONSE_USES} uses"])
        self._uses[key] += 1
        return super()._respond(args)

    def _writable(self, name):
        channel = self.workspace.channels[super()._writable(name)]
        if refusal := self.workspace.refusals.get(channel.id):
            raise Refused(refusal)
        if channel.user:
            self._check_reachable(channel.user)
        return channel.id

    def _check_reachable(self, user):
        _check_user_id(user)
        if error := self.workspace.unreachable.get(user):
            raise Refused(error)


def _check_user_id(name):
    if not re.fullmatch(r"[UW][A-Z0-9]+", name):
        raise Refused("user_not_found")
