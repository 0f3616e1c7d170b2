"""A person at Slack's client: types, clicks, fills in forms and reads."""

import re
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from bot.demo.slack import Ack, Slack
from bot.demo.surfaces import Button, Json, Message, View, options_of
from bot.demo.workspace import APP, GPUS, TEAM, WAIT_S, YOU
from bot.views.text import escape

_LEAVES = {
    "plain_text_input": "value",
    "number_input": "value",
    "static_select": "selected_option",
    "radio_buttons": "selected_option",
    "multi_static_select": "selected_options",
    "checkboxes": "selected_options",
}


def fill(view: View, answers: Mapping[str, Any]) -> None:
    """Enter answers, keyed by block ID or label. Options go by value or label; None clears a field."""
    for name, answer in answers.items():
        block = next((b for b in view.inputs if name in (b["block_id"], b["label"]["text"])), None)
        if not block:
            raise LookupError(f"no field {name!r} among {[b['label']['text'] for b in view.inputs]}")
        view.entered[block["block_id"], block["element"]["action_id"]] = _entry(block["element"], answer)


def state(view: View) -> Json:
    """`view.state` as it is sent to the bot."""
    values = {}
    for block in view.inputs:
        element = block["element"]
        leaf = {"type": element["type"], _LEAVES[element["type"]]: _current(view, block)}
        values[block["block_id"]] = {element["action_id"]: leaf}
    return {"values": values}


def problems(view: View) -> dict[str, str]:
    found = {block["block_id"]: _problem(block, _current(view, block)) for block in view.inputs}
    return {block_id: problem for block_id, problem in found.items() if problem}


def selection(element: Json, option: Json) -> Json:
    """The part of an action that says `option` was picked."""
    leaf = _LEAVES.get(element["type"], "selected_option")
    return {leaf: [option] if leaf == "selected_options" else option}


def _entry(element: Json, answer: Any) -> Any:
    leaf = _LEAVES[element["type"]]
    if leaf == "selected_options":
        return [_option(element, name) for name in ([answer] if isinstance(answer, str) else answer or ())]
    if answer in (None, ""):
        return None
    return str(answer) if leaf == "value" else _option(element, answer)


def _option(element: Json, name: object) -> Json:
    options = options_of(element)
    by_label = {option["text"]["text"]: option for option in options}
    if found := (by_label | {option["value"]: option for option in options}).get(str(name)):
        return found
    raise LookupError(f"no option {name!r} among {list(by_label)}")


def _current(view: View, block: Json) -> Any:
    element = block["element"]
    if _LEAVES[element["type"]] == "selected_options":
        initial = element.get("initial_options", [])
    else:
        initial = element.get("initial_value") or element.get("initial_option")
    return view.entered.get((block["block_id"], element["action_id"]), initial)


def _problem(block: Json, entry: Any) -> str | None:
    element = block["element"]
    if not entry:
        return None if block.get("optional") else "This field is required."
    if element["type"] == "number_input":
        return _number_problem(element, entry)
    if len(entry) > (most := element.get("max_selected_items", len(entry))):
        return f"Choose at most {most}."
    least, most = element.get("min_length", 0), element.get("max_length", 3000)
    return None if least <= len(entry) <= most else f"Enter {least} to {most} characters."


def _number_problem(element: Json, entry: str) -> str | None:
    decimal = element["is_decimal_allowed"]
    if not re.fullmatch(r"-?\d*\.?\d+" if decimal else r"-?\d+", entry):
        return "Enter a number." if decimal else "Enter a whole number."
    if float(entry) < float(element.get("min_value", entry)):
        return f"Enter {element['min_value']} or more."
    if float(entry) > float(element.get("max_value", entry)):
        return f"Enter {element['max_value']} or less."
    return None


