#!/bin/bash
# GPU Hunter's reporter. At each boot it starts watching this machine's use in the background, then runs
# your own startup script, which is in the metadata under hunter-startup-script.

metadata="http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1"
sample_s=${HUNTER_SAMPLE_S:-10}
driver_wait_s=${HUNTER_DRIVER_WAIT_S:-900}
proc_stat=${HUNTER_PROC_STAT:-/proc/stat}
lock=${HUNTER_LOCK:-/run/gpu-hunter-reporter.lock}

ask() { curl --silent --fail --noproxy '*' --max-time 10 -H 'Metadata-Flavor: Google' "$@"; }

sample_gpus() {
  local percents
  if percents=$(timeout 30 nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits); then
    driver=ok
  else
    percents=
    if [ "$driver" != loading ] || ((now - booted >= driver_wait_s)); then driver=failed; fi
  fi
  if awk '$1 + 0 >= @GPU_PERCENT@ { busy = 1 } END { exit !busy }' <<<"$percents"; then gpu_busy_at=$now; fi
  # A GPU that gives no figure, as under MIG, is not being watched.
  if grep -qv '^ *[0-9]' <<<"$percents"; then since=$now; fi
}

sample_cpu() {
  local user nice system idle iowait irq softirq busy all
  read -r _ user nice system idle iowait irq softirq _ <"$proc_stat"
  busy=$((user + nice + system + irq + softirq))
  all=$((busy + idle + iowait))
  if ((all > all_before)) &&
    awk "BEGIN { exit !(100 * $((busy - busy_before)) >= @CPU_PERCENT@ * $((all - all_before))) }"; then
    cpu_busy_at=$now
  fi
  busy_before=$busy all_before=$all
}

publish() {
  local logged_in=false
  # An editor's SSH connection has no terminal, so `who` does not list it.
  if [ -n "$(who)" ] || pgrep -f '^sshd(-session)?: [^ ]+@' >/dev/null; then logged_in=true; fi
  ask -X PUT "$metadata/instance/guest-attributes/gpu-hunter/report" --data \
    "{\"at\":$now,\"since\":$since,\"driver\":\"$driver\",\"gpu_busy_at\":$gpu_busy_at,\"cpu_busy_at\":$cpu_busy_at,\"logged_in\":$logged_in}" &&
    published=$driver
}

watch() {
  flock --nonblock 9 || return # one reporter, even if the startup scripts are run again
  local now booted since before turn
  local driver=loading published=none gpu_busy_at=null cpu_busy_at=null busy_before=0 all_before=0
  booted=$(date +%s)
  since=$booted before=$booted
  for ((turn = 0; ; turn++)); do
    now=$(date +%s)
    if ((now - before > 300 || now < before)); then since=$now; fi # suspended, or the clock was set
    before=$now
    sample_gpus
    if ((turn % 6 == 0)); then sample_cpu; fi
    if ((turn % 6 == 0)) || [ "$driver" != "$published" ]; then publish; fi
    sleep "$sample_s"
  done
}

watch 9>"$lock" </dev/null >/dev/null 2>&1 &

# A machine's startup script hides the project's, so run that one where the machine has none of its own.
script=$(mktemp)
trap 'rm -f "$script"' EXIT
if ask --retry 5 -o "$script" "$metadata/instance/attributes/hunter-startup-script" ||
  ask --retry 5 -o "$script" "$metadata/project/attributes/startup-script"; then
  chmod +x "$script"
  "$script"
fi
