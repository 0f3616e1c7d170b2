"""A stand-in Slack, for the bot's tests and for the chat page behind `python -m bot --demo`.

    async with serve() as slack:
        ...  # start the bot with slack.api_url, slack.bot_token and slack.app_token
        await slack.socket.connected()
        you = User(slack)
        await you.type("/gpu l4:2 asia-southeast1")
        card = await you.sees("hunting", button="Cancel")
        await you.click(card, "Cancel")
        await you.sees("cancelled")
        assert slack.workspace.complaints == []

`serve(page=["/gpu help", ...])` also serves the chat page at `slack.url`, with those example commands.
Its user is `YOU`, in the channel `GPUS`. The SDK sends even loopback calls through `HTTPS_PROXY`, so give
its clients no proxy.

Acting, as `User(slack, user_id=YOU, team=TEAM)`; any ID that starts with U or W exists
    type(line, channel, raw=False)   run a command -> Ack(payload, latency_s, mark)
    ask(line, channel)               the same, and wait for the private answer -> Message
    click(surface, label)            a button or menu option on a message, modal or Home tab -> Ack
    submit({label: answer})          fill in the open modal and submit it -> {label: error}
    close_modal(), open_home()
  Each raises `Undelivered` where a person would see Slack's error: no socket, no ack in
  `workspace.deadline_s` (3 s), or an HTTP status other than 200.

Waiting; patterns are regular expressions over the visible text, in any case
    user.sees(pattern, **filters), workspace.message(pattern, **filters)   the newest match -> Message
    user.modal(pattern, since=), user.home(pattern, since=)                -> View
    workspace.until(condition)       tried again after every change and every API call
    workspace.find(pattern, **filters)   all that match now
  Filters: channel, seen_by, private, button (how its label starts), pings (who was notified), and since
  (`ack.mark` or `workspace.mark`: posted or edited after it).

Reading; messages and views are live, so they show later edits
    text, buttons, blocks, button(label, nth=0).confirm
    Message: channel, ts, fallback, only_for, thread_ts, edits, deleted, and `pings` (as it stands) and
      `notified` (when posted): user IDs, "@here", "@channel", "@everyone"
    workspace.complaints   each broken limit of Block Kit, late ack, reused trigger and spent response URL
    api.calls              Call(method, channel, at, error)
  Blocks: header, section, context, divider, actions, input. Elements: buttons, overflow, static and multi
  selects, radio buttons, checkboxes, text and number inputs. Any other is a complaint.

Trouble
    workspace.add_channel("C0SECRET", "secret", refusal="channel_not_found")
    workspace.unreachable["U0GONE"] = "user_disabled"
    workspace.delete(message)
    api.faults.append(Fault("chat.update", times=2, retry_after_s=5))   also "response_url" and "webhook"
    serve(rate_limits=True), with slack.outage(), slack.redeliver()
    slack.socket: drop(), disconnect(), refuse_handshakes, expire_tickets(), connections, handshakes

HTTP mode and webhooks
    slack.use_http(request_url, "good" | "forged" | "stale"), slack.signing_secret, slack.webhook_url()

Without sockets, on virtual time
    api = WebApi(Workspace(LoopClock()), rate_limits=True)
    api.call("chat.postMessage", {"channel": GPUS, "text": "hi"})   -> Reply(body, status, headers)
    await api.send(method, args)     the same, through the faults and `api.down`
    api.client()                     an AsyncWebClient whose calls go to `send`
"""

from bot.demo.api import Call, Fault, Reply, WebApi
from bot.demo.delivery import Undelivered
from bot.demo.server import serve
from bot.demo.slack import Ack, Slack
from bot.demo.surfaces import Button, Message, View
from bot.demo.user import User
from bot.demo.workspace import BOT, GPUS, TEAM, YOU, Refused, Workspace

__all__ = [
    "BOT",
    "GPUS",
    "TEAM",
    "YOU",
    "Ack",
    "Button",
    "Call",
    "Fault",
    "Message",
    "Refused",
    "Reply",
    "Slack",
    "Undelivered",
    "User",
    "View",
    "WebApi",
    "Workspace",
    "serve",
]
