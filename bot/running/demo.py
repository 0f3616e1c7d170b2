"""`--demo` without tokens: the same bot, against a stand-in Slack with a chat page."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from bot.demo import serve
from bot.running.tokens import Tokens
from hunter.config import Config
from hunter.config.idle import IdleConfig
from hunter.config.slack import SlackConfig
from hunter.errors import HunterError

_EXAMPLES = ("l4:2 asia-southeast1", "a100 for=4h", "list", "idle", "cost", "help")


@asynccontextmanager
async def stand_in(config: Config) -> AsyncIterator[tuple[Config, Tokens, str]]:
    """Yields the config and tokens for it, and the page's address. The page takes the configured port."""
    port = config.slack.port or 0
    async with AsyncExitStack() as stack:
        try:
            slack = await stack.enter_async_context(serve(port=port, page=[f"/gpu {e}" for e in _EXAMPLES]))
        except OSError as error:
            raise HunterError(f"Cannot listen on port {port}: {error.strerror}. Change --port.") from None
        # A real workspace's users and channels do not exist here. TPUs need a service account.
        settings = SlackConfig(api_url=slack.api_url, allow_vast=True, service_account="default")
        update = {"slack": settings, "idle": IdleConfig()}
        yield config.model_copy(update=update), Tokens(slack.bot_token, slack.app_token), slack.url
