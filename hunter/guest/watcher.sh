#!/bin/bash
# GPU Hunter's reporter. At each boot it starts watching this machine's use in the background, then runs
# your own startup script, which is in the metadata under hunter-startup-script.
#
# It switches the machine off if that was never handed over or used (hunter-unclaimed-after), or if it has been
# idle for as long as its mark says (hunter-mark). In any doubt the machine stays on.

metadata="http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1"
sample_s=${HUNTER_SAMPLE_S:-5}
driver_wait_s=${HUNTER_DRIVER_WAIT_S:-900}
proc_stat=${HUNTER_PROC_STAT:-/proc/stat}
memory=/var/lib/gpu-hunter
boot_s=300 # for this long after the driver first works, CPU load is taken for booting
lock=${HUNTER_LOCK:-/run/gpu-hunter-reporter.lock}

ask() { curl --silent --fail --noproxy '*' --max-time 10 -H 'Metadata-Flavor: Google' "$@"; }

sample_gpus() {
  local percents
  if percents=$(timeout 30 nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits) || (($? == 14)); then
    percents=$(grep -v ^WARNING <<<"$percents") # exit code 14 warns of a card that works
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

sample_people() {
  logged_in=false
  # An editor's SSH connection has no terminal, so `who` does not list it.
  if [ -n "$(who)" ] || pgrep -f '^sshd(-session)?: [^ ]+@' >/dev/null; then logged_in=true; fi
  if pgrep -f 'gpu-hunter-[j]ob' >/dev/null; then cpu_busy_at=$now job_at=$now; fi
}

# Prints a metadata item, or nothing if there is none. Fails if that cannot be told.
item() {
  local reply
  reply=$(curl --silent --noproxy '*' --max-time 5 -H 'Metadata-Flavor: Google' -w '\n%{http_code}' "$metadata/instance/$1")
  case ${reply##*$'\n'} in
    200) printf %s "${reply%$'\n'*}" ;;
    404) ;;
    *) return 1 ;;
  esac
}

# Prints a number from a line of name=value words, if the line names this very machine.
field() {
  if [[ " $1 " == *" id=$id "* && " $1 " =~ \ $2=([0-9]{1,20})\  ]]; then echo "${BASH_REMATCH[1]}"; fi
}

claim() { claimed=true && mkdir -p "$memory" && touch "$memory/$id.claimed"; }

# Sets `why` to the reason to switch off now, if there is one. Fails in doubt.
judge() {
  local mark lease limit idle keep until
  why=
  [ -n "$id" ] || id=$(item id) || return
  [[ $id =~ ^[0-9]+$ ]] && mark=$(item attributes/hunter-mark) || return
  if [ -e "$memory/$id.claimed" ]; then claimed=true; fi
  if [ -n "$(field "$mark" id)" ]; then
    $claimed || claim
    idle=$(field "$mark" idle) keep=$(field "$mark" keep)
    if [ -n "$idle" ] && ((now >= ${keep:-0} && now - quiet_since >= idle)); then why=idle; fi
  elif $used; then
    $claimed || claim
  elif ! $claimed; then
    limit=$(item attributes/hunter-unclaimed-after) || return
    [[ $limit =~ ^[1-9][0-9]{0,11}$ ]] && ((now - sure_since >= limit)) || return 0
    lease=$(item attributes/hunter-lease) || return
    until=$(field "$lease" until)
    if ((now >= ${until:-0})); then why=unclaimed; fi
  fi
}

note_use() {
  if $logged_in || [ "$gpu_busy_at" = "$now" ] || [ "$job_at" = "$now" ]; then used=true quiet_since=$now; fi
  if [ "$cpu_busy_at" = "$now" ]; then
    quiet_since=$now
    if [ -n "$driver_at" ] && ((now - driver_at > boot_s)); then used=true; fi
  fi
}

record() { ask -X PUT "$metadata/instance/guest-attributes/gpu-hunter/off" --data "id=$id why=$1 at=$now"; }

consider_switching_off() {
  if [ "$driver" = ok ]; then driver_at=${driver_at:-$now}; else quiet_since=$now; fi
  if [ "$driver" = failed ] || [ "$since" = "$now" ]; then sure_since=$now quiet_since=$now; fi
  note_use
  judge || return
  [ -n "$why" ] && [ "$driver" = ok ] || return
  sample_cpu && note_use && judge && [ -n "$why" ] || return
  # The hunter writes the mark and then reads the record, so this writes the record and then reads the mark.
  record "$why"
  sample_gpus && sample_people && note_use
  if judge && [ -n "$why" ] && [ "$driver" = ok ]; then
    poweroff
    sleep 120
  fi
  record none
}

publish() {
  ask -X PUT "$metadata/instance/guest-attributes/gpu-hunter/report" --data \
    "{\"at\":$now,\"since\":$since,\"driver\":\"$driver\",\"gpu_busy_at\":$gpu_busy_at,\"cpu_busy_at\":$cpu_busy_at,\"logged_in\":$logged_in}" &&
    published=$driver
}

watch() {
  flock --nonblock 9 || return # one reporter, even if the startup scripts are run again
  local now booted since before turn
  local driver=loading published=none gpu_busy_at=null cpu_busy_at=null busy_before=0 all_before=0
  local logged_in job_at=null id="" why used=false claimed=false driver_at="" quiet_since sure_since
  booted=$(date +%s)
  since=$booted before=$booted quiet_since=$booted sure_since=$booted
  for ((turn = 0; ; turn++)); do
    now=$(date +%s)
    if ((now - before > 300 || now < before)); then since=$now; fi # suspended, or the clock was set
    if ((now - before > 60)); then sure_since=$now quiet_since=$now; fi # use may have gone unseen
    before=$now
    sample_gpus
    sample_people
    if ((turn % 12 == 0)); then sample_cpu; fi
    if ((turn % 12 == 0)) || [ "$driver" != "$published" ]; then publish; fi
    consider_switching_off
    sleep "$sample_s"
  done
}

# The command hunter-index. Only a machine that was kept has an index, so on a duplicate it never returns.
index() {
  local id mark
  until id=$(item id) && mark=$(item attributes/hunter-mark) && field "$mark" index | grep .; do sleep "$sample_s"; done
}

if mkdir -p "$memory/bin" 2>/dev/null; then
  { echo '#!/bin/bash' && declare -p metadata sample_s && declare -f item field index && echo index; } >"$memory/bin/hunter-index"
  chmod +x "$memory/bin/hunter-index"
  export PATH=$PATH:$memory/bin
fi

watch 9>"$lock" </dev/null >/dev/null 2>&1 &

# A machine's startup script hides the project's, so run that one where the machine has none of its own.
script=$(mktemp)
trap 'rm -f "$script"' EXIT
if ask --retry 5 -o "$script" "$metadata/instance/attributes/hunter-startup-script" ||
  ask --retry 5 -o "$script" "$metadata/project/attributes/startup-script"; then
  chmod +x "$script"
  "$script"
fi
