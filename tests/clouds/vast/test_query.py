import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hunter.clouds.vast.offer import passes
from hunter.clouds.vast.query import parse_order, parse_query
from hunter.errors import UsageError

DEFAULTS = {"verified": {"eq": True}, "external": {"eq": False}, "rentable": {"eq": True}}
RESEARCH = (
    "reliability > 0.95 num_gpus=1 dph < {} inet_down > {} inet_up > {} {} cuda_vers >= 11.0 has_avx = true"
)


def research(dph, down, up, clause="", **more):
    return RESEARCH.format(dph, down, up, clause), {
        "reliability": {"gt": "0.95"},
        "num_gpus": {"eq": "1"},
        "dph_total": {"lt": dph},
        "inet_down": {"gt": down},
        "inet_up": {"gt": up},
        "cuda_max_good": {"gte": "11.0"},
        "has_avx": {"eq": True},
        **more,
    }


# What the makers' parser (vastai 1.9.1) gives, beside the defaults.
AS_THE_MAKERS = [
    research("2.25", "100", "75"),
    research("0.5", "100", "50", "gpu_ram >= 10", gpu_ram={"gte": 10000.0}),
    research("0.5", "75", "75", "dlperf >= 16", dlperf={"gte": "16"}),
    (
        "gpu_name=RTX_4090 num_gpus>=2 num_gpus<=4",
        {"gpu_name": {"eq": "RTX 4090"}, "num_gpus": {"gte": "2", "lte": "4"}},
    ),
    (
        'gpu_name in ["RTX 4090", H100_SXM] geolocation notin [CN,VN]',
        {"gpu_name": {"in": ["RTX 4090", "H100 SXM"]}, "geolocation": {"notin": ["CN", "VN"]}},
    ),
    (
        "driver_version >= 535.86.05 compute_cap>=800 cpu_arch=arm64",
        {"driver_version": {"gte": 535086005}, "compute_cap": {"gte": "800"}, "cpu_arch": {"eq": "arm64"}},
    ),
    (
        "duration>3 cpu_ram>=64 gpu_total_ram>=80 disk_space>146",
        {
            "duration": {"gt": 259200.0},
            "cpu_ram": {"gte": 64000.0},
            "gpu_total_ram": {"gte": 80000.0},
            "disk_space": {"gt": "146"},
        },
    ),
    (
        "dph lte 1.5 flops_usd gt 100 machine_id not in [12,34] display_active == false",
        {
            "dph_total": {"lte": "1.5"},
            "flops_per_dphtotal": {"gt": "100"},
            "machine_id": {"notin": ["12", "34"]},
            "gpu_display_active": {"eq": False},
        },
    ),
    (
        'gpu_name="RTX PRO 6000 Max-Q" geolocation!=US cluster_id=null',
        {"gpu_name": {"eq": "RTX PRO 6000 Max-Q"}, "geolocation": {"neq": "US"}, "cluster_id": {"eq": None}},
    ),
    (
        "dph>0.1 dph<0.5 verified!=false",
        {"verified": {"eq": True, "neq": False}, "dph_total": {"gt": "0.1", "lt": "0.5"}},
    ),
    (
        "reliability2>0.9 gpu_ram>=23.5 num_gpus in [1,2]",
        {"reliability2": {"gt": "0.9"}, "gpu_ram": {"gte": 23500.0}, "num_gpus": {"in": ["1", "2"]}},
    ),
]
MISREAD_BY_THE_MAKERS = [
    *(
        (f"num_gpus=1{gap}dph<1", {"num_gpus": {"eq": "1"}, "dph_total": {"lt": "1"}})
        for gap in (",", "\t", "\r\n", " , ")
    ),
    ("gpu_name='RTX 4090'", {"gpu_name": {"eq": "RTX 4090"}}),
    ("HAS_AVX=TRUE", {"has_avx": {"eq": True}}),
    ("geolocation=[us,CA]", {"geolocation": {"in": ["US", "CA"]}}),
    ("gpu_ram in [16,24]", {"gpu_ram": {"in": [16000.0, 24000.0]}}),
]


