pkgcache_sources += files('apt.c', 'packages.c', 'release.c', 'search.c', 'suite.c')
