"""What use.sh makes of a real sshd, tmux and download, among processes and on a network of their own.

It holds no way to switch a machine off, and that network has only a loopback device.
"""

import os
import shutil
import subprocess
import sys

import pytest

from hunter import guest
from tests.jobs.test_login import SSHD, Server

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, (SSHD or "sshd", "tmux", "ip", "curl", "unshare"))),
    reason="needs tmux, and root to run sshd in namespaces",
)

STORY = r"""
mount -t tmpfs none /run && mkdir /run/sshd && touch /run/utmp && chmod 666 /run/utmp &&
  mount -t tmpfs none /var/log && ip link set lo name wire && ip link set wire up &&
  mount -t sysfs none /sys || exit
is_container=false cpu_percent=10
export TERM=xterm
disk_bytes_per_s=99999999999 # the disks are this computer's
wait_for() { for _ in {1..1200}; do "$@" && return; sleep 0.05; done; echo "never: $*"; }
is_logged_in() { sample_people; $logged_in; }
is_alone() { ! is_logged_in; }
options="-F ssh_config -o StrictHostKeyChecking=no -o LogLevel=ERROR"
traffic_of() { now=0; begin_window; "$1"; now=1; measure_load; echo "$1: $io_loaded"; }

truncate -s 300K data
"$PYTHON" -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &
"$SSHD" -D -f sshd_config &
wait_for curl -so /dev/null http://127.0.0.1:8000/
wait_for ssh $options 127.0.0.1 true
wait_for is_alone

exec 7<>"/dev/tcp/127.0.0.1/$PORT" && read -r _ <&7
sample_people; echo "a port scanner: $logged_in"
exec 7>&-

for how in "-N -L 8001:127.0.0.1:8000 127.0.0.1" "127.0.0.1 sleep 60" \
  "-tt 127.0.0.1 tmux -S /run/tmux new sleep 60"; do
  ssh $options $how < <(sleep 60) >/dev/null 2>&1 &
  wait_for is_logged_in
  [[ $how != *tmux* ]] || wait_for eval 'who | grep -q tmux'
  sleep 0.3; sample_people; echo "ssh ${how%% *}: $logged_in"
  kill $!
  wait_for is_alone
done
sample_people; echo "$(who | grep -c tmux) detached pane: $logged_in"

# Each window counts as one second however long it takes, so a busy computer changes nothing.
quiet() { curl -so /dev/null http://127.0.0.1:8000/story; }
download() {
  tmux -S /run/tmux new -d 'curl -so part http://127.0.0.1:8000/data && mv part got'
  wait_for test -e got
}
traffic_of quiet
traffic_of download
"""


def test_a_connection_and_a_download_are_use_and_a_detached_tmux_is_not(tmp_path):
    server = Server(tmp_path)
    (tmp_path / "story").write_text(guest.script("use") + STORY)
    sandbox = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
    env = {"PATH": os.environ["PATH"], "SSHD": SSHD, "PYTHON": sys.executable, "PORT": str(server.port)}
    done = subprocess.run(
        [*sandbox, "bash", "story"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=90
    )
    assert done.stdout.splitlines() == [
        "a port scanner: false",
        "ssh -N: true",
        "ssh 127.0.0.1: true",
        "ssh -tt: true",
        "1 detached pane: false",
        "quiet: false",
        "download: true",
    ], done.stderr
