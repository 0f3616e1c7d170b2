"""The chat page's endpoints: its files, a stream of what its user sees, and that user's actions."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import islice

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.demo.methods import Methods
from bot.demo.slack import Slack, Undelivered
from bot.demo.user import User
from bot.demo.workspace import BOT, GPUS, Json, View, Workspace
from bot.views.text import escape

_FILES = {
    "index.html": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "blocks.js": "text/javascript",
    "mrkdwn.js": "text/javascript",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SHOWN_MESSAGES = 200
_ECHOED_CHARS = 500
_FRAME_S = 0.05


class Page(Slack):
    """The stand-in, with the page at its own address. Its user is `YOU`, in the channel `GPUS`."""

    def __init__(self, url: str, examples: Sequence[str]) -> None:
        super().__init__(Methods(Workspace()), url)
        self._user = User(self)
        self._examples = list(examples)
        self._actions: dict[str, Callable[[Json], Awaitable[object]]] = {
            "type": self._type,
            "click": self._click,
            "submit": self._submit,
            "close": self._close,
            "home": lambda _: self._user.open_home(),
        }

    def routes(self) -> list[web.RouteDef]:
        return [
            *super().routes(),
            web.get("/page/stream", _guarded(self._stream)),
            web.post("/page/{action}", _guarded(self._act)),
            web.get("/{file:[a-z.]*}", _guarded(_file)),
        ]

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **_HEADERS})
        await response.prepare(request)
        changed = asyncio.Event()
        with self.workspace.watching(lambda _: changed.set()), suppress(ConnectionError):
            while True:
                changed.clear()
                await response.write(f"data: {json.dumps(self._state())}\n\n".encode())
                await asyncio.sleep(_FRAME_S)
                await changed.wait()
        return response

    async def _act(self, request: web.Request) -> web.StreamResponse:
        if not (action := self._actions.get(request.match_info["action"])):
            raise web.HTTPNotFound
        try:
            await action(await request.json())
        except Undelivered as error:
            raise web.HTTPBadGateway(text=f"The bot did not handle that ({error}).") from None
        except (LookupError, ValueError, TypeError):
            raise web.HTTPBadRequest(text="That is no longer on the screen.") from None
        return web.Response(status=204)

    async def _type(self, body: Json) -> None:
        """Slack does not show a slash command. Here it stands above its answer, for someone new to follow."""
        line, you = str(body["line"]), self._user.id
        shown = {"type": "plain_text", "text": escape(line[:_ECHOED_CHARS]), "emoji": False}
        echo = {"text": shown["text"], "blocks": [{"type": "section", "text": shown}]}
        self.workspace.post(body["channel"], echo, only_for=you, author=you)
        await self._user.type(escape(line), body["channel"])

    async def _click(self, body: Json) -> None:
        """By what the button does, not by where it stands: a redraw may have moved it since it was shown."""
        surface = self.workspace.messages.get(body["surface"]) or self.workspace.views[body["surface"]]
        buttons = {
            (each.element["action_id"], each.element.get("value"), each.option and each.option["value"]): each
            for each in surface.controls()
        }
        await self._user.click(surface, buttons[body["action_id"], body.get("value"), body.get("option")])

    async def _submit(self, body: Json) -> None:
        self._check_open(body["surface"])
        await self._user.submit(dict(body["answers"]))

    async def _close(self, body: Json) -> None:
        self._check_open(body["surface"])
        await self._user.close_modal()

    def _check_open(self, view_id: str) -> None:
        if self.workspace.modals[self._user.id].id != view_id:
            raise LookupError(view_id)

    def _state(self) -> Json:
        workspace, user = self.workspace, self._user
        home, modal = workspace.homes.get(user.id), workspace.modals.get(user.id)
        return {
            "you": user.id,
            "names": {user.id: "you", GPUS: workspace.channels[GPUS].name, BOT: "GPU Hunter"},
            "examples": self._examples,
            "channel": self._conversation(GPUS),
            "dm": self._conversation(user.dm),
            "home": home and _view(home),
            "modal": modal and _view(modal),
        }

    def _conversation(self, channel: str) -> Json:
        newest = reversed(self.workspace.channels[channel].messages.values())
        visible = (message for message in newest if self.workspace.can_see(self._user.id, message))
        messages = [
            message.as_json()
            | {"changed": message.changed, "private": bool(message.only_for), "author": message.author or BOT}
            for message in islice(visible, _SHOWN_MESSAGES)
        ]
        return {"id": channel, "messages": messages[::-1]}


def _view(view: View) -> Json:
    return view.as_json() | {"errors": view.errors}


async def _file(request: web.Request) -> web.StreamResponse:
    name = request.match_info["file"] or "index.html"
    if name not in _FILES:
        raise web.HTTPNotFound
    text = files("bot.demo").joinpath("static", name).read_text(encoding="utf-8")
    return web.Response(text=text, content_type=_FILES[name], headers=_HEADERS)


def _guarded(handler: Handler) -> Handler:
    """Keep other sites out: Host stops DNS rebinding, and Origin stops requests that they make directly."""

    async def guard(request: web.Request) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        # Any port will do, so that the page works through a forwarded one.
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            raise web.HTTPForbidden(text="Open this page at 127.0.0.1 or localhost.")
        own = f"http://{host}"
        if request.headers.get("Origin", None if request.method == "POST" else own) != own:
            raise web.HTTPForbidden(text="Only the page itself may call this.")
        return await handler(request)

    return guard
