programs += {
  'postern-supervisor': {
    'main': files('main.c'),
    'sources': netsetup + files(
      'children.c',
      'doors.c',
      'launcher.c',
      'links.c',
      'manager.c',
      'memory_files.c',
      'patrol.c',
      'promises.c',
      'read_only.c',
      'reaper.c',
      'rehearsal.c',
      'secrets.c',
      'settings.c',
      'state.c',
      'supplies.c',
      'usage.c',
    ),
    'dependencies': [dependency('libmnl'), dependency('libnftnl')],
  },
}
