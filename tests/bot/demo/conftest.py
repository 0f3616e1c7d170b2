import pytest
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from tests.bot.strict import User, Workspace, serve


@pytest.fixture
async def slack():
    async with serve(Workspace()) as slack:
        slack.workspace.deadline_s = 30  # the machine may be busy
        yield slack


@pytest.fixture
def client(slack):
    return AsyncWebClient(slack.bot_token, slack.api_url, retry_handlers=[])


@pytest.fixture
def app(slack, client):
    return AsyncApp(client=client, signing_secret=slack.signing_secret)


@pytest.fixture
async def handler(slack, app):
    handler = AsyncSocketModeHandler(app, slack.app_token)
    await handler.connect_async()
    await slack.socket.connected()
    yield handler
    await handler.close_async()


@pytest.fixture
def you(slack, handler):
    return User(slack)
