lib_sources += files(
  'base64.c',
  'glob.c',
  'json.c',
  'schema.c',
  'toml.c',
  'units.c',
  'yaml.c',
  'yaml_file.c',
)
