cdef enum:
    DEPTH = 256  # the most terms that are summed in the operands' type
    STREAMS = 12  # runs of memory that the hardware can follow at once
