import pytest

from hunter.clouds.google.monitoring import Monitoring, step_for
from hunter.clouds.transport import Reply
from hunter.support.clock import Bucket

pytestmark = pytest.mark.looptime


class Pages:
    def __init__(self, *replies):
        self.replies, self.calls = list(replies), []

    async def send(self, call):
        self.calls.append(call)
        return self.replies.pop(0)


def page(gpu, minute, value, **more):
    point = {"interval": {"endTime": f"1970-01-01T00:{minute:02}:00Z"}, "value": value}
    row = {"resource": {"labels": {"id": "7"}}, "metric": {"labels": {"gpu": gpu}}, "points": [point]}
    return Reply(200, {"timeSeries": [row], **more})


async def peaks(pages, values=("7",)):
    return await Monitoring(pages, Bucket(5)).peaks("p", "m", label="id", values=values, since=0, until=600)


async def test_a_series_spread_over_pages_is_joined():
    pages = Pages(
        page("0", 2, {"doubleValue": 5}, nextPageToken="a"),
        page("0", 1, {"int64Value": "3"}, nextPageToken="b"),
        page("1", 1, {"doubleValue": 0}),
    )
    readings = await peaks(pages)
    assert (readings.series, readings.problem) == ({"7": (((60, 3), (120, 5)), ((60, 0),))}, None)
    assert [call.query.get("pageToken") for call in pages.calls] == [None, "a", "b"]


@pytest.mark.parametrize(
    "last",
    [
        Reply(200, {"executionErrors": [{"code": 4}]}),
        Reply(200, {"unreachable": ["us-east4"]}),
        Reply(200, {"text": "<html>"}),
        Reply(503, {}),
    ],
)
async def test_incomplete_data_is_flagged(last):
    assert (await peaks(Pages(page("0", 1, {"doubleValue": 0}, nextPageToken="a"), last))).problem


async def test_a_hundred_resources_share_a_query():
    pages = Pages(*[Reply(200, {})] * 5)
    await peaks(pages, [])
    await peaks(pages, [str(n) for n in range(250)])
    assert len(pages.calls) == 3


def test_steps():
    assert [step_for(hours * 3600 + 1) for hours in (0, 1, 6, 24)] == [60, 60, 300, 1200]
