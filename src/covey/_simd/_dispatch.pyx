"""Chooses, once, the build of the vector loops that this process uses."""

import os


def supported():
    """Return the names of the builds that this processor can run, slowest first."""
    names = []
    while supported_kernels(len(names)):
        names.append(supported_kernels(len(names)).name.decode())
    return names


def active():
    """Return the name of the build in use."""
    return simd.name.decode()


cdef const Kernels* choose() except NULL:
    names = supported()
    wanted = os.environ.get("COVEY_SIMD", "").lower() or names[len(names) - 1]
    if wanted not in names:
        raise ValueError(f"COVEY_SIMD is {wanted!r}, but this processor runs only {', '.join(names)}.")
    return supported_kernels(names.index(wanted))


simd = choose()
