"""A person at Slack's client: types, clicks and fills in forms."""

import secrets
from collections.abc import Mapping
from typing import Any

from bot.demo.slack import Slack
from bot.demo.workspace import APP, GPUS, TEAM, YOU, Control, Json, Message, View


class User:
    """`team` other than the workspace's makes an outsider in a shared channel."""

    def __init__(self, slack: Slack, user_id: str = YOU, *, team: str = TEAM) -> None:
        self.id = user_id
        self.dm = slack.workspace.dm(user_id)
        self._team = team
        self._slack = slack
        self._workspace = slack.workspace

    async def type(self, line: str, channel: str = GPUS) -> Json:
        """Run a slash command, in which `&`, `<` and `>` have been escaped. Returns the ack."""
        command, _, text = line.strip().partition(" ")
        payload = {
            "command": command,
            "text": text,
            "user_id": self.id,
            "channel_id": channel,
            "channel_name": self._workspace.channels[channel].name,
            "team_id": TEAM,
            "team_domain": "demo",
            "api_app_id": APP,
            "response_url": self._slack.response_url(self.id, channel),
            "trigger_id": self._slack.methods.new_trigger(self.id),
        }
        return await self._slack.deliver("slash_commands", payload)

    async def click(self, on: Message | View, control: Control) -> Json:
        """Press a button or pick an option."""
        action = _action(control) | {"action_ts": self._workspace.timestamp()}
        if isinstance(on, Message):
            place = self._in_message(on)
        else:
            place = {"container": {"type": "view", "view_id": on.id}, "view": _with_state(on)}
        return await self._interact("block_actions", {"actions": [action], **place})

    async def submit(self, answers: Mapping[str, Any]) -> Mapping[str, str]:
        """Fill in the open modal and submit it. Answers, and the errors that come back, go by block ID."""
        view = self._workspace.modals[self.id]
        for block in view.inputs:
            if block["block_id"] in answers:
                view.entered[_key(block)] = _entry(block["element"], answers[block["block_id"]])
        problems = {block["block_id"]: self._problem(block, _current(view, block)) for block in view.inputs}
        view.errors = {block_id: problem for block_id, problem in problems.items() if problem}
        if not view.errors:
            self._follow(view, await self._interact("view_submission", {"view": _with_state(view)}))
        self._workspace.touch()
        return view.errors

    async def close_modal(self) -> None:
        self._workspace.close_modal(self.id)

    async def open_home(self, tab: str = "home") -> Json:
        event: Json = {"type": "app_home_opened", "user": self.id, "channel": self.dm, "tab": tab}
        if tab == "home" and (home := self._workspace.homes.get(self.id)):
            event["view"] = home.as_json()
        wrapper = {"type": "event_callback", "team_id": TEAM, "api_app_id": APP, "event": event}
        return await self._slack.deliver("events_api", wrapper | {"event_id": f"Ev{secrets.token_hex(6)}"})

    async def _interact(self, kind: str, details: Json) -> Json:
        payload = {
            "type": kind,
            "user": {"id": self.id, "team_id": self._team},
            "team": {"id": TEAM, "domain": "demo"},
            "api_app_id": APP,
            "trigger_id": self._slack.methods.new_trigger(self.id),
        }
        return await self._slack.deliver("interactive", payload | details)

    def _in_message(self, message: Message) -> Json:
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
        return {
            "container": container | {"is_ephemeral": message.only_for is not None},
            "channel": {"id": message.channel, "name": self._workspace.channels[message.channel].name},
            "response_url": self._slack.response_url(self.id, message.channel, message),
            **({} if message.only_for else {"message": message.as_json()}),
        }

    def _problem(self, block: Json, entry: Any) -> str | None:
        """What Slack's client objects to, before the bot hears of it."""
        return None if entry or block.get("optional") else "This field is required."

    def _follow(self, view: View, ack: Json) -> None:
        """Do what the ack of a submission asks."""
        if ack.get("response_action") == "errors":
            view.errors = ack["errors"]
        elif ack.get("response_action") == "update":
            self._workspace.redraw(view, ack["view"])
        elif view.id in self._workspace.views:
            self._workspace.close_modal(self.id)


def _key(block: Json) -> tuple[str, str]:
    return block["block_id"], block["element"]["action_id"]


def _entry(element: Json, answer: Any) -> Any:
    """An option is named by its value."""
    if answer in (None, ""):
        return None
    if "options" in element:
        return {option["value"]: option for option in element["options"]}[str(answer)]
    return str(answer)


def _current(view: View, block: Json) -> Any:
    initial = block["element"].get("initial_value") or block["element"].get("initial_option")
    return view.entered.get(_key(block), initial)


def _with_state(view: View) -> Json:
    values = {}
    for block in view.inputs:
        element = block["element"]
        leaf = "selected_option" if "options" in element else "value"
        entry = {"type": element["type"], leaf: _current(view, block)}
        values[block["block_id"]] = {element["action_id"]: entry}
    return view.as_json() | {"state": {"values": values}}


def _action(control: Control) -> Json:
    sent = ("type", "action_id", "text", "value", "style")
    action = {key: control.element[key] for key in sent if key in control.element}
    picked = {"selected_option": control.option} if control.option else {}
    return action | picked | {"block_id": control.block_id}
