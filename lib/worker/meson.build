lib_sources += files(
  'delivery.c',
  'resolver.c',
  'roster.c',
  'tally.c',
  'vault.c',
  'worker.c',
)
