"""The Barnes-Hut tree of a map in up to three dimensions, made by sorting the places along a Z curve.

The cells are scikit-learn's, so a gradient is too. Those with one child are left out, which changes nothing.
"""

cimport cython
from libc.math cimport INFINITY, fabs, ldexp
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport sort

from covey._core._builtins cimport highest_bit, prefetch

cdef enum:
    KEY_BITS = 24
    DIGITS = 4096  # of half a key

cdef Brood EMPTY  # zeros, like every static value


@cython.final
cdef class CellTree(Arena):
    def __init__(self, Index n, Index d, double angle):
        cdef Index value, place
        self.n, self.d, self.opening, self.depth = n, d, angle * angle, KEY_BITS // max(d, 2)
        self.broods, self.order = <Brood*>self.take(n, sizeof(Brood)), <int32_t*>self.take(n, sizeof(int32_t))
        self.entries, self.spare = <uint64_t*>self.take(n, 8), <uint64_t*>self.take(n, 8)
        self.counts, self.spread = <uint32_t*>self.take(2 * DIGITS, 4), <uint32_t*>self.zeros(DIGITS, 4)
        for value in range(1, 1 << self.depth):
            place = highest_bit(value)
            self.spread[value] = self.spread[value - (1 << place)] | 1 << (place * d)

    cdef void build(self, const float* places) noexcept nogil:
        """Take finite places, which must stay as they are while the tree is in use."""
        cdef Box box
        cdef Index i, c
        cdef float low, high
        self.places, self.n_broods, self.equal_pairs, self.sums = places, 0, 0, [0, 0, 0]
        for c in range(self.d):
            low = high = places[c]
            for i in range(self.n):
                low, high = min(low, places[i * self.d + c]), max(high, places[i * self.d + c])
            box.corner[c], box.sides[c] = low, high + 1e-3 * max(fabs(high), 1.0) - low
        for i in range(self.n):
            self.entries[i] = i
        self.fill(0, self.n, box, self.new_brood(), 0)
        for i in range(self.n):
            self.order[i] = <uint32_t>self.entries[i]

    cdef inline Brood* new_brood(self) noexcept nogil:
        cdef Brood* brood = self.broods + self.n_broods
        self.n_broods += 1
        prefetch(brood + 8)  # other threads had it last
        prefetch(<char*>(brood + 8) + 64)
        memcpy(brood, &EMPTY, sizeof(Brood))
        return brood

    cdef void fill(self, Index first, Index last, Box box, Brood* brood, int slot) noexcept nogil:
        """Make a cell of these entries, which lie in the box."""
        cdef Index d = self.d, steps = 1 << self.depth, i, c
        cdef double[3] scales
        cdef double widest = 0
        cdef uint64_t key, place
        for c in range(d):
            scales[c], widest = steps / box.sides[c], max(widest, box.sides[c])
        for i in range(first, last):
            key, place = 0, <uint32_t>self.entries[i]
            for c in range(d):
                key = key << 1 | self.spread[
                    <Index>max(0.0, min((self.places[place * d + c] - box.corner[c]) * scales[c], steps - 1.0))
                ]
            self.entries[i] = key << 32 | place
        self.sort_entries(first, last)
        box.reach = widest * widest / self.opening if self.opening else INFINITY
        self.split(first, last, &box, brood, slot)

    cdef void sort_entries(self, Index first, Index last) noexcept nogil:
        cdef uint64_t* entries = self.entries + first
        cdef uint64_t* spare = self.spare
        cdef uint32_t* low = self.counts
        cdef uint32_t* high = self.counts + DIGITS
        cdef uint32_t low_end = 0, high_end = 0, digit
        cdef Index count = last - first, i
        if count < 300:
            sort(entries, entries + count)
            return
        memset(low, 0, 2 * DIGITS * sizeof(uint32_t))
        for i in range(count):
            low[entries[i] >> 32 & DIGITS - 1] += 1
            high[entries[i] >> 44] += 1
        for i in range(DIGITS):
            low[i], low_end = low_end, low_end + low[i]
            high[i], high_end = high_end, high_end + high[i]
        for i in range(count):
            digit = entries[i] >> 32 & DIGITS - 1
            spare[low[digit]] = entries[i]
            low[digit] += 1
        for i in range(count):
            digit = spare[i] >> 44
            entries[high[digit]] = spare[i]
            high[digit] += 1

    cdef void split(self, Index first, Index last, const Box* box, Brood* brood, int slot) noexcept nogil:
        """Make a cell of these sorted entries."""
        cdef uint32_t differences = (self.entries[first] ^ self.entries[last - 1]) >> 32
        if not differences:
            self.go_deeper(first, last, box, brood, slot)
            return
        cdef int level = <int>highest_bit(differences) // <int>self.d, shift = 32 + level * self.d, used = 0
        cdef Index start = first, end, c
        cdef double[3] before = [self.sums[0], self.sums[1], self.sums[2]]
        brood.masses[slot], brood.reaches[slot] = last - first, box.reach / (1 << 2 * (self.depth - 1 - level))
        brood.below[slot], brood.inner = self.n_broods, brood.inner | 1 << slot
        cdef Brood* young = self.new_brood()
        while start < last:
            end = end_of_run(self.entries, start, last, shift)
            if used == 3 and end < last:  # the other children go below a cell that no place takes whole
                young.reaches[3], young.below[3], young.inner = INFINITY, self.n_broods, young.inner | 8
                young, used = self.new_brood(), 0
            if end == start + 1:
                self.add_leaf(start, end, young, used)
            else:
                self.split(start, end, box, young, used)
            start, used = end, used + 1
        for c in range(3):
            brood.centres[c][slot] = (self.sums[c] - before[c]) * (1.0 / (last - first))

    cdef void go_deeper(self, Index first, Index last, const Box* box, Brood* brood, int slot) noexcept nogil:
        """Make a cell of entries that share a key: a leaf if they coincide, or else by way of a smaller box."""
        cdef Index d = self.d, i, c
        cdef const float* own = self.places + <uint32_t>self.entries[first] * d
        cdef Box inner
        cdef bint equal = True
        for i in range(first + 1, last):
            for c in range(d):
                equal &= self.places[<uint32_t>self.entries[i] * d + c] == own[c]
        for c in range(d):
            inner.sides[c] = ldexp(box.sides[c], -self.depth)
            inner.corner[c] = box.corner[c] + inner.sides[c] * <Index>((own[c] - box.corner[c]) / inner.sides[c])
        if not equal and inner.sides[0] > 1e-60:
            self.fill(first, last, inner, brood, slot)
        else:
            self.equal_pairs += (last - first) * (last - first - 1.0)
            self.add_leaf(first, last, brood, slot)

    cdef inline void add_leaf(self, Index first, Index last, Brood* brood, int slot) noexcept nogil:
        cdef const float* own = self.places + <uint32_t>self.entries[first] * self.d
        cdef Index c
        brood.masses[slot] = last - first
        for c in range(self.d):
            brood.centres[c][slot] = own[c]
            self.sums[c] += <double>own[c] * (last - first)


cdef inline Index end_of_run(const uint64_t* entries, Index start, Index last, int shift) noexcept nogil:
    """The first entry after `start` that differs from it above `shift`, by a search without branches."""
    cdef uint64_t top = entries[start] >> shift
    cdef Index count = last - start, half
    while count > 1:
        half = count // 2
        start += half if entries[start + half] >> shift == top else 0
        count -= half
    return start + 1
