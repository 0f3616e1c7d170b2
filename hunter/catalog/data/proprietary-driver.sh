#!/bin/bash
# The default image ships NVIDIA's open kernel modules, which cannot drive a V100 or P4. Swap them for
# Ubuntu's signed proprietary ones. Safe to run at every boot: it does nothing once the GPU answers.
set -euo pipefail
nvidia-smi >/dev/null 2>&1 && exit 0
export DEBIAN_FRONTEND=noninteractive
apt=(apt-get -y -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 --allow-change-held-packages)
modules=linux-modules-nvidia-580-server
"${apt[@]}" update
# The second package follows later kernels.
"${apt[@]}" install "$modules-$(uname -r)" "$modules-gcp"
"${apt[@]}" remove "^$modules-open-.*"
depmod -a
modprobe nvidia
