# Union-find that many threads may use at once. The root of a set is its lowest member.

from libc.stdint cimport int32_t

from covey._core._builtins cimport load_shared, replace_shared, store_shared


cdef inline int32_t find_root(int32_t* parents, int32_t member) noexcept nogil:
    cdef int32_t parent = load_shared(parents + member), above = load_shared(parents + parent)
    while parent != above:
        store_shared(parents + member, above)  # any ancestor is a right parent, so a race is harmless
        member, parent, above = parent, above, load_shared(parents + above)
    return parent


cdef inline bint unite(int32_t* parents, int32_t a, int32_t b) noexcept nogil:
    """Join two members' sets, and return whether they were apart."""
    while True:
        a, b = find_root(parents, a), find_root(parents, b)
        if a == b:
            return False
        if replace_shared[int32_t](parents + max(a, b), max(a, b), min(a, b)):
            return True
