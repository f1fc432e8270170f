lib_sources += files(
  'client.c',
  'descriptor.c',
  'pyproject.c',
  'requirements.c',
  'toml_lock.c',
  'version.c',
)
