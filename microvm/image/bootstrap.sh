#!/bin/sh
# The steps of an image build that use Debian's own tools. postern-image runs this script in an
# empty directory, in namespaces of its own.
#
#   packages                        lists the image's packages
#   build SUITE KEYRING ROOTS       makes root/, kernel/ and clients/; KEYRING, ROOTS may be ''
#
# `build` takes its archives from build.list and gives the guest those in guest.list. Without the
# two files both are mmdebstrap's defaults.
set -eu

PACKAGES='ca-certificates curl git iproute2 less netbase nodejs npm openssh-client procps python3
python3-venv sudo xz-utils'
# Only unpacked, beside the root: installing it would make an initramfs that nothing uses.
KERNEL=linux-image-cloud-amd64
# Also only unpacked, so that the gateway learns under which name Yarn asks for npm's registry.
CLIENTS=yarnpkg
GUEST_PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

in_guest() {
    env -i PATH="$GUEST_PATH" LC_ALL=C.UTF-8 chroot root "$@"
}

bootstrap() {
    suite=$1 keyring=$2 roots=$3
    set -- --mode=root --variant=apt --architectures=amd64 --format=directory \
        --include="$PACKAGES" --skip=cleanup/apt/lists \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/info/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --dpkgopt='path-include=/usr/share/man/man[1-9]' \
        --customize-hook="\"\$BOOTSTRAP\" kernel" --customize-hook="\"\$BOOTSTRAP\" clients"
    [ -z "$keyring" ] || set -- "$@" --keyring="$keyring"
    if [ -n "$roots" ]; then
        cat /etc/ssl/certs/ca-certificates.crt "$roots" >roots.pem
        set -- "$@" --aptopt="Acquire::https::CaInfo \"$PWD/roots.pem\""
    fi
    set -- "$@" "$suite" root
    [ ! -e build.list ] || set -- "$@" "$PWD/build.list"
    BOOTSTRAP=$0 mmdebstrap "$@"
}

# Runs as a hook of mmdebstrap, so the kernel is downloaded with the same apt settings as the rest.
fetch_kernel() {
    mkdir -p kernel/files
    cd kernel
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq -o APT::Sandbox::User=root \
        download "?reverse-depends(?exact-name($KERNEL))"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" files
    done
    image=$(find files/boot -name 'vmlinuz-*' | sort -V | tail -n 1)
    version=${image#files/boot/vmlinuz-}
    printf %s "$version" >version
    cp "$image" vmlinuz
    ln -s "$(find files -type d -path "*/lib/modules/$version")" modules
}

# A partial mirror may lack them, which is no reason to have no image.
fetch_clients() {
    mkdir clients
    cd clients
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq -o APT::Sandbox::User=root download "$CLIENTS" ||
        return 0
    for package in ./*.deb; do
        dpkg-deb --extract "$package" .
    done
}

set_up_trust() {
    keyring=$1 roots=$2
    if [ -n "$keyring" ]; then
        # apt tells the two formats by their suffix.
        if grep -q 'BEGIN PGP' "$keyring"; then suffix=asc; else suffix=gpg; fi
        install -m 644 "$keyring" "root/etc/apt/trusted.gpg.d/mirror.$suffix"
    fi
    if [ -n "$roots" ]; then
        # Write one certificate per file, and nothing else: the bundle may hold a key too.
        awk '/-BEGIN CERTIFICATE-/ { file = "root/usr/local/share/ca-certificates/extra-" ++n ".crt" }
             file { print > file }
             /-END CERTIFICATE-/ { close(file); file = "" }' "$roots"
        in_guest update-ca-certificates >/dev/null
    fi
    printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >root/etc/pip.conf
    printf 'disable-pip-version-check = true\n' >>root/etc/pip.conf
}

set_up_user() {
    in_guest useradd --uid 1000 --create-home --shell /bin/bash user
    printf 'Defaults secure_path="%s"\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n' "$GUEST_PATH" |
        install -m 440 /dev/stdin root/etc/sudoers.d/user
    in_guest python3 -m venv /opt/venv
    in_guest chown -R user:user /opt/venv
    printf 'PATH=%s\nLANG=C.UTF-8\n' "$GUEST_PATH" >root/etc/environment
    printf 'PATH=%s\n' "$GUEST_PATH" >root/etc/profile.d/path.sh
}

set_up_apt() {
    [ ! -e guest.list ] || cp guest.list root/etc/apt/sources.list
    rm -f root/etc/apt/apt.conf.d/99mmdebstrap root/etc/apt/apt.conf.d/70debconf \
        root/etc/apt/sources.list.d/*build.list
    printf 'APT::Install-Recommends "false";\nAcquire::Languages "none";\n' \
        >root/etc/apt/apt.conf.d/90postern
    echo 'debconf debconf/frontend select Noninteractive' | in_guest debconf-set-selections
    # Otherwise every guest that runs apt would first spend seconds on this.
    in_guest apt-cache gencaches >/dev/null
}

set_up_npm() {
    printf 'fund=false\nupdate-notifier=false\n' >>root/etc/npmrc
}

case ${1:-} in
packages) echo "$PACKAGES $KERNEL $CLIENTS" ;;
kernel) fetch_kernel ;;
clients) fetch_clients ;;
build)
    bootstrap "$2" "$3" "$4"
    echo "setting up the user, Python and apt"
    # mmdebstrap copied these from the host. The agent writes new ones in each guest.
    rm -f root/etc/resolv.conf root/etc/hostname
    set_up_trust "$3" "$4"
    set_up_user
    set_up_apt
    set_up_npm
    ;;
*)
    echo "usage: $0 packages | build SUITE KEYRING ROOTS" >&2
    exit 2
    ;;
esac
