lib_sources += files('client.c', 'descriptor.c', 'layout.c', 'version.c')
