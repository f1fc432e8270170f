#!/bin/bash
# boot.sh ROOT DRIVE KERNEL_ARGUMENTS QEMU_ARGUMENTS...
# Boots the emulated host of `./dev guest` and `./dev kvm`. It has no network device.
set -eu
root=$1 drive=$2 kernel_arguments=$3
shift 3

exec qemu-system-x86_64 -nodefaults -display none -no-reboot -accel tcg -cpu max -smp 2 -m 3G \
    -drive "if=virtio,$drive" -kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
    -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 no_timer_check mitigations=off
        cryptomgr.notests systemd.show_status=no $kernel_arguments" "$@"
