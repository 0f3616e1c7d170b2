"""Filling in a modal, with the checks that Slack's client makes before anything is sent."""

import re
from collections.abc import Mapping
from typing import Any

from bot.demo.surfaces import Json, View, options_of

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
