pkgcache_sources += files('license.c', 'maven.c', 'metadata.c', 'pom.c')

expat = dependency('expat')
if compiler.has_function('XML_GetCurrentByteIndex64', dependencies: expat)
  expat = declare_dependency(dependencies: expat, compile_args: '-DHAVE_EXPAT_64')
endif

pkgcache_dependencies += expat
