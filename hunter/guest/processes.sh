# shellcheck shell=bash disable=SC2154,SC2034
# Finding and ending the processes of a try. No one sign finds them all: torchrun gives its workers sessions
# of their own, a daemon leaves its parent, and setproctitle overwrites the environment.

# A container shares its host's boot ID, so the start time of its first process is part of it.
this_boot() {
  local id stat
  read -r id < /proc/sys/kernel/random/boot_id
  read_stat 1
  boot=$id-${stat[19]}
} 2> /dev/null

# PID. Sets $stat to its state, parent, group, session and so on. The start time is at 19.
read_stat() {
  local line
  stat=()
  read -rd '' line < "/proc/$1/stat"
  read -ra stat <<< "${line##*) }"
  ((${#stat[@]}))
} 2> /dev/null

# TRY. Where cgroups can be made, links $1/cgroup to a new one, which launch.sh joins.
make_cgroup() {
  local parent
  parent=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  [[ -w $parent/cgroup.procs ]] && mkdir "$parent/gpu-hunter-$$" && ln -s "$parent/gpu-hunter-$$" "$1/cgroup"
} 2> /dev/null

# It stays for as long as it has a process.
remove_cgroup() { [[ ! -L $1/cgroup ]] || rmdir "$(readlink "$1/cgroup")"; } 2> /dev/null

# TRY. Prints the ID of its session, unless another process has been given that number since.
session_of() {
  local record=("$1"/session.*) leader started stat
  IFS=. read -r _ leader started <<< "${record[0]##*/}"
  if [[ -e ${record[0]} ]] && { ! read_stat "$leader" || [[ ${stat[19]} == "$started" ]]; }; then echo "$leader"; fi
}

# TRY PID... Prints the living processes of the try, with these and all descendants.
processes_of() {
  local try=$1 session pid file stat began_in is_growing=true
  local -A found=() parents=()
  read -r _ began_in < "$try/pid"
  [[ $began_in == "$boot" ]] || return 0
  session=$(session_of "$try")
  for pid in "${@:2}" $(cat "$try/cgroup/cgroup.procs"); do found[$pid]=1; done
  while IFS=/ read -r _ _ pid _; do found[$pid]=1; done < <(grep -lzxF "HUNTER_TRY=$try" /proc/[0-9]*/environ)
  for file in /proc/[0-9]*; do
    pid=${file##*/}
    if read_stat "$pid" && [[ ${stat[0]} != Z ]]; then
      parents[$pid]=${stat[1]}
      [[ ${stat[3]} != "$session" ]] || found[$pid]=1
    fi
  done
  while $is_growing; do
    is_growing=false
    for pid in "${!parents[@]}"; do
      if [[ ! ${found[$pid]} && ${found[${parents[$pid]}]} ]]; then found[$pid]=1 is_growing=true; fi
    done
  done
  for pid in "${!found[@]}"; do
    [[ ! ${parents[$pid]} ]] || echo "$pid"
  done
} 2> /dev/null

# TRY. SIGTERM, and SIGKILL after ten seconds. Fails if any is still there five seconds later.
end_processes() {
  local pids=() began=$SECONDS is_asked=false
  while mapfile -t pids < <(processes_of "$1" "${pids[@]}") && ((${#pids[@]})); do
    ((SECONDS - began <= 15)) || return 1
    $is_asked || signal TERM "${pids[@]}"
    is_asked=true
    ((SECONDS - began <= 10)) || signal KILL "${pids[@]}"
    sleep 0.1
  done
  remove_cgroup "$1"
  return 0
}

# NAME PID... What a command started with sudo can only be ended with sudo.
signal() {
  local pid
  for pid in "${@:2}"; do
    kill "-$1" "$pid" || [[ ! -e /proc/$pid ]] || sudo -n kill "-$1" "$pid"
  done
} 2> /dev/null
