"""A person who also reads: finds buttons and fields by their labels, and waits to see things."""

import re
from collections.abc import Callable
from typing import Any

from bot.demo import user
from bot.demo.workspace import GPUS, Json
from bot.views.text import escape
from tests.bot.strict.reading import Message, View
from tests.bot.strict.workspace import WAIT_S


class User(user.User):
    async def type(self, line, channel=GPUS, *, raw=False):
        ack = await super().type(line if raw else escape(line), channel)
        if ack.get("text") or ack.get("blocks"):
            self._workspace.post(channel, ack, only_for=self.id)
        return ack

    async def ask(self, line: str, channel: str = GPUS) -> Message:
        """Run a command and wait for its private answer."""
        ack = await self.type(line, channel)
        return await self.sees(channel=channel, since=ack.mark, private=True)

    async def click(self, on, button):
        """Press a button or pick an option, saying yes to its confirm dialog if it has one."""
        if not (self._workspace.can_see(self.id, on) if isinstance(on, Message) else on.user == self.id):
            raise LookupError(f"{self.id} cannot see: {on.text}")
        return await super().click(on, on.button(button) if isinstance(button, str) else button)

    async def submit(self, answers=None):
        """Fields go by block ID or label, and options by value or label. Returns the errors, by label."""
        view = await self.modal()
        if "submit" not in view.spec:
            raise LookupError(f"the modal {view.title!r} has no submit button")
        labels = {block["block_id"]: block["label"]["text"] for block in view.inputs}
        errors = await super().submit(dict(_by_id(view, *each) for each in (answers or {}).items()))
        return {labels[block_id]: error for block_id, error in errors.items()}

    async def close_modal(self):
        await self.modal()
        await super().close_modal()

    async def sees(self, pattern: str = "", **filters: Any) -> Message:
        """`Workspace.message`, among the messages that this user can see."""
        return await self._workspace.message(pattern, seen_by=self.id, **filters)

    async def modal(self, pattern: str = "", *, since: int = 0, timeout_s: float = WAIT_S) -> View:
        """The modal, once its title or text matches."""
        return await self._view(lambda: self._workspace.modals.get(self.id), pattern, since, timeout_s)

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

    def _problem(self, block, entry):
        element = block["element"]
        if not entry or "options" in element:
            return super()._problem(block, entry)
        if element["type"] == "number_input":
            return _number_problem(element, entry)
        least, most = element.get("min_length", 0), element.get("max_length", 3000)
        return None if least <= len(entry) <= most else f"Enter {least} to {most} characters."

    def _follow(self, view, ack):
        action, errors = ack.get("response_action"), ack.get("errors") or {}
        if ack and action not in ("errors", "update"):
            raise self._workspace.complain("invalid_response_action", [str(ack)])
        if action == "errors" and (
            not errors or errors.keys() - {block["block_id"] for block in view.inputs}
        ):
            raise self._workspace.complain("invalid_errors", [f"not keyed by input blocks: {errors}"])
        super()._follow(view, ack)


def _by_id(view, name, answer):
    """The block ID and value that a field's and an option's label stand for."""
    block = next((b for b in view.inputs if name in (b["block_id"], b["label"]["text"])), None)
    if not block:
        raise LookupError(f"no field {name!r} among {[b['label']['text'] for b in view.inputs]}")
    values = {option["text"]["text"]: option["value"] for option in block["element"].get("options", ())}
    return block["block_id"], values.get(answer, answer)


def _number_problem(element: Json, entry: str) -> str | None:
    decimal = element["is_decimal_allowed"]
    if not re.fullmatch(r"-?\d*\.?\d+" if decimal else r"-?\d+", entry):
        return "Enter a number." if decimal else "Enter a whole number."
    if float(entry) < float(element.get("min_value", entry)):
        return f"Enter {element['min_value']} or more."
    if float(entry) > float(element.get("max_value", entry)):
        return f"Enter {element['max_value']} or less."
    return None
