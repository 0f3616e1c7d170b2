"""The form behind the bare command."""

import re
from collections.abc import Mapping
from dataclasses import replace

from bot.views.blocks import Block, plain, section, verbatim
from hunter import catalog
from hunter.model import Request, Tier
from hunter.request import describe
from hunter.support.units import format_duration

FORM = "hunt"
_TIERS = {
    Tier.ON_DEMAND: "On demand",
    Tier.SPOT: "Spot: cheaper, and may be preempted",
    Tier.FLEX: "Flex-start: queues for capacity",
}
_LABELS = {
    "accelerator": "Accelerator",
    "each": "GPUs per machine",
    "places": "Where",
    "count": "Machines",
    "tier": "Tier",
    "for": "Stop after",
    "options": "More options",
}
_HINTS = {
    "places": "Empty means everywhere.",
    "for": "The cloud stops it then. This cannot be extended.",
    "options": "As in a typed request.",
}
_AT_FIRST = {"accelerator": "l4", "each": "1", "count": "1", "tier": Tier.ON_DEMAND.value}


def form(
    channel: str, entered: Mapping[str, str] = _AT_FIRST, errors: Mapping[str, str] | None = None
) -> Block:
    """A submission names no channel, so the form carries it."""
    names = [gpu.name for gpu in catalog.gpus()] + [tpu.name for tpu in catalog.tpus()]
    elements = {
        "accelerator": _select({name: name for name in names[:100]}),
        "each": _number(),
        "places": _text("us-central1, europe, singapore"),
        "count": _number(),
        "tier": _select({tier.value: label for tier, label in _TIERS.items()}),
        "for": _text("4h"),
        "options": _text("max-price=3 disk=200"),
    }
    blocks = []
    if errors:  # on a phone the field itself may be out of view
        blocks.append(verbatim(f"⚠️ No hunt was started. See “{_LABELS[next(iter(errors))]}”."))
    for name, element in elements.items():
        blocks.append(_field(name, element, entered.get(name)))
        if errors and name in errors:  # only an ack can mark a field, and this comes after it
            blocks.append(verbatim(f"⚠️ {errors[name]}"))
    return _modal(blocks) | {"private_metadata": channel, "submit": plain("Start hunting")}


def checking() -> Block:
    return _modal([section("Asking the cloud… If all is well the hunt starts, even if you close this.")])


def checked() -> Block:
    return _modal([section("All is well. You can close this.")])


def answers(view: Block) -> dict[str, str]:
    """What was entered, by field."""
    leaves = {name: inputs["answer"] for name, inputs in view["state"]["values"].items()}
    return {name: (leaf.get("selected_option") or leaf).get("value") or "" for name, leaf in leaves.items()}


def in_its_words(error: str) -> str:
    """An error about a typed request, with the form's labels in place of options."""
    error = re.sub(r" \(--[^)]*\)|, as in --.*(?=\.$)", "", error)
    error = re.sub(r"(?<![\w'-])--(count|tier|for)\b", lambda option: f"“{_LABELS[option[1]]}”", error)
    error = re.sub(r"(?<![\w'-])--([a-z-]+) (?=[0-9])", r"\1=", error)
    return re.sub(r"(?<![\w'-])--(?=[a-z])", "", error)


def entries(request: Request) -> dict[str, str]:
    """What to enter for a request, by field. Nothing if the form cannot say it."""
    if len(request.choices) > 1 or len(request.tiers) > 1:
        return {}
    rest = replace(request, choices=(), places=(), count=1, tiers=(Tier.ON_DEMAND,), run_for_s=None)
    return {
        "accelerator": request.choices[0].accelerator,
        "each": str(request.choices[0].count),
        "places": " ".join(request.places),
        "count": str(request.count),
        "tier": request.tiers[0],
        "for": format_duration(request.run_for_s, exact=True) if request.run_for_s else "",
        "options": describe(rest, for_slack=True).strip(),
    }


def to_enter(changes: Mapping[str, str]) -> str:
    return "; ".join(f"“{_LABELS[name]}” {value or 'empty'}" for name, value in changes.items())


def _modal(blocks: list[Block]) -> Block:
    title, close = plain("Hunt for a GPU"), plain("Close")
    return {"type": "modal", "callback_id": FORM, "title": title, "close": close, "blocks": blocks}


def _field(name: str, element: Block, value: str | None) -> Block:
    block = {"type": "input", "block_id": name, "label": plain(_LABELS[name])}
    optional = {"optional": True, "hint": plain(_HINTS[name])} if name in _HINTS else {}
    if "options" in element:
        element |= {"initial_option": next(each for each in element["options"] if each["value"] == value)}
    elif value:
        element |= {"initial_value": value}
    return block | optional | {"element": element | {"action_id": "answer"}}


def _select(labels: dict[str, str]) -> Block:
    options = [{"text": plain(label), "value": value} for value, label in labels.items()]
    return {"type": "static_select", "options": options}


def _number() -> Block:
    return {"type": "number_input", "is_decimal_allowed": False, "min_value": "1"}


def _text(example: str) -> Block:
    return {"type": "plain_text_input", "placeholder": plain(example), "max_length": 500}
