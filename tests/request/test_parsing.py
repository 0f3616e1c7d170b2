import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hunter.clouds.reading import parse
from hunter.errors import UsageError
from hunter.model import Choice, Request, Tier
from hunter.request import OPTIONS, describe, normalize_slack
from hunter.request.values import MAX_REQUEST_CHARS

PRESETS = {
    "Train": {
        "request": "h100:8,a100-80gb:8 us --count 2",
        "max_price": 90,
        "tier": ["flex", "spot"],
        "for": "8h",
    },
    "hook": {"on-ready": "make", "metadata": {"a": 1, "b": "x"}, "same_zone": True},
    "nested": {"preset": "hook"},
}
PROPERTY = settings(max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def test_the_headline_request():
    assert parse("l4:2 asia-southeast1") == Request((Choice("l4", 2),), ("asia-southeast1",))


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("l4:2 asia-southeast1", "l4:2 asia-southeast1"),
        ("2xL4 EU,US-*", "l4:2 europe us-*"),
        ("2 x L4, NVIDIA-Tesla-T4, us", "l4:2,t4 us"),
        ("l4 hong kong 'Salt Lake City' south-korea", "l4 hong-kong salt-lake-city south-korea"),
        ("l4 us-north9-a us-central1-ai1a", "l4 us-north9-a us-central1-ai1a"),
        ("--machine-type G2-standard-24 singapore", "l4:2 singapore --machine-type g2-standard-24"),
        ("l4 count=2 spot max_price=$1.50", "l4 --count 2 --spot --max-price 1.5"),
        ("l4 --count 1 --tier on-demand --parallel AUTO", "l4"),
        (
            "h100 --tier on-demand,flex --for 90m --then delete",
            "h100 --tier on-demand,flex --for 1h30m --then delete",
        ),
        ("v5litepod-8 --spot --keep-alive", "tpu-v5e-8 --spot --keep-alive"),
        ('any vast --query "dph < 0.5" --order -dph', "any vast --query 'dph < 0.5' --order -dph"),
        ("h100:3 vast --disk 16GB", "h100:3 vast --disk 16"),
        ("h200:8 --reservation any", "h200:8 --reservation any"),
        ("l4 \u2014startup-script C:\\a\\b.sh", "l4 --startup-script 'C:\\a\\b.sh'"),
        (["l4 us --spot"], "l4 us --spot"),
        (["l4", "hong kong", "--on-ready", "echo 'a b'"], "l4 hong-kong --on-ready 'echo '\"'\"'a b'\"'\"''"),
        ("--preset train", "h100:8,a100-80gb:8 us --count 2 --tier flex,spot --max-price 90 --for 8h"),
        ("l4 eu --spot --count 1 --preset train", "l4 europe --spot --max-price 90 --for 8h"),
        ("l4 preset=hook same-zone=false --metadata b=y", "l4 --metadata a=1 --metadata b=y --on-ready make"),
    ],
)
def test_canonical_text(text, canonical):
    request = parse(text, PRESETS)
    assert describe(request) == canonical
    assert parse(canonical) == request


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("", "Start with an accelerator"),
        ("l4:3", "1, 2, 4, 8"),
        ("l4:0", "from 1 to 16"),
        ("l4 2", "l4:2"),
        ("l4 t4", "commas"),
        ("l4 --machine-type n1-highcpu-16", "G2"),
        ("v100 --machine-type n1-standard-16", "at most 12 vCPUs"),
        ("--machine-type n1-standard-8", "Name the GPU"),
        ("--machine-type g4-standard-6", "whole GPUs"),
        ("nvidia-tesla-k80", "retired"),
        ("nvidia-gb200", "reservation"),
        ("l4,h100:1", "Spot .* Flex-start"),
        ("h1000:8", "Did you mean h100?"),
        ("l4 singapur", "Did you mean singapore?"),
        ("l4 --cuont 2", "Did you mean --count?"),
        ("l4 --zone us-east4-a", "Places follow the GPU"),
        ("--gpu l4", "The GPU comes first"),
        ("l4 --preemptible", "Did you mean --spot?"),
        ("l4 -n 2", "The help lists them all"),
        ("l4 for", "If you meant --for: --for needs a value"),
        ("l4 us 4h", "Write --for 4h"),
        ("l4 us 2 Days", "--timeout 2d"),
        ("l4 eu-west-1", "AWS names a region. Write europe, or one of Google's, such as europe-west1"),
        ("l4 us-east-1a", "such as us-east1"),
        ("l4 --count --spot", "needs a value"),
        ("l4 --count 1001", "1 to 1000"),
        ("l4 --count 2 --count 3", "twice"),
        ("l4 --spot --flex", "--tier"),
        ("l4 --flex", "needs --for"),
        ("l4 --flex --for 7d1s", "at most 7d"),
        ("l4 --for 29s", "30s to 120d"),
        ("l4 --for 121d", "30s to 120d"),
        ("l4 --then delete", "Add --for"),
        ("l4 --max-price 1,5", "like 2.50"),
        ("l4 --max-price nan", "like 2.50"),
        ("l4 --keep-alive --once", "--once"),
        ("l4 --keep-alive --same-zone", "--same-zone"),
        ("l4 --name 9lives", "starting with a letter"),
        ("l4 --name " + "a" * 41, "up to 40"),
        ("l4 --disk-type pd-standard", "pd-balanced or pd-ssd"),
        ("l4 --spot --reservation any", "on-demand"),
        ("l4 --query num_gpus=1", "place vast"),
        ("any vast", "with a query"),
        ("any vast --query dph < 0.5", "in quotes"),
        ("l4 europe vast --image ubuntu", "One --image"),
        ("l4 vast --machine-type g2-standard-4", "Compute Engine"),
        ("l4 vast --flex --for 1h", "not sold as Flex-start"),
        ("tpu-v3-9", "sizes 8, 32"),
        ("tpu-v3-8:2", "--count 2"),
        ("tpu-v3-8 vast", "Vast.ai has no"),
        ("l4 'us", "never closed"),
        ("l4 --preset trian", "Did you mean Train?"),
        ("l4 --preset nested", "another preset"),
        ("l4 " + "x" * MAX_REQUEST_CHARS, "limit"),
    ],
)
def test_refusals_name_what_would_work(text, hint):
    with pytest.raises(UsageError, match=hint):
        parse(text, PRESETS)


