# shellcheck shell=bash disable=SC2154,SC2034
# How a machine is being used, for watcher.sh. The load on its CPU, disks and network is averaged over windows.

driver_wait_s=${HUNTER_DRIVER_WAIT_S:-900}
cgroup=/sys/fs/cgroup
most_cores=5 # that $cpu_percent is a share of, so that one busy thread shows on a large machine
disk_bytes_per_s=500000 # these two are well above what logging and monitoring agents move
network_bytes_per_s=50000
chores='apt-daily apt-daily-upgrade dnf-automatic dnf-makecache fstrim fwupd-refresh google-osconfig-agent logrotate
  man-db packagekit snapd update-notifier-download'

begin_sampling() {
  driver=loading gpu_busy_at=null cpu_busy_at=null io_busy_at=null job_at=null chore_usec=0
  sample_chores
  was_loaded=false
  begin_window
}

# Sets $driver, and $unseen unless every GPU gave a figure.
sample_accelerators() {
  unseen=false
  case $accelerators in
    gpu) sample_gpus ;;
    tpu) driver=ok && sample_chips ;;
    none) driver=ok ;;
  esac
  if $unseen; then since=$now; fi
}

sample_gpus() {
  local percents
  if percents=$(timeout 25 nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits) || (($? == 14)); then
    percents=$(grep -v ^WARNING <<<"$percents") # exit code 14 warns of a card that works
    driver=ok
  else
    percents=
    if [ "$driver" != loading ] || ((now - booted >= driver_wait_s)); then driver=failed; fi
  fi
  if awk "\$1 + 0 >= $gpu_percent { busy = 1 } END { exit !busy }" <<<"$percents"; then gpu_busy_at=$now; fi
  if grep -qv '^ *[0-9]' <<<"$percents"; then unseen=true; fi # as under MIG
}

# Only a program that holds a TPU's chips can tell how busy they are, so holding them counts as work.
sample_chips() {
  if [ -n "$(find /proc/[0-9]*/fd \( -lname '/dev/accel[0-9]*' -o -lname '/dev/vfio/[0-9]*' \) -print -quit)" ]; then
    gpu_busy_at=$now
  fi
}

has_process() { grep -qszE "$1" /proc/[0-9]*/cmdline; } # a container may have no pgrep

sample_people() {
  logged_in=false
  # sshd is called `sshd: USER` or `sshd: USER@TERMINAL` from a login until its connection ends. Before a login it
  # has a word in brackets. `who` lists tmux's panes too, so it is asked only about consoles and mosh.
  if has_process '^sshd(-session)?: [^ []+ *$' || who | grep -qE ' tty|via mosh'; then logged_in=true; fi
  if has_process 'gpu-hunter-[j]ob'; then cpu_busy_at=$now job_at=$now; fi
}

# Prints the sum of an awk expression over the lines of these files that match a pattern.
sum() { cat /dev/null "${@:3}" | awk "$1 { n += $2 } END { printf \"%.0f\", n }"; }

# Notes whether the image's own updates and agents are at work. At rest they take far less than 0.2 s in a turn.
sample_chores() {
  local unit files=() earlier=$chore_usec
  for unit in $chores; do files+=("$cgroup/system.slice/$unit.service/cpu.stat"); done
  chore_usec=$(sum /^usage_usec/ "\$2" "${files[@]}")
  if ((chore_usec - earlier > 200000 || chore_usec < earlier)); then had_chores=true; fi
}

# Prints the CPU's microseconds, the disks' bytes and the network's bytes, so far.
# shellcheck disable=SC2016
counters() {
  local cpu disk network=0 file
  if $is_container; then # whose /proc counts the host's other tenants too
    cpu=$(sum /^usage_usec/ '$2' "$cgroup/cpu.stat")
    ((cpu)) || cpu=$(sum 'NR == 1' '$1 / 1000' "$cgroup"/{cpuacct,"cpu,cpuacct"}/cpuacct.usage)
    disk=$(sum '$2 ~ /^rbytes=/' 'substr($2, 8) + substr($3, 8)' "$cgroup/io.stat")
    ((disk)) || disk=$(sum /^Total/ '$2' "$cgroup/blkio/blkio.throttle.io_service_bytes")
  else
    cpu=$(sum '/^cpu /' '($2 + $3 + $4 + $7 + $8) * 10000' /proc/stat)
    disk=$(sum '$3 ~ /^([sv]d[a-z]+|nvme[0-9]+n[0-9]+)$/' '($6 + $10) * 512' /proc/diskstats)
  fi
  for file in /sys/class/net/*/statistics/[rt]x_bytes; do
    [[ $file == */lo/* ]] || network=$((network + $(<"$file") + 0))
  done
  echo "$cpu $disk $network"
}

begin_window() {
  window_at=$now had_chores=false
  read -r cpu_before disk_before network_before < <(counters)
}

# Sets $cpu_loaded and $io_loaded for the window so far. Succeeds if either is true.
measure_load() {
  local cpu disk network cores seconds=$((now - window_at))
  cpu_loaded=false io_loaded=false
  ((seconds > 0)) || return
  read -r cpu disk network < <(counters)
  cores=$(grep -c '^cpu[0-9]' /proc/stat)
  cores=$((cores < 1 ? 1 : cores > most_cores ? most_cores : cores))
  if awk "BEGIN { exit !($((cpu - cpu_before)) >= $cpu_percent * 10000 * $cores * $seconds) }"; then cpu_loaded=true; fi
  if ((disk - disk_before >= disk_bytes_per_s * seconds)); then io_loaded=true; fi
  if ((network - network_before >= network_bytes_per_s * seconds)); then io_loaded=true; fi
  $cpu_loaded || $io_loaded
}

# Load during the image's chores is not counted as work. It may hide some, so $was_loaded still puts off a stop.
end_window() {
  was_loaded=false
  if measure_load; then was_loaded=true; fi
  if $cpu_loaded && ! $had_chores; then cpu_busy_at=$now; fi
  if $io_loaded && ! $had_chores; then io_busy_at=$now; fi
  begin_window
}
