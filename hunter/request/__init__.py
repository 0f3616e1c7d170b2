"""The one grammar behind the command line, `config.toml` and Slack. See docs/requests.md."""

from hunter.request.describing import describe
from hunter.request.draft import UnknownOptionError
from hunter.request.files import read_script
from hunter.request.limits import MAX_REQUEST_CHARS, MAX_SCRIPT_BYTES
from hunter.request.options import OPTIONS
from hunter.request.parsing import check_words
from hunter.request.text import normalize_slack

__all__ = [
    "MAX_REQUEST_CHARS",
    "MAX_SCRIPT_BYTES",
    "OPTIONS",
    "UnknownOptionError",
    "check_words",
    "describe",
    "normalize_slack",
    "read_script",
]
