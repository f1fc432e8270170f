lib_tests = []
subdir('audit')
subdir('base')
subdir('config')
subdir('confine')
subdir('dns')
subdir('files')
subdir('http')
subdir('ipc')
subdir('net')
subdir('package')
subdir('policy')
unit_tests += {'lib': lib_tests}
