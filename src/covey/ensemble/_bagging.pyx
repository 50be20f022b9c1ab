"""Draws each tree's rows and columns from its seed, as scikit-learn does through a RandomState.

That is a Mersenne Twister (Matsumoto and Nishimura, 1998). NumPy's needs the GIL, and with C++'s the draws
took as long as all the rest of a small fit.
"""

cimport cython

from covey._core._builtins cimport highest_bit
from covey._core._pool cimport threads_for_once

import numpy as np

from covey._core.random import RowSampler

cdef uint32_t SEEDS = 0x7fffffff


cdef void seed_with(Twister* stream, uint32_t seed) noexcept nogil:
    cdef uint32_t i
    for i in range(1, WORDS + 1):
        stream.state[i - 1], seed = seed, 1812433253U * (seed ^ seed >> 30) + i
    stream.used = WORDS


cdef inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t far) noexcept nogil:
    return far ^ (word & 0x80000000U | next & 0x7fffffffU) >> 1 ^ (0U - (next & 1U)) & 0x9908b0dfU


cdef void refill(Twister* stream) noexcept nogil:
    cdef uint32_t* state = stream.state
    cdef uint32_t word
    cdef Index i
    for i in range(WORDS - 397):
        state[i] = twisted(state[i], state[i + 1], state[i + 397])
    state[WORDS] = state[0]
    for i in range(WORDS - 397, WORDS):
        state[i] = twisted(state[i], state[i + 1], state[i + 397 - WORDS])
    for i in range(WORDS):
        word = state[i] ^ state[i] >> 11
        word ^= word << 7 & 0x9d2c5680U
        word ^= word << 15 & 0xefc60000U
        stream.words[i] = word ^ word >> 18
    stream.used = 0


cdef inline uint32_t next_word(Twister* stream) noexcept nogil:
    if stream.used == WORDS:
        refill(stream)
    stream.used += 1
    return stream.words[stream.used - 1]


cdef inline uint32_t mask_for(uint32_t highest) noexcept nogil:
    return (<uint32_t>0xffffffff) >> (31 - highest_bit(highest))


cdef inline uint32_t below(Twister* stream, uint32_t count) noexcept nogil:
    """RandomState.randint(count)."""
    cdef uint32_t value = count
    while value >= count:
        value = next_word(stream) & mask_for(count - 1) if count > 1 else 0
    return value


cdef inline double fraction(Twister* stream) noexcept nogil:
    """RandomState.random_sample()."""
    cdef uint32_t high = next_word(stream) >> 5
    return (high * 2.0 ** 26 + (next_word(stream) >> 6)) * 2.0 ** -53


cdef Index draw_partners(Twister* stream, uint32_t last, uint32_t* partners) noexcept nogil:
    """Draw a partner of at most `last`, then of one less, and so on while the mask and the words last."""
    cdef uint32_t mask = mask_for(last), highest = last
    cdef uint32_t[8] words
    cdef Index used = stream.used, i
    while used + 8 <= WORDS and highest > (mask >> 1) + 8:  # with no branch on whether a word is rejected
        for i in range(8):
            words[i] = stream.words[used + i] & mask
        for i in range(8):
            partners[last - highest] = words[i]
            highest -= words[i] <= highest
        used += 8
    stream.used = used
    partners[last - highest] = below(stream, highest + 1)
    return last - highest + 1


cdef void shuffle(Twister* stream, int32_t* items, uint32_t count, Index size) noexcept nogil:
    """Give the first `size` items the values that RandomState.shuffle would."""
    cdef uint32_t[WORDS + 1] partners
    cdef uint32_t[4] four
    cdef Index last = count - 1, drawn, i, j
    while last:
        drawn, i = draw_partners(stream, <uint32_t>last, partners), 0
        while i + 4 <= drawn and last - 4 >= size:
            for j in range(4):
                four[j] = partners[i + j]
            for j in range(4):
                items[four[j]] = items[last - j]
            i, last = i + 4, last - 4
        for i in range(i, drawn):
            items[partners[i]], items[last] = items[last], items[partners[i]]
            last -= 1


cdef inline bint by_shuffling(Index population, Index size) noexcept nogil:
    return 0.01 < size / <double>population < 0.99


cdef void without_replacement(
    Twister* stream, Index population, Index size, int32_t* out, int32_t* marks
) noexcept nogil:
    """Draw by the method that scikit-learn picks for this share of the population."""
    cdef Index i, place
    if by_shuffling(population, size):
        for i in range(population):
            out[i] = <int32_t>i
        shuffle(stream, out, population, size)
    elif 2 * size > population:  # a reservoir
        for i in range(population):
            place = i if i < size else below(stream, i + 1)
            if place < size:
                out[place] = <int32_t>i
    else:
        i = 0
        while i < size:
            out[i] = below(stream, population)
            i += mark(marks, out[i])
        unmark(marks, out, size)


