from libc.stdint cimport int32_t


cdef packed struct Edge:
    double weight
    int32_t source, target
