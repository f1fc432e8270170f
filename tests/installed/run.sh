#!/bin/bash
# Runs in the emulated host. Installs the package, and runs the tests that $SUITE names.
set -eu
cd /lab
export PYTHONPATH=/lab/tests:/lab/sdk POSTERN_PROGRAMS=/usr/bin HOME=/root
mapfile -t arguments < <(grep . arguments)
status=0

# The host has no network device, so it counts as a sealed lab itself.
test_service() {
    mkdir -p /run/lab
    POSTERN_LAB=sealed python3 -m pytest --tb=short "$@" || status=1
}

test_programs() {
    python3 -m lab.seal python3 -m pytest --tb=short "$@" || status=1
}

echo "Linux $(uname -r), $(systemctl --version | head -n 1), $(stat -fc %T /sys/fs/cgroup)"
case $SUITE in
service)
    dpkg --install postern.deb
    test_service tests/installed/test_service.py
    ((${#arguments[@]} > 0)) || arguments=(
        tests/system/network/test_{dns,connections,http,tunnels}.py
        tests/system/attach/test_{yard,tap,in_place,pod_network}.py
        tests/system/attach/gvisor.py
        tests/system/host/test_confinement.py
        tests/system/sandbox/test_process_isolation.py
        # Skip two of the four attach modes to save time, and the clients that the host lacks.
        -k 'not ([tap or [routed or musl or ssh or psql)'
    )
    test_programs "${arguments[@]}"
    ;;
kvm)
    dpkg --install postern.deb
    ((${#arguments[@]} > 0)) ||
        POSTERN_ACCEL=kvm test_programs -v tests/system/stored/upgrade.py -k 'not process and not volume'
    test_service -v tests/installed/test_kvm.py -k 'not after_a_reboot' "${arguments[@]}"
    ;;
kvm_after_reboot)
    systemctl start postern
    test_service -v tests/installed/test_kvm.py -k after_a_reboot
    ;;
esac
sync
((status > 0)) || echo "All passed"
