lib_sources += files('client.c', 'descriptor.c', 'escape.c')
