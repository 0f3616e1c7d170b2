"""The form behind the bare command."""

from bot.views.blocks import Block, plain
from hunter import catalog
from hunter.model import Tier

FORM = "hunt"
_TIERS = {
    Tier.ON_DEMAND: "On demand",
    Tier.SPOT: "Spot: cheaper, and may be preempted",
    Tier.FLEX: "Flex-start: queues for capacity",
}


def form(channel: str) -> Block:
    """A submission names no channel, so the form carries it."""
    names = [gpu.name for gpu in catalog.gpus()] + [tpu.name for tpu in catalog.tpus()]
    tiers = {tier.value: label for tier, label in _TIERS.items()}
    return {
        "type": "modal",
        "callback_id": FORM,
        "private_metadata": channel,
        "title": plain("Hunt for a GPU"),
        "submit": plain("Start hunting"),
        "close": plain("Close"),
        "blocks": [
            _field("accelerator", "Accelerator", _select({name: name for name in names[:100]}, "l4")),
            _field("each", "GPUs per machine", _number()),
            _field("places", "Where", _text("us-central1, europe, singapore"), "Empty means everywhere."),
            _field("count", "Machines", _number()),
            _field("tier", "Tier", _select(tiers, Tier.ON_DEMAND)),
            _field("for", "Stop after", _text("4h"), "The cloud stops it then. This cannot be extended."),
            _field("options", "More options", _text("max-price=3 disk=200"), "As in a typed request."),
        ],
    }


def answers(view: Block) -> dict[str, str]:
    """What was entered, by field."""
    leaves = {name: inputs["answer"] for name, inputs in view["state"]["values"].items()}
    return {name: (leaf.get("selected_option") or leaf).get("value") or "" for name, leaf in leaves.items()}


def _field(name: str, label: str, element: Block, hint: str | None = None) -> Block:
    block = {"type": "input", "block_id": name, "label": plain(label)}
    optional = {"optional": True, "hint": plain(hint)} if hint else {}
    return block | optional | {"element": element | {"action_id": "answer"}}


def _select(labels: dict[str, str], initial: str) -> Block:
    options = {value: {"text": plain(label), "value": value} for value, label in labels.items()}
    return {"type": "static_select", "options": list(options.values()), "initial_option": options[initial]}


def _number() -> Block:
    return {"type": "number_input", "is_decimal_allowed": False, "initial_value": "1", "min_value": "1"}


def _text(example: str) -> Block:
    return {"type": "plain_text_input", "placeholder": plain(example), "max_length": 500}
