pkgcache_sources += files('apt.c', 'deb.c', 'packages.c', 'release.c', 'search.c', 'suite.c')