cdef inline bint mark(int32_t* marks, int32_t item) noexcept nogil:
    """Return whether the item is new."""
    cdef bint new = marks[item] == 0
    marks[item] = 1
    return new


cdef void unmark(int32_t* marks, const int32_t* items, Index count) noexcept nogil:
    cdef Index i
    for i in range(count):
        marks[items[i]] = 0


cdef int32_t first_above(const double* ends, Index count, double point) noexcept nogil:
    cdef Index low = 0, half
    while count > 1:
        half = count // 2
        low, count = low + half * (ends[low + half - 1] <= point), count - half
    return <int32_t>low


@cython.final
cdef class Bagging(Arena):
    """Draws `size` of `n` rows and `n_columns` of `d` columns for each of some trees.

    Unless they `bootstrap`, at least `size` weights must be positive.
    """

    def __init__(self, Index n, Index size, Index d, Index n_columns, bint bootstrap, weights, Index n_trees=1):
        self.n, self.size, self.d, self.n_columns = n, size, d, n_columns
        self.bootstrap, self.weighted = bootstrap, weights is not None
        if self.weighted:
            self.weights, self.ends = weights, RowSampler(n, weights).ends
        cdef double cost = 20_000 + 100 * size + (8 * n if by_shuffling(n, size) else 0)
        self.threads = min(threads_for_once(n_trees * cost), n_trees)
        self.hats = <Hat*>self.take(self.threads, sizeof(Hat))
        cdef Index worker
        cdef int32_t[::1] marks
        cdef Hat* hat
        for worker in range(self.threads):
            hat, marks = self.hats + worker, np.zeros(max(n, d), np.int32)  # whose untouched pages cost nothing
            self.blocks.append(marks)
            hat.bag.marks, hat.bag.columns = &marks[0], <int32_t*>self.take(d, sizeof(int32_t))
            hat.bag.rows = <int32_t*>self.take(n if by_shuffling(n, size) else size, sizeof(int32_t))
            hat.ends = <double*>self.take(n if self.weighted and not bootstrap else 0, sizeof(double))

    cdef Bag* draw(self, uint32_t seed, int worker) noexcept nogil:
        cdef Hat* hat = self.hats + worker
        cdef Twister* stream = &hat.stream
        cdef Index i
        cdef Twister other
        seed_with(stream, seed)
        other = stream[0]
        hat.bag.tree_seed = below(&other, SEEDS)
        seed_with(&other, hat.bag.tree_seed)
        hat.bag.state = below(&other, SEEDS)
        without_replacement(stream, self.d, self.n_columns, hat.bag.columns, hat.bag.marks)
        if self.weighted:
            self.draw_weighted(hat)
        elif self.bootstrap:
            for i in range(self.size):
                hat.bag.rows[i] = below(stream, self.n)
        else:
            without_replacement(stream, self.n, self.size, hat.bag.rows, hat.bag.marks)
        for i in range(self.size if self.renumbers else 0):
            hat.bag.rows[i] = first_above(&self.held[0], self.held.shape[0], hat.bag.rows[i] - 0.5)
        return &hat.bag

    cdef void draw_weighted(self, Hat* hat) noexcept nogil:
        """RandomState.choice, which makes up for repeats with further rounds among the rows that are left."""
        cdef const double* ends = &self.ends[0]
        cdef Index found = 0, i, _draw
        cdef double total = 1, point
        while True:
            for _draw in range(found, self.size):
                point = min(fraction(&hat.stream) * total, total - max(total * 2.0 ** -52, 5e-324))
                hat.bag.rows[found] = first_above(ends, self.n, point)
                found += self.bootstrap or mark(hat.bag.marks, hat.bag.rows[found])
            if found == self.size:
                break
            ends, total = hat.ends, 0
            for i in range(self.n):
                total += self.weights[i] * (hat.bag.marks[i] == 0)
                hat.ends[i] = total
        unmark(hat.bag.marks, hat.bag.rows, self.size)

    def renumber(self, held):
        """From now on, give each row's place among the sorted rows `held`, which must include all that are drawn."""
        self.held, self.renumbers = held.astype(np.float64), True

    def for_seed(self, uint32_t seed):
        """Return the seed of the tree's splits, its columns and its rows."""
        cdef Bag* bag = self.draw(seed, 0)
        return bag.tree_seed, as_indices(bag.columns, self.n_columns), as_indices(bag.rows, self.size)


cdef as_indices(const int32_t* items, Index count):
    return np.frombuffer((<const char*>items)[:count * sizeof(int32_t)], np.int32).astype(np.intp)
