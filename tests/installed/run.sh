#!/bin/bash
# Runs in the guest. Installs the package, tests its service, and then runs some of the system tests
# against the installed programs.
set -eu
cd /lab
export PYTHONPATH=/lab/tests:/lab/sdk POSTERN_PROGRAMS=/usr/bin HOME=/root

echo "Linux $(uname -r), $(systemctl --version | head -n 1), $(stat -fc %T /sys/fs/cgroup)"
dpkg --install postern.deb
mapfile -t arguments < <(grep . arguments)
status=0
# The guest has no network device, so it counts as a sealed lab.
mkdir /run/lab
POSTERN_LAB=sealed python3 -m pytest --tb=short tests/installed || status=1
((${#arguments[@]} > 0)) || arguments=(
    tests/system/network/test_{dns,connections,http,tunnels}.py
    tests/system/attach/test_{yard,tap,in_place}.py
    tests/system/host/test_confinement.py
    tests/system/sandbox/test_process_isolation.py
    # Skip two of the four attach modes to save time, and the clients that the guest lacks.
    -k 'not ([tap or [routed or musl or ssh or psql)'
)
python3 -m lab.seal python3 -m pytest --tb=short "${arguments[@]}" || status=1
((status > 0)) || echo "All passed"
