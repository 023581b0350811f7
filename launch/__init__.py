"""The commands. Each reads its flags, makes one call to the Python API, and prints the result.

A command imports the `_show_*` module that prints its result only when it needs it. Those import numba and scipy,
which takes 0.6 s that `--help` and a mistyped flag should not wait for.
"""
