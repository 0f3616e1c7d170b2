import pytest

from tests.bot.blockkit import violations
from tests.bot.demo.kit import actions, button, field, modal, options, plain, section


def confirm(title=1, text=1, yes=1):
    sizes = {"title": title, "text": text, "confirm": yes, "deny": 1}
    return actions(button("Go", confirm={key: plain("x" * size) for key, size in sizes.items()}))


def menu(kind, count, **more):
    return actions({"type": kind, "options": options(*range(count)), **more})


def message(*blocks):
    return violations("message", {"blocks": list(blocks)})


LIMITS = {
    "blocks": (50, lambda n: message(*[{"type": "divider"}] * n)),
    "section": (3000, lambda n: message(section("x" * n))),
    "fields": (10, lambda n: message(section("x", fields=[plain("x")] * n))),
    "field": (2000, lambda n: message(section("x", fields=[plain("x" * n)]))),
    "header": (150, lambda n: message({"type": "header", "text": plain("x" * n)})),
    "context": (10, lambda n: message({"type": "context", "elements": [plain("x")] * n})),
    "actions": (25, lambda n: message(actions(*[button("x")] * n))),
    "label": (75, lambda n: message(actions(button("x" * n)))),
    "value": (2000, lambda n: message(actions(button("x", value="x" * n)))),
    "url": (3000, lambda n: message(actions(button("x", url="x" * n)))),
    "action_id": (255, lambda n: message(actions(button("x", action_id="x" * n)))),
    "block_id": (255, lambda n: message(section("x", block_id="x" * n))),
    "confirm title": (100, lambda n: message(confirm(title=n))),
    "confirm text": (300, lambda n: message(confirm(text=n))),
    "confirm button": (30, lambda n: message(confirm(yes=n))),
    "select": (100, lambda n: message(menu("static_select", n))),
    "overflow": (5, lambda n: message(menu("overflow", n))),
    "radio": (10, lambda n: message(menu("radio_buttons", n))),
    "checkboxes": (10, lambda n: message(menu("checkboxes", n))),
    "option": (75, lambda n: message(actions({"type": "overflow", "options": options("x" * n)}))),
    "placeholder": (150, lambda n: message(menu("static_select", 1, placeholder=plain("x" * n)))),
    "title": (24, lambda n: violations("modal", modal(title=plain("x" * n)))),
    "metadata": (3000, lambda n: violations("modal", modal(private_metadata="x" * n))),
    "home": (100, lambda n: violations("home", {"type": "home", "blocks": [section("x")] * n})),
}


def test_each_limit_is_exact():
    for name, (limit, check) in LIMITS.items():
        assert check(limit) == [], name
        assert check(limit + 1), name


MISTAKES = [
    ([section("")], "at least 1"),
    ([actions()], "at least 1"),
    ([{"type": "section"}], "text or fields"),
    ([section("x", accessory=None)], "null"),
    ([section("x", colour="red")], "colour"),
    ([{"type": "nonsense"}], "nonsense"),
    ([section("x") | {"type": "header"}], "plain_text"),
    ([actions(button("x", style="default"))], "primary"),
    ([actions(button("x", value=7))], "string"),
    ([actions(button("x", action_id="a"), button("y", action_id="a"))], "used twice"),
    ([section("x", block_id="b")] * 2, "used twice"),
    ([menu("static_select", 2, initial_option=options("other")[0])], "initial option"),
]


def test_a_mistake_is_named():
    for blocks, words in MISTAKES:
        assert words in " ".join(message(*blocks)), blocks


@pytest.mark.parametrize("kind", ["modal", "home"])
def test_only_a_modal_has_a_submit_button_and_its_inputs_need_one(kind):
    form = modal(field("Name", "plain_text_input"))
    del form["submit"]
    wrong = form if kind == "modal" else {"type": "home", "blocks": [], "submit": plain("Go")}
    assert "submit" in violations(kind, wrong)[0]
