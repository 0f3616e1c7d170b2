import pytest
from structlog.testing import capture_logs

from tests.bot.office import Office


@pytest.fixture
def office(world, seldom_watching):
    office = Office(world)
    with capture_logs() as logs:
        yield office
    assert office.workspace.complaints == []
    assert [line for line in logs if line["log_level"] == "error"] == []
