import pytest

from hunter.clouds.reading import parse
from hunter.errors import UsageError
from hunter.request.text import split_command

PRESETS = {
    "open": {"request": "l4 us", "startup_script": "/boot.sh", "metadata": {"a": "b"}, "slack": True},
    "closed": {"request": "l4 us", "metadata": {"a": "b"}},
    "hooked": {"request": "l4 us", "on_ready": "true", "slack": True},
    "quoted": {"request": "l4 us", "slack": "false"},
}


@pytest.mark.parametrize(
    ("raw", "command"),
    [
        ("l4 us -- ./a.sh -- b \u2014 c \u2014flag", "./a.sh -- b \u2014 c \u2014flag"),
        (
            "*l4* us \u2014 echo \u201ca\u201d &amp;&amp; cat &lt;x &gt;y &amp;lt;",
            'echo "a" && cat <x >y &lt;',
        ),
        ("l4 us\u00a0\u2013\u00a0echo `id` *a* __b__ \u00bd .", "echo `id` *a* __b__ \u00bd ."),
        ("l4 us --\ncd a\nmake;", "cd a\nmake;"),
        (
            "l4 us -- sh <http://train.sh|train.sh> <https://a.b/c?d=1&amp;e>",
            "sh train.sh https://a.b/c?d=1&e",
        ),
        (
            "l4 us -- git clone <mailto:git@a.b|git@a.b>:c <@U1|ann> <#C1|x> <!here>",
            "git clone git@a.b:c @ann #x @here",
        ),
        ("l4 us -- train-gpt2", "train-gpt2"),
        ("l4 us -- timeout 1h", "timeout 1h"),
        ("l4 us -- name=a ./run", "name=a ./run"),
        ("l4 us -- echo it's", "echo it's"),
        ("`l4 us -- echo hi`", "echo hi"),
        ("\u201cl4 us -- echo hi\u201d", "echo hi"),
        ("l4 us -- ```\ncd a\nmake\n```", "cd a\nmake"),
        ("l4 us -- `which a` `which b`", "`which a` `which b`"),
        ("l4 us -- europe", "europe"),
        ("l4 us --", None),
    ],
)
def test_the_command_arrives_as_meant(raw, command):
    assert split_command(raw) == ("l4 us", command)


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("l4 Singapore vast \u2014spot for=2h --count 2", "l4 Singapore vast --spot for=2h --count 2"),
        ("l4 query='a -- b c'", "l4 query='a -- b c'"),
    ],
)
def test_a_request_stays_a_request(raw, text):
    assert split_command(raw) == (text, None)


@pytest.mark.parametrize(("command", "cause"), [("x" * 8001, "limit is 8000"), ("a\0b", "not text")], ids=len)
def test_a_bad_command_is_refused(command, cause):
    with pytest.raises(UsageError, match=cause):
        split_command(f"l4 -- {command}")


def test_a_preset_for_slack_is_journalled_by_name_alone():
    request = parse("preset=open", PRESETS, slack=True)
    assert request == request.public() and request.slack_preset == "open"
    assert parse("preset=open", PRESETS).startup_script == "/boot.sh"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("preset=closed", "slack = true"),
        ("preset=open metadata=c=d", "--metadata is not allowed"),
        ("preset=open startup-script=/etc/passwd", "--startup-script is not allowed"),
        ("preset=hooked", "--on-ready is not allowed"),
        ("preset=quoted", "true or false"),
    ],
)
def test_a_preset_opens_nothing_else_to_slack(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse(text, PRESETS, slack=True)
