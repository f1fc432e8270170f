lib_sources += files(
  'database.c',
  'keyed.c',
  'reservations.c',
  'space.c',
)
