"""The one grammar behind the command line, `config.toml` and Slack. See docs/requests.md."""

from hunter.request.draft import UnknownOptionError
from hunter.request.options import OPTIONS, describe
from hunter.request.parsing import check_words
from hunter.request.text import normalize_slack, read_script
