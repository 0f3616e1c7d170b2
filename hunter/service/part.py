"""What the parts of the service have in common."""

from hunter.config import Config
from hunter.engine import Context, Engine
from hunter.service.rules import Rules


class Part:
    def __init__(self, config: Config, context: Context, engine: Engine) -> None:
        self._config = config
        self._context = context
        self._engine = engine
        self._journal = context.journal
        self._rules = Rules(config)
