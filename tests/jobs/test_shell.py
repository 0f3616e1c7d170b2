import subprocess

from hunter.jobs import shell


def start(call):
    return subprocess.Popen(
        ["bash", "-c", f"{call}; echo answered"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def test_a_long_call_that_arrives_in_part_is_not_run():
    call, [data] = shell.long_call("echo ran\necho whole")
    assert start(call).communicate(data)[0] == b"ran\nwhole\nanswered\n"
    assert b"ran" not in start(call).communicate(data[:-5])[0]


def test_a_shell_whose_long_call_stalls_ends_without_an_answer(monkeypatch):
    monkeypatch.setattr(shell, "_SILENCE_S", 0.1)
    call, _ = shell.long_call("echo ran")
    with start(call) as bash:
        bash.wait(30)
        assert bash.stdout.read() == b""
