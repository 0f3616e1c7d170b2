# shellcheck shell=bash disable=SC2154,SC2034
# Starting, following and ending one run of a command, called a try. Each function that the hunter calls
# prints any data on stdout, and leaves its answer in $reply.
#
# The caller sets $here, the job's folder; $work, where commands run; and $setup, the name of the set-up's
# try, if there is one. A try has a folder under $here. Most files in it are empty, since a name can be
# written even on a full disk:
#
#   pid        the runner's process and boot; only one runner can make it
#   log        the command's output
#   began      the command itself was started
#   exit.N     its exit code, made once its files are on the disk
#   unstarted  it ended without `began`
#   cut, full, oom   part of the log is lost; the disk was full; the kernel killed something for memory
#   volatile   a set-up left something that a boot takes away

fail() { reply="error ${1//$'\n'/ }"; }

# Exit code 14 is a warning about a card that works.
driver() {
  local try=$here/driver words=(nvidia-smi --query-gpu=name '--format=csv,noheader') work=$HOME setup=
  mkdir -p "$try" || { fail "Cannot make $try. Is the disk full?"; return; }
  timeout 60 bash --norc -c "$(launch_script)" < /dev/null > /dev/null 2>&1
  case $? in
    0 | 14) reply=yes ;;
    *) reply=no ;;
  esac
}

launch_script() {
  printf '_hunter_%s=%q\n' try "$try" work "$work" here "$here" setup "${setup:+$here/$setup}"
  printf '_hunter_words=(%s)\n%s\n' "$(printf '%q ' "${words[@]}")" "$launcher"
}

# NAME OWNER WORD..., with the command's variables in $passed. Safe to repeat.
# OWNER is the number of a list's item, which gets the folder to itself, or else empty.
start() {
  local try=$here/$1 owner=$2 words=("${@:3}") said turn
  said=$({
    mkdir -p "$try" "$work" &&
      write_whole "$try/launch" launch_script &&
      write_whole "$try/gpu-hunter-job" runner_script &&
      export "${passed[@]/#/HUNTER_PASS_}" &&
      setsid -f bash --norc "$try/gpu-hunter-job" < /dev/null > /dev/null 2>&1
  } 2>&1) || { fail "$said"; return; }
  reply=ok
  for ((turn = 0; turn < 3000; turn++)); do
    [[ -e $try/pid ]] && return
    sleep 0.01
  done
  fail "the command's runner did not start. Is the disk full?"
}

# FILE COMMAND. An earlier start of the same try may be reading the file.
write_whole() { "$2" > "$1.$$" && mv "$1.$$" "$1"; }

runner_script() {
  declare -p here work setup try owner
  [[ ! $owner ]] || declare -p paths fetches_changes unsafe version is_borrowed
  declare -f
  echo run
}

# The process named gpu-hunter-job, which the machine's watcher counts as work.
# A shutdown's SIGTERM ends it, so a command that saves and exits 0 on that signal leaves no exit code.
run() {
  local code drainer kills_before mounts_before
  this_boot
  echo "$$ $boot" > "$try/pid.$$" && ln "$try/pid.$$" "$try/pid" || exit
  sync "$try/pid" "$try"
  exec 3> >(drain)
  drainer=$!
  kills_before=$(memory_kills)
  mounts_before=$(lasting_mounts)
  if [[ ! $owner ]] || take_over_folder >&3 2>&3; then
    make_cgroup "$try"
    HUNTER_TRY=$try setsid bash --norc "$try/launch" >&3 2>&3 3>&-
    code=$?
  fi
  exec 3>&-
  wait_briefly_for "$drainer"
  remove_cgroup "$try"
  [[ -e $try/began ]] || { : > "$try/unstarted"; exit; }
  ((code == 0)) || note_causes
  [[ $try != "$here/$setup" ]] || note_what_a_boot_undoes
  ((code == 129 || code == 143)) && sleep 2 # the shutdown's signal may not have come here yet
  sync -f "$work" "$try"
  is_shutting_down && exit
  : > "$try/exit.$code"
  sync "$try"
}

# Copies a pipe to the log. It outlasts a full disk and a shutdown's signal, as the command would otherwise
# die at its next line of output. Its name differs from the runner's, since a daemon may keep it alive.
drain() {
  # shellcheck disable=SC2016
  exec setsid bash --norc -c 'trap "" TERM HUP; until cat; do : > "$1/cut"; done' gpu-hunter-log "$try" >> "$try/log"
}

