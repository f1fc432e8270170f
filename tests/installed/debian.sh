# shellcheck shell=bash
# Sourced by ./dev. Builds Debian root file systems, for the checks that need another release, a
# fresh system or systemd.

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands $(REPO_URI), not the shell
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1
}

# make_root DIRECTORY SUITE PACKAGE...
# Downloads a root outside the lab. Does nothing if the suite and the packages are unchanged.
make_root() {
    local root=$1 suite=$2 mirror
    shift 2
    [[ $(cat "$root.stamp" 2>/dev/null) != "$suite $*" ]] || return 0
    need mmdebstrap debian-archive-keyring
    echo "dev: making a root of Debian $suite in $root" >&2
    mirror=$(debian_mirror)
    as_root rm -rf --one-file-system "$root"
    as_root mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io --include="$*" \
        "$suite" "$root" ${mirror:+"deb $mirror $suite main"}
    echo "$suite $*" >"$root.stamp"
}

test_on_debian_13() {
    local root=$BUILD/trixie
    make_root "$root" trixie "${BUILD_PACKAGES[@]}" libcmocka-dev python3-pytest
    as_root rm -rf "$root/work/shared" "$root/work/postern"
    as_root mkdir -p "$root/work/postern"
    sources | tar -cT - | as_root tar -xC "$root/work/postern"
    [[ ! -d ../shared/data ]] || tar -cC .. shared/data | as_root tar -xC "$root/work"
    # shellcheck disable=SC2016 # the inner shell expands these parameters
    in_lab sh -ec 'mount -t proc proc "$1/proc"; mount --rbind /dev "$1/dev"; exec chroot "$@"' - \
        "$root" env -C /work/postern POSTERN_BUILD=/work/postern/build PYTHONPATH=tests sh -ec '
            meson setup build/asan -Db_sanitize=address,undefined -Doptimization=1 -Dwerror=true \
                -Dtests=true -Db_lto=false >/dev/null
            ninja -k 0 --quiet -C build/asan
            python3 -m pytest -q -p no:cacheprovider tests/unit'
}

GUEST_PACKAGES=(
    linux-image-cloud-amd64 systemd-sysv udev kmod python3-pytest python3-yaml python3-jsonschema
    bind9-dnsutils iputils-ping iptables procps binutils busybox-static
)

# test_in_guest DEB PYTEST_ARGS...
# Tests the package in an emulated host, which has no network device. QEMU runs in the lab.
test_in_guest() {
    local deb=$1 root=$BUILD/guest disk=$BUILD/guest.img log=$BUILD/guest.log depends status=0
    shift
    need "${RUN_PACKAGES[@]}" qemu-utils python3-pytest
    depends=$(dpkg-deb --field "$deb" Depends | sed 's/ *([^)]*)//g; s/ *|[^,]*//g')
    make_root "$root" bookworm "${GUEST_PACKAGES[@]}" "${LAB_PACKAGES[@]}" "${RUN_PACKAGES[@]}" "$depends"
    as_root rm -rf "$root/lab" "$disk"
    as_root install -D -m 644 "$deb" "$root/lab/postern.deb"
    sources tests sdk docs/openapi.yaml pyproject.toml | tar -cT - | as_root tar -xC "$root/lab"
    printf '%s\n' "$@" | as_root install -m 644 /dev/stdin "$root/lab/arguments"
    as_root install -m 644 tests/installed/*.service "$root/etc/systemd/system"
    as_root mke2fs -q -t ext4 -d "$root" "$disk" 16G
    in_lab timeout 2h tests/installed/boot.sh "$root" "file=$disk,format=raw,cache=unsafe" \
        systemd.unit=lab.service -serial stdio </dev/null | tee "$log"
    grep -q '^All passed' "$log" || status=1
    in_lab "$PYTHON" -m pytest tests/installed/power_cut.py || status=1
    as_root rm "$disk"
    return "$status"
}
