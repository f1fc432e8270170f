project(
  'postern',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=c17',
    'warning_level=2',
    'buildtype=debugoptimized',
    'b_pie=true',
    'b_lto=true',
  ],
)

compiler = meson.get_compiler('c')
fs = import('fs')
libexec = get_option('libexecdir') / 'postern'
prefix = get_option('prefix')
# Paths between its parts are relative, so that an installed tree can be moved.
relative_to = ['realpath', '-ms', '--relative-to']
libexec_from_bin = run_command(relative_to, prefix / get_option('bindir'), prefix / libexec, check: true).stdout().strip()

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPOSTERN_VERSION="@0@"'.format(meson.project_version()),
  '-DPOSTERN_LIBEXEC_FROM_BIN="@0@"'.format(libexec_from_bin),
  compiler.get_supported_arguments(
    '-Wshadow',
    '-Wformat=2',
    '-Wno-format-nonliteral',
    '-Wmissing-prototypes',
    '-Wstrict-prototypes',
    '-Wvla',
    '-fstack-protector-strong',
    '-fstack-clash-protection',
  ),
  language: 'c',
)
if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
elif get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('b_sanitize') == 'none' and not get_option('b_lto')
  # So that postern-cni-portable can leave out the callers of libraries that have no static build.
  add_project_arguments('-ffunction-sections', language: 'c')
endif
if get_option('tests')
  add_project_arguments('-DPOSTERN_TESTS', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

root = include_directories('.')
subdir('lib')
subdir('netsetup')

# Each directory adds its programs here: name -> {main, sources, dependencies, uses}. All but `main`
# goes into a library, parts[name], which tests link as well, and so does a program that `uses` it.
programs = {}
directories = ['supervisor', 'control', 'auditd', 'dnsd', 'proxyd', 'pkgcache', 'keyd', 'microvm', 'cli']
foreach directory : directories
  subdir(directory)
endforeach

# Made here and not in their directories, since they find each other side by side.
# A fuzz build makes only the libraries that its targets link.
fuzzing = get_option('fuzz')
parts = {'lib': postern}
executables = {}
archives = {}
foreach name, program : programs
  dependencies = [parts[program.get('uses', 'lib')]] + program.get('dependencies', [])
  part = []
  if 'sources' in program
    part = static_library(name, program['sources'], dependencies: dependencies, build_by_default: false)
  endif
  archives += {name: part}
  parts += {name: declare_dependency(link_with: part, dependencies: dependencies)}
  made = executable(
    name,
    program['main'],
    dependencies: parts[name],
    build_by_default: not fuzzing,
    install: not fuzzing,
    install_dir: name in ['postern', 'postern-runtime'] ? get_option('bindir') : libexec,
  )
  executables += {name: made}
endforeach

executable(
  'postern-agent',
  agent_sources,
  include_directories: root,
  link_args: ['-static-pie', '-s'],
  override_options: ['b_sanitize=none'],
  build_by_default: not fuzzing,
  install: not fuzzing,
  install_dir: libexec,
)

# The chart copies the CNI plugin to nodes that have none of Debian's libraries, so the image's is
# static. Meson would link the shared libraries that the archives were declared with.
custom_target(
  output: 'postern-cni-portable',
  input: [executables['postern-cni'].extract_all_objects(recursive: false), archives['postern-cni'], archives['postern'], shared],
  command: [
    compiler.cmd_array(),
    ['-static-pie', '-flto=auto', '-Wl,--gc-sections,-z,relro,-z,now', '-o', '@OUTPUT@', '@INPUT@'],
    ['-ljansson', '-lcrypto', '-levent_core', '-lpsl', '-lidn2', '-lunistring', '-lyaml', '-lexpat'],
  ],
)

fs.copyfile('microvm/image/bootstrap.sh', 'postern-bootstrap', install: true, install_dir: libexec)

subdir('policies')
subdir('bench')
if get_option('tests')
  subdir('tests/unit')
  subdir('tests/system/sandbox')
endif
if fuzzing
  subdir('tests/fuzz')
else
  subdir('packaging')
endif
