#!/bin/bash
# debian13.sh ROOT PYTEST_ARGS...
# Runs in the lab. Makes ROOT the root directory, builds there, and runs the unit and system tests.
set -eu
root=$1 downloads=$POSTERN_BUILD/lab
shift

# Not a chroot, in which neither bubblewrap nor the lab's own namespaces would work.
mount --bind "$root" "$root"
for name in proc sys dev; do
    mount --rbind "/$name" "$root/$name"
done
for name in authority mirror node conda git; do
    [[ -d $downloads/$name ]] || continue
    # conda's programs have their own path built in, so each is at both.
    for place in "$root/work/postern/build/lab/$name" "$root$downloads/$name"; do
        mkdir -p "$place"
        mount --bind "$downloads/$name" "$place"
    done
done
cd "$root"
pivot_root . .
umount --lazy .
cd /work/postern
export POSTERN_BUILD=$PWD/build PYTHONPATH=$PWD/tests:$PWD:$PWD/sdk HOME=/root
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
unset RUSTUP_HOME JAVA_HOME GOROOT

[[ -f build/asan/build.ninja ]] ||
    meson setup build/asan -Db_sanitize=address,undefined -Doptimization=1 -Dwerror=true \
        -Dtests=true -Db_lto=false >/dev/null
ninja -k 0 --quiet -C build/asan
if (($# > 0)); then
    exec python3 -m lab.seal python3 -m pytest "$@"
fi

claims=$(mktemp -d)
tests=(python3 -m lab.seal python3 -m pytest --claims "$claims" tests/unit tests/system)
status=0
"${tests[@]}" >"$claims/first.log" 2>&1 &
"${tests[@]}" --vms-last || status=1
wait $! || status=1
cat "$claims/first.log"
rm -r "$claims"
exit "$status"
