"""Short ways to write Block Kit."""


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, verbatim=True, **more):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": verbatim}, **more}


def button(label, **more):
    return {"type": "button", "text": plain(label), **more}


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def options(*names):
    return [{"text": plain(str(name)), "value": str(name).lower()} for name in names]


def field(label, kind, optional=False, **more):
    element = {"type": kind, "action_id": "answer", **more}
    block = {"type": "input", "block_id": label.lower(), "label": plain(label), "element": element}
    return block | {"optional": optional}


def modal(*blocks, **more):
    return {"type": "modal", "title": plain("Hunt"), "submit": plain("Go"), "blocks": list(blocks), **more}