class User:
    """`team` other than the workspace's makes an outsider in a shared channel."""

    def __init__(self, slack: Slack, user_id: str = YOU, *, team: str = TEAM) -> None:
        self.id = user_id
        self.dm = slack.workspace.dm(user_id)
        self._team = team
        self._slack = slack
        self._workspace = slack.workspace

    async def type(self, line: str, channel: str = GPUS, *, raw: bool = False) -> Ack:
        """Run a slash command. `&`, `<` and `>` are escaped as Slack does it, unless `raw`."""
        command, _, text = line.strip().partition(" ")
        payload = {
            "command": command,
            "text": text if raw else escape(text),
            "user_id": self.id,
            "channel_id": channel,
            "channel_name": self._workspace.channels[channel].name,
            "team_id": TEAM,
            "team_domain": "demo",
            "api_app_id": APP,
            "response_url": self._slack.response_url(self.id, channel),
            "trigger_id": self._slack.api.methods.new_trigger(self.id),
        }
        ack = await self._slack.deliver("slash_commands", payload)
        public = ack.payload.get("response_type") == "in_channel"
        if public:
            self._workspace.post(channel, {"text": escape(line)}, author=self.id)
        if ack.payload.get("text") or ack.payload.get("blocks"):
            self._workspace.post(channel, ack.payload, only_for=None if public else self.id)
        return ack

    async def ask(self, line: str, channel: str = GPUS) -> Message:
        """Run a command and wait for its private answer."""
        ack = await self.type(line, channel)
        return await self.sees(channel=channel, since=ack.mark, private=True)

    async def click(self, on: Message | View, button: str | Button) -> Ack:
        """Press a button or pick an option, saying yes to its confirm dialog if it has one."""
        if not (self._workspace.can_see(self.id, on) if isinstance(on, Message) else on.user == self.id):
            raise LookupError(f"{self.id} cannot see: {on.text}")
        action = _action(on.button(button) if isinstance(button, str) else button)
        action["action_ts"] = self._workspace.timestamp()
        if isinstance(on, Message):
            place = self._in_message(on)
        else:
            place = {"container": {"type": "view", "view_id": on.id}, "view": _with_state(on)}
        return await self._interact("block_actions", {"actions": [action], **place})

    async def submit(self, answers: Mapping[str, Any] | None = None) -> dict[str, str]:
        """Fill in the open modal and submit it. Returns the errors that it then shows, by label."""
        view = await self.modal()
        if "submit" not in view.spec:
            raise LookupError(f"the modal {view.title!r} has no submit button")
        fill(view, answers or {})
        view.errors = problems(view)
        if not view.errors:
            ack = await self._interact("view_submission", {"view": _with_state(view)})
            self._follow(view, ack.payload)
        self._workspace.touch()
        labels = {block["block_id"]: block["label"]["text"] for block in view.inputs}
        return {labels[block_id]: error for block_id, error in view.errors.items()}

    async def close_modal(self) -> None:
        view = await self.modal()
        cleared = view.spec.get("clear_on_close", False)
        self._workspace.close_modals(self.id, keep=0 if cleared else len(self._workspace.modals[self.id]) - 1)
        if view.spec.get("notify_on_close"):
            await self._interact("view_closed", {"view": _with_state(view), "is_cleared": cleared})

    async def open_home(self, tab: str = "home") -> Ack:
        event: Json = {"type": "app_home_opened", "user": self.id, "channel": self.dm, "tab": tab}
        if tab == "home" and (home := self._workspace.homes.get(self.id)):
            event["view"] = home.as_json()
        wrapper = {"type": "event_callback", "team_id": TEAM, "api_app_id": APP, "event": event}
        return await self._slack.deliver("events_api", wrapper | {"event_id": f"Ev{secrets.token_hex(6)}"})

    async def sees(self, pattern: str = "", **filters: Any) -> Message:
        """`Workspace.message`, among the messages that this user can see."""
        return await self._workspace.message(pattern, seen_by=self.id, **filters)

    async def modal(self, pattern: str = "", *, since: int = 0, timeout_s: float = WAIT_S) -> View:
        """The topmost modal, once its title or text matches."""
        stack = self._workspace.modals[self.id]
        return await self._view(lambda: stack[-1] if stack else None, pattern, since, timeout_s)

    async def home(self, pattern: str = "", *, since: int = 0, timeout_s: float = WAIT_S) -> View:
        return await self._view(lambda: self._workspace.homes.get(self.id), pattern, since, timeout_s)

    async def _view(self, get: Callable[[], View | None], pattern: str, since: int, timeout_s: float) -> View:
        def ready() -> View | None:
            if not (view := get()) or view.changed <= since:
                return None
            return view if re.search(pattern, f"{view.title}\n{view.text}", re.I | re.S) else None

        try:
            return await self._workspace.until(ready, timeout_s)
        except TimeoutError as error:
            error.add_note(f"wanted a view matching {pattern!r}, and it shows: {(v := get()) and v.text}")
            raise

    async def _interact(self, kind: str, details: Json) -> Ack:
        payload = {
            "type": kind,
            "user": {"id": self.id, "team_id": self._team},
            "team": {"id": TEAM, "domain": "demo"},
            "api_app_id": APP,
            "trigger_id": self._slack.api.methods.new_trigger(self.id),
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

    def _follow(self, view: View, answer: Json) -> None:
        """Do what the ack of a submission asks."""
        stack = self._workspace.modals[self.id]
        match answer.get("response_action"):
            case "errors":
                errors = answer.get("errors") or {}
                if not errors or errors.keys() - {block["block_id"] for block in view.inputs}:
                    raise self._workspace.complain("invalid_errors", [f"not keyed by input blocks: {errors}"])
                view.errors = errors
            case "update":
                self._workspace.redraw(view, answer.get("view"))
            case "push":
                self._workspace.push_modal(self.id, answer.get("view"))
            case "clear":
                self._workspace.close_modals(self.id)
            case None if not answer:
                self._workspace.close_modals(self.id, stack.index(view) if view in stack else len(stack))
            case _:
                raise self._workspace.complain("invalid_response_action", [str(answer)])


def _with_state(view: View) -> Json:
    return view.as_json() | {"state": state(view)}


def _action(button: Button) -> Json:
    sent = ("type", "action_id", "text", "value", "style")
    action = {key: button.element[key] for key in sent if key in button.element}
    picked = selection(button.element, button.option) if button.option else {}
    return action | picked | {"block_id": button.block_id}
