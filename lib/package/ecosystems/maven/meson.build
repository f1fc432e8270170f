lib_sources += files('client.c', 'descriptor.c', 'version.c')
