# shellcheck shell=bash
# Sourced by ./dev. Builds Debian root file systems, for the checks that need another release, a
# fresh system or systemd.
# shellcheck disable=SC2153 # ./dev sets the lists of packages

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

# The root shares this machine's downloads for the lab, but builds its own guest image.
test_on_debian_13() {
    local root=$BUILD/trixie work=$BUILD/trixie/work/postern
    make_root "$root" trixie "${BUILD_PACKAGES[@]}" "${RUN_PACKAGES[@]}" "${LAB_PACKAGES[@]}" \
        "${TEST_PACKAGES[@]}" npm cargo procps
    fetch_fixtures
    fetch_clients
    as_root mkdir -p "$work/build/lab"
    as_root find "$work" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
    sources | tar -cT - | as_root tar -xC "$work"
    [[ ! -d ../shared/data ]] || tar -cC .. shared/data | as_root tar -xC "$root/work"
    in_lab tests/installed/debian13.sh "$root" "$@"
}

GUEST_PACKAGES=(
    linux-image-cloud-amd64 systemd-sysv udev kmod python3-pytest python3-yaml python3-jsonschema
    bind9-dnsutils iputils-ping iptables procps binutils busybox-static apparmor runsc
    libc-ares2 # for release 0.1.0
)
GUEST_ROOT=$BUILD/guest
GUEST_DISK=$BUILD/guest.img

# fill_guest_root DEB PYTEST_ARGS...
# Puts the package and the tests in /lab of the emulated host's root.
fill_guest_root() {
    local deb=$1 depends
    shift
    need "${RUN_PACKAGES[@]}" qemu-utils python3-pytest
    depends=$(dpkg-deb --field "$deb" Depends | sed 's/ *([^)]*)//g; s/ *|[^,]*//g')
    make_root "$GUEST_ROOT" bookworm "${GUEST_PACKAGES[@]}" "${LAB_PACKAGES[@]}" \
        "${RUN_PACKAGES[@]}" "$depends"
    as_root rm -rf "$GUEST_ROOT/lab"
    as_root install -D -m 644 "$deb" "$GUEST_ROOT/lab/postern.deb"
    sources tests sdk microvm/image docs/openapi.yaml README.md pyproject.toml |
        tar -cT - | as_root tar -xC "$GUEST_ROOT/lab"
    printf '%s\n' "$@" | as_root install -m 644 /dev/stdin "$GUEST_ROOT/lab/arguments"
    as_root install -m 644 tests/installed/*.service "$GUEST_ROOT/etc/systemd/system"
}

make_guest_disk() {
    as_root rm -f "$GUEST_DISK"
    as_root mke2fs -q -t ext4 -d "$GUEST_ROOT" "$GUEST_DISK" 40G
}

# boot_guest SUITE QEMU_ARGUMENTS...
# Runs one suite of run.sh in the emulated host, which has no network device. QEMU runs in the lab.
boot_guest() {
    local suite=$1 log=$BUILD/guest.log
    shift
    in_lab timeout 2h tests/installed/boot.sh "$GUEST_ROOT" "file=$GUEST_DISK,format=raw,cache=unsafe" \
        "systemd.unit=lab.service systemd.setenv=SUITE=$suite" -serial stdio "$@" </dev/null | tee "$log"
    grep -q '^All passed' "$log"
}

# test_in_guest DEB PYTEST_ARGS...
test_in_guest() {
    local status=0
    fill_guest_root "$@"
    make_guest_disk
    boot_guest service || status=1
    in_lab "$PYTHON" -m pytest tests/installed/power_cut.py || status=1
    as_root rm "$GUEST_DISK"
    return "$status"
}

# test_with_kvm DEB PYTEST_ARGS...
# The guest image is built out here, because under emulation that would take too long.
test_with_kvm() {
    local status=0 machine=(-smp 1 -m 6G)
    fill_guest_root "$@"
    compile release
    compile_first_release
    fetch_fixtures
    in_lab "$PYTHON" -m lab.demo -- true >/dev/null
    as_root mkdir -p "$GUEST_ROOT/lab/build/lab" "$GUEST_ROOT/lab/build/0.1.0/programs"
    as_root cp -a "$BUILD"/lab/{authority,mirror,images} "$GUEST_ROOT/lab/build/lab"
    as_root find "$BUILD/0.1.0/programs" -maxdepth 1 \( -name 'postern*' ! -type d -o -name policies \) \
        -exec cp -rLt "$GUEST_ROOT/lab/build/0.1.0/programs" {} +
    make_guest_disk
    boot_guest kvm "${machine[@]}" || status=1
    (($# > 1)) || boot_guest kvm_after_reboot "${machine[@]}" || status=1
    as_root rm "$GUEST_DISK"
    return "$status"
}

# test_git_build
# Builds and installs a fresh clone, removes the clone, and follows the README with what is installed.
test_git_build() {
    local top status=0
    top=$(mktemp -d)
    chmod 755 "$top"
    git clone --quiet "file://$PWD" "$top/clone"
    (unset POSTERN_BUILD PYTHONPATH && "$top/clone/dev" install "$top/prefix") >&2
    as_root rm -rf "$top/clone"
    need "${TEST_PACKAGES[@]}"
    fetch_fixtures
    in_lab env POSTERN_PROGRAMS="$top/prefix/bin" "$PYTHON" -m pytest tests/system/api/test_guides.py \
        -k README || status=1
    as_root rm -rf "$top"
    return "$status"
}
