"""The lab: namespaces made for one run, with real servers in them and no link to the outside.

The tests, the benchmark and the demo all use this package. `python -m lab.seal COMMAND` runs a
command in a new lab.
"""