# The drainer ends when the pipe closes, and a process left in the background may hold that open.
wait_briefly_for() {
  local turn
  for ((turn = 0; turn < 200; turn++)); do
    kill -0 "$1" || return
    sleep 0.01
  done
}

is_shutting_down() { [[ -d /run/systemd/system && $(systemctl is-system-running) == stopping ]]; }

# A container has a count of its own, and sees its host's in /proc/vmstat.
memory_kills() { grep -hsm 1 '^oom_kill ' /sys/fs/cgroup/memory.events /proc/vmstat | head -n 1; }

note_causes() {
  [[ $(memory_kills) == "$kills_before" ]] || : > "$try/oom"
  if (($(df -k --output=avail "$work" | tail -n 1) < 1024)) || tail -c 4096 "$try/log" | grep -q 'No space left on device'; then
    : > "$try/full"
  fi
}

note_what_a_boot_undoes() {
  if [[ $(lasting_mounts) != "$mounts_before" || $(processes_of "$try") || $(local_ssd_file -newer "$try/pid") ]]; then
    : > "$try/volatile"
  fi
}

# Prints every mount point, each ending in NUL.
mount_points() {
  local point
  while read -r _ point _; do printf '%b\0' "${point//\\/\\0}"; done < /proc/self/mounts
}

# Without those that logins and the system's updates make and remove.
lasting_mounts() { mount_points | tr '\0' '\n' | grep -Ev '^/(run/(user|snapd|credentials)|snap|proc|sys)/'; }

# Why the machine's watcher cannot switch it off, if it has said so.
stays_on() { reply=$(head -c 20 /var/lib/gpu-hunter/unable 2> /dev/null); reply="because ${reply//[^a-z]/}"; }

local_ssd() { if [[ $(local_ssd_file -true) ]]; then reply=yes; else reply=no; fi; }

# TRY. Sets $reply and $pid. It looks for the runner before the exit code, so as not to miss an end just now.
inspect() {
  local began_in line=() ended
  [[ -e $1/pid ]] || { reply=absent; return; }
  read -r pid began_in < "$1/pid"
  mapfile -d '' line < "/proc/$pid/cmdline"
  ended=("$1"/exit.*)
  if [[ -e $1/volatile && $began_in != "$boot" ]]; then
    reply=rebooted
  elif [[ -e ${ended[0]} ]]; then
    reply="exited ${ended[0]##*.}"
  elif [[ $pid != 0 && $began_in != "$boot" ]]; then
    reply=rebooted
  elif [[ -e $1/unstarted ]]; then
    reply=unstarted
  elif [[ " ${line[*]} " == *" $1/gpu-hunter-job "* ]]; then
    reply=running
  else
    reply=killed
  fi
} 2> /dev/null

log_size() { stat -c %s "$1/log" 2> /dev/null || echo 0; }

# NAME OFFSET TURNS. Prints the log from OFFSET, after waiting up to TURNS twentieths of a second for news.
follow() {
  local try=$here/$1 turn pid size sign
  for ((turn = 1; turn <= $3; turn++)); do
    inspect "$try"
    [[ $reply == running ]] || break
    ((turn % 5 == 0)) && (($(log_size "$try") > $2)) && break
    read -r -t 0.05 _ || (($? > 128)) || exit # a pause that starts no process, and notices a hang-up
  done
  inspect "$try"
  if [[ ($reply == rebooted || ($is_node && $reply =~ ^(killed|exited\ [1-9]))) && $(files_newer_than "$try/pid" | head -c 1) ]]; then reply+=" wrote"; fi
  for sign in cut full oom; do
    [[ ! -e $try/$sign ]] || reply+=" $sign"
  done
  size=$(log_size "$try")
  ((size <= $2)) || tail -c "+$(($2 + 1))" "$try/log" | head -c $((size - $2))
}

# NAME. The runner goes first, so that it records no exit code. A start that is still on its way is barred.
stop() {
  local try=$here/$1 pid
  mkdir -p "$try" && (set -C && echo 0 > "$try/pid") 2> /dev/null
  inspect "$try"
  [[ $reply == running ]] && kill -KILL "$pid"
  if end_processes "$try"; then reply=ok; else fail "Some of the command's processes cannot be ended."; fi
}

forget() {
  rm -rf "${here:?}/$1"
  reply=ok
}