@pytest.mark.parametrize("text", ["l4 --metadata hunter2", "l4 --tokn=hunter2", "l4 password=hunter2"])
def test_errors_do_not_quote_what_may_be_secret(text):
    with pytest.raises(UsageError) as refusal:
        parse(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "option",
    [
        "--owner U1",
        "key=k",
        "--METADATA a=b",
        "startup_script=a.sh",
        "--on-ready id",
        "--service-account default",
        "--preset hook",
    ],
)
def test_slack_has_an_allow_list(option):
    parse(f"l4 {option}", PRESETS)
    with pytest.raises(UsageError, match="not allowed from Slack"):
        parse(f"l4 {option}", PRESETS, slack=True)


def test_keep_alive_from_slack_needs_an_end():
    assert parse("l4 spot keep-alive for=2d", slack=True).tiers == (Tier.SPOT,)
    with pytest.raises(UsageError, match="--for"):
        parse("l4 spot keep-alive", slack=True)


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("L4\uff1a2\u00a0Asia\u2013Southeast1\u200b.", "L4:2 Asia-Southeast1"),
        ("Plan `l4:2 us` \u2014spot", "Plan l4:2 us --spot"),
        ("*_l4:2_* ~us~ max_price=2 disk_type=pd-ssd", "l4:2 us max_price=2 disk_type=pd-ssd"),
        ("l4 *-west1 us-*", "l4 *-west1 us-*"),
        ("*l4 us-**", "l4 us-*"),
        ("query=\u201cdph &lt; 0.5 a &gt; 1 &amp;lt;\u201d", 'query="dph < 0.5 a > 1 &lt;"'),
        ("image=<http://nvcr.io/a/b:1|nvcr.io/a/b:1> <tel:1000|1000>", "image=nvcr.io/a/b:1 1000"),
        ("<mailto:a@b.co|a@b.co> <@U1|x>", "a@b.co <@U1|x>"),
    ],
)
def test_text_as_slack_delivers_it(sent, meant):
    assert normalize_slack(sent) == meant


def check(text):
    try:
        request = parse(text, PRESETS)
    except UsageError as error:
        assert str(error).isprintable() and len(str(error)) < 400
    else:
        assert parse(describe(request)) == request


WORDS = ["l4", "t4:2", "any", "tpu-v3-8", "us", "vast", "us-*", "hong", "kong", "2", "4h", "spot", ",", "a=b"]
words = st.lists(
    st.sampled_from(WORDS + [option.name for option in OPTIONS]) | st.text(max_size=6), max_size=6
)


@PROPERTY
@given(st.text(st.characters()), words)
def test_any_text_gives_a_request_or_a_short_clear_error(text, argv):
    for given_text in (text, normalize_slack(text), argv, ["l4", *argv], " ".join(["l4", *argv])):
        check(given_text)


@PROPERTY
@given(
    st.sampled_from(["query", "order", "owner", "key", "on-ready", "startup-script"]), st.text(), st.text()
)
def test_free_text_survives_describe(option, value, metadata):
    check(["l4", "vast", f"--{option}={value}", "--metadata", f"k={metadata}"])


@pytest.mark.parametrize(
    "typed",
    [
        "\u201cl4 us --spot count=2\u201d",
        "l4 'us --spot' count=2",
        ["\u201cl4", "us", "--spot", "count=2\u201d"],
        ["l4 us --spot", "--count", "2"],
    ],
)
def test_quotes_around_several_words_change_nothing(typed):
    assert parse(typed) == parse("l4 us --spot --count 2")
