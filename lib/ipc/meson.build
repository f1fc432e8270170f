lib_sources += files(
  'channel.c',
  'exec.c',
  'message.c',
  'protocol/role.c',
)

lib_sources += custom_target(
  input: 'terminators.py',
  output: 'terminators.inc',
  depfile: 'terminators.d',
  command: [find_program('python3'), '@INPUT@', '@SOURCE_ROOT@', '@OUTPUT@', '@DEPFILE@'],
)
