"""The lab: namespaces made for one run, with no link to the outside, and real servers in them.

The tests, the benchmark and the demo share it. `python -m lab.seal COMMAND` runs a command there.
"""
