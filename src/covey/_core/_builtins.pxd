from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "covey/_core/builtins.h" nogil:
    T load_shared "covey::load_shared"[T](const T* at)
    void store_shared "covey::store_shared"[T](T* at, T value)
    bint replace_shared "covey::replace_shared"[T](T* at, T expected, T value)
    int64_t add_shared "covey::add_shared"(int64_t* at, int64_t value)
    uint64_t add_below "covey::add_below"(uint64_t base, uint64_t a, uint64_t b)
    int highest_bit "covey::highest_bit"(uint32_t bits)
    int lowest_bit "__builtin_ctz"(uint32_t bits)
    int count_bits "__builtin_popcount"(uint32_t bits)
    void prefetch "__builtin_prefetch"(const void* at)


cdef inline void lower_shared(double* at, double value) noexcept nogil:
    cdef double seen = load_shared(at)
    while value < seen and not replace_shared(at, seen, value):
        seen = load_shared(at)


cdef inline uint32_t bit(int place) noexcept nogil:
    return (<uint32_t>1) << place


cdef inline uint32_t first_bits(int count) noexcept nogil:
    """The lowest 1 to 32 bits."""
    return (<uint32_t>0xffffffff) >> (32 - count)
