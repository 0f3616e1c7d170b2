# shellcheck shell=bash disable=SC2154,SC2034
# GPU Hunter's watcher: when a machine switches itself off. In doubt about the mark, or about use, it stays on.
#
#   unclaimed   it has had no mark, login or work for $unclaimed_s
#   idle        it is marked, and has had no login or work for $idle_stop_s
#   expired     it has run for $run_for_s, whatever it is doing
#
# A limit of 0 is never. Each cloud's script supplies $read_every_s and three functions:
#
#   read_mark          sets $id, $marked, $keep and $lease, and fails in doubt
#   publish KEY TEXT   for the hunter to read
#   switch_off WHY     fails if the machine stays on
#
# read_mark and switch_off set $unable if the machine lacks the means.

sample_s=${HUNTER_SAMPLE_S:-5}
memory=/var/lib/gpu-hunter
boot_s=300 # for this long after the driver first works, load is taken for booting
claiming_windows=3 # a shorter burst of load may be the image's own

claim() { $claimed || { claimed=true read_at=0 && touch "$memory/$id.claimed"; }; }

note_use() {
  if $logged_in; then used=true; fi
  if $logged_in || [ "$gpu_busy_at" = "$now" ] || [ "$job_at" = "$now" ]; then quiet_since=$now; fi
  # Every duplicate of a copied disk runs whatever that disk starts at boot.
  $is_copy && return
  if [ "$gpu_busy_at" = "$now" ] || [ "$job_at" = "$now" ]; then used=true; fi
  if ((loaded_windows >= claiming_windows)); then used=true; fi
}

end_window_if_due() {
  local limit_s=$unclaimed_s
  if $marked; then limit_s=$idle_stop_s; fi
  ((now - window_at >= 60 || (limit_s > 0 && now - window_at >= limit_s / 2))) || return 0
  end_window
  if [ "$cpu_busy_at" = "$now" ] || [ "$io_busy_at" = "$now" ]; then
    quiet_since=$now
    if [ -n "$driver_at" ] && ((now - driver_at > boot_s)); then ((loaded_windows++)); fi
  else
    loaded_windows=0
  fi
}

look() {
  read_at=$now mark_known=false
  read_mark || return
  mark_known=true
  if [ -e "$memory/$id.claimed" ]; then claimed=true; fi
  if $marked; then claim; fi
}

# Sets $why, and succeeds, if by all that is known the machine should switch off now.
is_due() {
  $mark_known || return
  if $marked; then
    why=idle
    ((idle_stop_s > 0 && now >= keep && now - quiet_since >= idle_stop_s)) || return
    ! $spares_ssd || [ -z "$(local_ssd_file -true)" ] || return
  else
    why=unclaimed
    ! $claimed && ! $used || return
    ((unclaimed_s > 0 && now >= lease && now - sure_since >= unclaimed_s)) || return
  fi
}

is_at_work() {
  if ! $marked && $is_copy; then return 1; fi
  $was_loaded || measure_load
}

record() { publish off "id=$id why=$1 at=$now"; }

consider_switching_off() {
  local why recorded
  ((now >= try_at)) && is_due && ! is_at_work || return
  # The hunter writes the mark and then reads the record, so this writes the record and then reads the mark.
  recorded=$why
  record "$why"
  sample_use
  if look && is_due && [ "$why" = "$recorded" ]; then
    switch_off "$why" && sleep 120
    try_at=$((now + 60))
  fi
  record none
}

# A machine that restarts keeps its end, unless that has passed: then somebody wants it again.
set_end() {
  ends_at=$(cat "$memory/ends-at")
  if ! [[ $ends_at =~ ^[0-9]+$ ]] || ((ends_at <= booted)); then ends_at=$((booted + run_for_s)); fi
  echo "$ends_at" >"$memory/ends-at"
}

end_if_expired() {
  ((run_for_s > 0 && now >= ends_at && now >= try_at)) || return
  switch_off expired && sleep 120
  try_at=$((now + 60))
}

sample_use() {
  sample_accelerators
  sample_people
  # Unseen GPUs may be at work, but none can be under a broken driver on a machine that nobody has claimed.
  if [ "$since" = "$now" ]; then quiet_since=$now; fi
  if [ "$driver" = ok ] && $unseen; then sure_since=$now; fi
  if [ "$driver" != loading ]; then driver_at=${driver_at:-$now}; fi
  note_use
}

report() {
  local use="\"gpu_busy_at\":$gpu_busy_at,\"cpu_busy_at\":$cpu_busy_at,\"io_busy_at\":$io_busy_at,\"logged_in\":$logged_in"
  ((turn % 12 == 0)) || [ "$driver $unable" != "$reported" ] || return
  echo "$unable" >"$memory/unable" # which a job reads
  publish report "{\"at\":$now,\"since\":$since,\"driver\":\"$driver\",$use,\"unable\":\"$unable\"}" &&
    reported="$driver $unable"
}

watch() {
  flock --nonblock 9 || return # one watcher, even if the startup scripts are run again
  local turn now booted since before quiet_since sure_since ends_at driver_at="" loaded_windows=0
  local id="" marked=false keep=0 lease=0 mark_known=false read_at=0 try_at=0 unable=""
  local used=false claimed=false reported=""
  mkdir -p "$memory"
  booted=$(date +%s)
  now=$booted since=$booted before=$booted quiet_since=$booted sure_since=$booted
  set_end
  begin_sampling
  for ((turn = 0; ; turn++)); do
    now=$(date +%s)
    if ((now - before > 300 || now < before)); then since=$now; fi # suspended, or the clock was set
    if ((now - before > 60 || now < before)); then sure_since=$now quiet_since=$now read_at=0 try_at=0; fi
    before=$now
    sample_chores
    if ((now - read_at >= read_every_s)); then look; fi
    end_window_if_due
    sample_use
    if $used && [ -n "$id" ]; then claim; fi
    report
    end_if_expired
    consider_switching_off
    sleep "$sample_s"
  done
}

start_watching() { watch 9>/run/gpu-hunter-reporter.lock </dev/null >/dev/null 2>&1 & }
