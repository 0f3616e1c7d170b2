"""What import-linter cannot see: reaching a part through an attribute."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_front_ends_do_not_reach_into_the_service():
    files = [*ROOT.glob("bot/**/*.py"), *ROOT.glob("hunter/cli/**/*.py")]
    reaching = r"(service|hunter)\.(journal|_\w+)\b"
    assert len(files) > 50 and [file.name for file in files if re.search(reaching, file.read_text())] == []
