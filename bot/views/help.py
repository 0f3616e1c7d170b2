"""`help`, and the answers about SSH keys."""

from collections.abc import Sequence

from bot.views.blocks import Message, context, say, section
from bot.views.text import code, escape, lines
from hunter.request import OPTIONS

_EXAMPLES = (
    ("l4:2 asia-southeast1", "one machine with two L4s, in any zone of that region"),
    ("a100,l4:4 us for=12h", "an A100, or else four L4s; the cloud stops it after 12 hours"),
    ("t4 europe spot count=4", "four Spot machines"),
    ("plan l4 singapore", "the price and the zones, creating nothing"),
)
_COMMANDS = {
    "Hunts": ("status [all]", "why ID", "logs ID", "cancel ID"),
    "Machines": (
        "list [all]",
        "ssh NAME",
        "stop NAME",
        "start NAME",
        "move NAME",
        "delete NAME",
        "keep NAME 2d",
        "key",
    ),
    "Waste": ("idle [all]", "cleanup [all]", "cost [7d|month]"),
    "Choosing": ("gpus", "quota", "stats [GPU]"),
}


def overview(command: str) -> Message:
    examples = (f"`{command} {text}`  {meaning}" for text, meaning in _EXAMPLES)
    commands = (f"*{topic}:* {'  '.join(map(code, names))}" for topic, names in _COMMANDS.items())
    return say(
        f"*I race cloud zones for a GPU, and keep the cheapest.* `{command}` alone opens a form.",
        section(lines(*examples)),
        section(lines(*commands)),
        context("Where an admin allows it, `REQUEST -- COMMAND` runs that there, and sends you the result."),
        context(f"`{command} help options` lists all that a request can say."),
    )


def options() -> Message:
    rows = (
        f"{code(option.name[2:] + (f'={option.metavar}' if option.metavar else ''))}  {escape(option.help)}"
        for option in OPTIONS
        if option.slack
    )
    return say(
        "*A request is* `GPU[:N][,GPU[:N]...] [PLACE ...] [OPTION ...]`",
        context("A place is a zone, a region, an area (`us`, `europe`, `asia`), a city or a country."),
        section(lines(*rows)),
    )


OS_LOGIN = (
    "To log in with `gcloud` you need an OS Login role, and `compute.instances.getGuestAttributes`, "
    "which `roles/compute.viewer` holds."
)


def keys(fingerprints: Sequence[str], command: str) -> Message:
    add = f"`{command} key ssh-ed25519 AAAA...` adds a public key"
    if not fingerprints:
        return say(
            "You have no SSH keys here, so your new machines use Google's OS Login.",
            context(OS_LOGIN),
            context(add),
        )
    return say(
        lines("*Your new machines will accept these SSH keys:*", *map(code, fingerprints)),
        context(f"{add}, and `{command} key clear` goes back to OS Login. Existing machines do not change."),
    )
