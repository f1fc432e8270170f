pkgcache_sources += files('go.c', 'module.c')
