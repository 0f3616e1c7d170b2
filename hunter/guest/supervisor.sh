#!/bin/bash
# A supervisor's startup script. It takes up the runs that a reboot cut off: see `keep` in host.sh.
for keeper in /{root,home/*}/.local/state/gpu-hunter/via/keeper; do
  [[ -e $keeper ]] || continue
  as_owner=()
  [[ -O $keeper ]] || as_owner=(runuser -u "$(stat -c %U "$keeper")" --)
  setsid "${as_owner[@]}" bash "$keeper" gpu-hunter-job < /dev/null > /dev/null 2>&1 &
done