@pytest.mark.parametrize(("query", "filters"), AS_THE_MAKERS + MISREAD_BY_THE_MAKERS)
def test_filters(query, filters):
    assert json.dumps(parse_query(query), sort_keys=True) == json.dumps(DEFAULTS | filters, sort_keys=True)


def test_any_lifts_a_default():
    filters = parse_query("verified=any rentable=* datacenter=True external=true")
    assert filters == {"external": {"eq": True}, "datacenter": {"eq": True}}


@pytest.mark.parametrize(
    ("query", "says"),
    [
        *(
            (query, "Cannot read")
            for query in ("num_gpus", "num_gpus=", "num_gpus=>2", "dph<1 && num_gpus=1")
        ),
        ("num_gpus=1 and dph<1", "'and dph<1'"),
        ("gpu_name=RTX 4090", "RTX_4090"),
        ("gpu_name=L4;dph<1", "Cannot read"),
        ("gpu_name= dph<1", "Cannot read"),
        ("gpu_name in [L4 dph<1]", "Cannot read the list"),
        ("gpu_name in []", "Cannot read the list"),
        ("dph<0,5", "Cannot read"),
        ("gpu_ram>=24GB", "without a unit"),
        ("dph<nan", "plain number"),
        ("dph<null", "null goes only"),
        ("verified!=any", "verified=any"),
        ("driver_version>=535.86", "535.86.05"),
        ("geolocation=Germany", "country code"),
        ("dhp<1", "Did you mean dph"),
        ("dph<0.5 dph_total<2", "twice"),
        pytest.param("dph<1 " * 400, "The most is 2000", id="too long"),
    ],
)
def test_refusals_say_what_would_work(query, says):
    with pytest.raises(UsageError, match=says):
        parse_query(query)


def test_orders():
    assert parse_order("dlperf_usd-") == parse_order(" -dlperf_usd") == [["dlperf_per_dphtotal", "desc"]]
    assert parse_order("num_gpus,dph+") == [["num_gpus", "asc"], ["dph_total", "asc"]]
    assert parse_order("") == [["score", "desc"]]
    for wrong in ("price", "+dph-", "dph num_gpus"):
        with pytest.raises(UsageError):
            parse_order(wrong)


PIECES = """dph gpu_ram gpu_name verified geolocation driver_version = != < >= in not eq any null true
1 0.5 1e99 1.2.3 US [ ] , " ' _ -"""


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(st.text() | st.lists(st.sampled_from([*PIECES.split(), " ", " ", "\n"]), max_size=12).map("".join))
def test_any_text_gives_filters_or_a_usage_error(text):
    for parse in (parse_query, parse_order):
        try:
            parsed = parse(text)
        except UsageError as error:
            assert str(error).isprintable()
        else:
            assert json.loads(json.dumps(parsed, allow_nan=False)) == parsed


@pytest.mark.parametrize(
    ("query", "fits"),
    [
        ("has_avx=true datacenter=false geolocation=US driver_version>=535.86.05 cpu_cores>4", True),
        ("gpu_name=RTX_4090 dph<=0.4 gpu_ram>=24", True),
        ("dph<0.4", False),
        ("geolocation notin [US]", False),
        ("driver_version>=570.100.1", False),
        ("verified=false", False),
        ("num_gpus=1", False),
    ],
)
def test_a_reply_is_checked_in_its_own_spelling(query, fits):
    row = {"dph_total": 0.4, "gpu_name": "RTX 4090 ", "gpu_ram": 24564, "has_avx": 1, "hosting_type": 0}
    row |= {"geolocation": "Washington, US", "driver_version": "570.86.15", "verification": "verified"}
    assert passes(row | {"external": None, "cpu_cores": None}, parse_query(query)) is fits
