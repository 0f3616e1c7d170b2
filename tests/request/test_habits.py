"""What people type for gcloud, SkyPilot and Vast.ai is understood, or put right."""

import re

import pytest

from hunter.catalog.accelerators import table
from hunter.clouds.reading import parse
from hunter.errors import UsageError
from hunter.request import OPTIONS, UnknownOptionError, describe
from hunter.request.parsing import parse_table


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("type=nvidia-l4,count=2", "l4:2"),
        ("us count=4,type=nvidia-tesla-t4 count=3", "t4:4 us --count 3"),
        ("type=nvidia-l4", "l4"),
        ("A100-80GB:8", "a100-80gb:8"),
        ("A100x8", "a100:8"),
        ("Tesla T4", "t4"),
        ("8 h100", "h100:8"),
        ("h100 x8 us", "h100:8 us"),
        ("2 t4,l4 x 4", "t4:2,l4:4"),
        ("a100 80gb", "a100-80gb"),
        ("8x A100 80 GB us", "a100-80gb:8 us"),
        ("a100:2 40GB", "a100:2"),
        ("l4 us on-demand", "l4 us"),
        ("l4 on demand us", "l4 us"),
        ("l4 flex-start for 4h", "l4 --flex --for 4h"),
        ("l4 max-price 123.89 count 2", "l4 --count 2 --max-price 123.89"),
        ("--name count 8 h100", "h100:8 --name count"),
        ("H100-MEGA:8", "h100-mega:8"),
    ],
)
def test_what_is_understood(text, meant):
    assert describe(parse(text)) == meant


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("v3-8 europe-west-4a", "Did you mean europe-west4-a?"),
        ("l4 us-central-1", "Did you mean us-central1?"),
        ("l4 us-east-4c", "Did you mean us-east4-c?"),
        ("l4 us-central1f", "Did you mean us-central1-f?"),
        ("l4 gcp/us-east4", "Google is the default"),
        ("g2-standard-24 us", "--machine-type g2-standard-24."),
        ("t4 n1-standard-8", "--machine-type n1-standard-8."),
        ("RTX_4090 vast", "any vast --query gpu_name=RTX_4090."),
        ("2x RTX 3090 vast", "any:2 vast --query gpu_name=RTX_3090."),
        ("5090:4", "any:4 vast --query gpu_name=RTX_5090."),
        ("L40S", "gpu_name=L40S."),
        ("H100_SXM vast", "gpu_name=H100_SXM, or h100 for"),
        ("nvidia-tesla-l4", "Did you mean l4?"),
        ("nvidia-a100-40gb", "Did you mean a100?"),
        ("V100-32GB", "Did you mean v100?"),
        ("RTX_1234 vast", "any vast --query gpu_name=NAME"),
        ("tpu7x-8", "no TPU7x"),
        ("vast gpu_name=RTX_4090", "after --query"),
        ("any vast num_gpus=1", "after --query"),
        ("any vast gpu_ram>=24", "after --query"),
        ("any vast dph<0.5", "after --query"),
        ("--accelerator=type=nvidia-l4,count=2", "l4:2"),
        ("l4 --num-gpus 2", "l4:2"),
        ("l4 time=3h", "Did you mean --for?"),
        ("l4 us echo hello", "'echo'. A place is"),
        ("l4 us echo hello", "goes after --."),
        ("l4 us plan", "write --dry-run"),
        ("l4 --use-spot", "--spot?"),
        ("l4 --disk-size 200", "--disk?"),
        ("l4 --max-run-duration=4h", "--for?"),
        ("l4 vast --bid_price 1", "--max-price"),
    ],
)
def test_what_is_put_right(text, advice):
    with pytest.raises(UsageError, match=re.escape(advice)) as refusal:
        parse(text)
    assert not isinstance(refusal.value, UnknownOptionError)  # or `run` would take it for a misspelling


def test_the_advice_names_only_options_that_exist():
    habits = table("habits.toml")["habits"]
    named = {name for habit in habits for name in re.findall("--[a-z-]+", habit["advice"])}
    assert named <= {option.name for option in OPTIONS}


@pytest.mark.parametrize(
    ("value", "metadata"),
    [
        ("a=1,b=2", {"a": "1", "b": "2"}),
        ("a=x y, b=", {"a": "x y", "b": ""}),
        ("gpus=0,1,2", {"gpus": "0,1,2"}),
        ('json={"a":1,"b":"c=d"}', {"json": '{"a":1,"b":"c=d"}'}),
        ("^^a=1,b=2", {"a": "1,b=2"}),
        ("^;^a=1,b=2;c=3", {"a": "1,b=2", "c": "3"}),
    ],
)
def test_commas_in_metadata(value, metadata):
    request = parse(["l4", "--metadata", value])
    assert dict(request.metadata) == metadata and parse(describe(request)) == request


@pytest.mark.parametrize("value", ["mount=type=hunter2,src=/a", "a=1,hunter2,b=3", "script=hunter2\nf x,y=1"])
def test_a_comma_that_may_mean_either_is_refused(value):
    with pytest.raises(UsageError, match=r"comma.*\^\^KEY=VALUE") as refusal:
        parse(["l4", "--metadata", value])
    assert "hunter2" not in str(refusal.value)


def test_a_tables_value_is_kept_to_the_letter():
    assert parse_table({"request": "l4", "metadata": {"a": "1,b=2"}}).metadata == (("a", "1,b=2"),)
