# The test compiles this file with its own values. It is built here for the linters.
static_library(
  'in-place-of-qemu',
  'in_place_of_qemu.c',
  dependencies: postern,
  c_args: [
    '-DHOST_FILE="file"',
    '-DSTATE_DIRECTORY="state"',
    '-DSOCKET_PATH="socket"',
    '-DABSTRACT_NAME="name"',
    '-DPORT=1',
    '-DOTHER_PID=1',
  ],
)
