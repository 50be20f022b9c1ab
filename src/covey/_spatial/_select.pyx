"""Selection and sorting of keys that each carry an item."""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport uint64_t

from covey._simd._dispatch cimport FEW, simd


cdef void settle(
    double* keys, int32_t* items, Index count, Index first, Index last, const int32_t* breakers
) noexcept nogil:
    """Give the places from `first` to `last` their sorted keys, with lesser ones before and the rest after.

    Equal keys go in the order of `breakers[item]`, or of their items if that is null.
    """
    cdef Index below
    cdef double pivot
    while count > FEW:
        pivot = pivot_for(keys, count, (first + last) // 2)
        below = simd.split_below(keys, items, count, pivot)
        if below == 0:
            below = simd.split_below(keys, items, count, nextafter(pivot, INFINITY)) if pivot < INFINITY else count
            if first < below:
                settle_equal(keys, items, below, first, min(last, below), breakers)
        elif last <= below:
            count = below
            continue
        elif first < below:
            settle(keys, items, below, first, below, breakers)
        if last <= below:
            return
        keys, items, count = keys + below, items + below, count - below
        first, last = max(first - below, 0), last - below
    if count > 1:
        simd.sort_few(keys, items, count, breakers)


cdef void settle_equal(
    double* keys, int32_t* items, Index count, Index first, Index last, const int32_t* breakers
) noexcept nogil:
    cdef double key = keys[0]
    cdef Index i
    for i in range(count):
        keys[i] = breakers[items[i]] if breakers else items[i]
    settle(keys, items, count, first, last, NULL)
    for i in range(count):
        keys[i] = key


cdef double pivot_for(const double* keys, Index count, Index place) noexcept nogil:
    """A key that belongs near `place`, and rather to its inner side, so that the next step is short."""
    cdef double[32] sample
    cdef int32_t[32] items
    cdef Index size = 8 if count < 512 else 32, i
    cdef uint64_t draw = count
    for i in range(size):  # scattered, so that no common pattern in the keys makes the steps slow
        draw = draw * 6364136223846793005ULL + 1
        sample[i], items[i] = keys[((draw >> 32) * count) >> 32], <int32_t>i
    simd.sort_few(sample, items, size, NULL)
    i = place * size // count
    return sample[i + 1 if i < size // 4 else i - 1 if i >= size - size // 4 else i]
