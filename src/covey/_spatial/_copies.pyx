"""Finds repeated rows, so that a search meets each kind of row once."""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from covey._core._arena cimport Arena
from covey._core._pool cimport ceil_div, parallel, threads_for
from covey._core._rows cimport Rows, dense_value, stored_value
from covey._simd._dispatch cimport RowView

import numpy as np

cdef Index VALUES_PER_TASK = 1 << 15
cdef Index ROWS_PER_PART = 1 << 14  # a part's table then stays in the second-level cache


@cython.final
cdef class Copies:
    """Which of `n_rows` rows are equal. Without `firsts`, each counts as different."""

    def __init__(self, Index n_rows, firsts=None):
        if n_rows >= 2 ** 30:
            raise ValueError(f"A neighbour search takes fewer than 2**30 rows; X has {n_rows:,}.")
        self.n_rows, self.distinct = n_rows, np.arange(n_rows, dtype=np.int32)
        if firsts is None:
            return
        self.firsts, self.nexts = firsts, np.full(n_rows, -1, np.int32)
        self.distinct = self.distinct[firsts == self.distinct]
        cdef const int32_t[::1] first = firsts
        cdef int32_t[::1] after = self.nexts
        cdef int32_t row
        for row in range(n_rows - 1, 0, -1):
            if first[row] != row:
                after[row], after[first[row]] = after[first[row]], row
        self.next_copy = &after[0]


cdef inline uint64_t stirred(uint64_t state, double value) noexcept nogil:
    cdef uint64_t bits
    value += 0.0  # so that both zeros are one value
    memcpy(&bits, &value, 8)
    state = (state ^ bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


cdef uint32_t row_hash(const RowView* view, Index row) noexcept nogil:
    cdef uint64_t total = 0
    cdef double factor = view.factors[row] if view.factors else 1, value
    cdef Index j
    if view.indptr:
        for j in range(view.indptr[row], view.indptr[row + 1]):
            value = stored_value(view, row, j)
            total += stirred(view.indices[j] * 0xD6E8FEB86659FD93ULL, value) if value != 0 else 0
    else:
        for j in range(view.d):
            total += stirred(j * 0xD6E8FEB86659FD93ULL, dense_value(view, row, j) * factor)
    return (total * 0x9E3779B97F4A7C15ULL) >> 32


cdef bint same_dense(const RowView* view, Index a, Index b) noexcept nogil:
    cdef double of_a = view.factors[a] if view.factors else 1, of_b = view.factors[b] if view.factors else 1
    cdef double first, second
    cdef Index j
    for j in range(view.d):
        first, second = dense_value(view, a, j) * of_a, dense_value(view, b, j) * of_b
        if first != second and not (isnan(first) and isnan(second)):
            return False
    return True


cdef bint same_sparse(const RowView* view, Index a, Index b) noexcept nogil:
    cdef Index p = view.indptr[a], q = view.indptr[b], p_end = view.indptr[a + 1], q_end = view.indptr[b + 1]
    while True:
        while p < p_end and stored_value(view, a, p) == 0:
            p += 1
        while q < q_end and stored_value(view, b, q) == 0:
            q += 1
        if p == p_end or q == q_end:
            return p == p_end and q == q_end
        if view.indices[p] != view.indices[q] or stored_value(view, a, p) != stored_value(view, b, q):
            return False
        p, q = p + 1, q + 1


cdef struct Entry:
    uint32_t code
    int32_t row


@cython.final
cdef class Finder(Arena):
    """Deals the rows into parts by their hashes, then looks for repeats in each part."""

    cdef RowView view
    cdef Index block, n_blocks, n_parts, table_size
    cdef uint32_t* codes
    cdef Index* places  # for each block and part
    cdef Index* starts  # of each part
    cdef Entry* entries
    cdef Entry* tables  # for each worker
    cdef int32_t* firsts
    cdef Index* repeats  # for each part

    cdef Index find(self, Rows rows, int32_t* firsts) except -1:
        cdef int threads = threads_for(rows.n * (30 + 3 * rows.width))
        self.view, self.firsts = rows.view, firsts
        self.n_parts = min(ceil_div(rows.n, ROWS_PER_PART), 1024)
        self.block = max(<Index>(VALUES_PER_TASK / (rows.width + 1)), 16 * self.n_parts)
        self.n_blocks = ceil_div(rows.n, self.block)
        self.codes = <uint32_t*>self.take(rows.n, sizeof(uint32_t))
        self.places = <Index*>self.zeros(self.n_blocks * self.n_parts, sizeof(Index))
        self.starts = <Index*>self.zeros(self.n_parts + 1, sizeof(Index))
        self.repeats = <Index*>self.zeros(self.n_parts, sizeof(Index))
        self.entries = <Entry*>self.take(rows.n, sizeof(Entry))
        parallel(hash_block, <void*>self, self.n_blocks, threads)
        self.lay_out()
        self.tables = <Entry*>self.take(threads * self.table_size, sizeof(Entry))
        parallel(deal_block, <void*>self, self.n_blocks, threads)
        parallel(match_part, <void*>self, self.n_parts, threads)
        return sum([self.repeats[part] for part in range(self.n_parts)])

    cdef inline Index part_of(self, uint32_t code) noexcept nogil:
        return (<uint64_t>code * self.n_parts) >> 32

    cdef void lay_out(self) noexcept:
        cdef Index part, block, total = 0
        cdef Index* place
        for part in range(self.n_parts):
            for block in range(self.n_blocks):
                place = self.places + block * self.n_parts + part
                place[0], total = total, total + place[0]
            self.starts[part + 1] = total
            self.table_size = max(self.table_size, self.slots_for(part))

    cdef inline Index slots_for(self, Index part) noexcept nogil:
        cdef Index count = self.starts[part + 1] - self.starts[part]
        return count + min(2 * count, 2 * ROWS_PER_PART) + count // 4 + 1

    cdef void match(self, Index part, Entry* table) noexcept nogil:
        cdef Index size = self.slots_for(part), i, slot, repeats = 0
        cdef Entry entry
        for slot in range(size):
            table[slot] = Entry(0, -1)
        for i in range(self.starts[part], self.starts[part + 1]):
            entry = self.entries[i]
            slot = (<uint64_t><uint32_t>(entry.code * 2654435761U) * size) >> 32
            while table[slot].row >= 0:
                if table[slot].code == entry.code and self.same(table[slot].row, entry.row):
                    break
                slot = slot + 1 if slot + 1 < size else 0
            if table[slot].row < 0:
                table[slot] = entry
            else:
                self.firsts[entry.row] = table[slot].row
                repeats += 1
        self.repeats[part] = repeats

    cdef bint same(self, Index a, Index b) noexcept nogil:
        return same_sparse(&self.view, a, b) if self.view.indptr else same_dense(&self.view, a, b)


cdef void hash_block(void* job, Index block, int worker) noexcept nogil:
    cdef RowView view = (<Finder>job).view
    cdef Index size = (<Finder>job).block, last = min((block + 1) * size, view.n), row
    cdef Index* counts = (<Finder>job).places + block * (<Finder>job).n_parts
    cdef uint32_t* codes = (<Finder>job).codes
    for row in range(block * size, last):
        codes[row], (<Finder>job).firsts[row] = row_hash(&view, row), <int32_t>row
    for row in range(block * size, last):
        counts[(<Finder>job).part_of(codes[row])] += 1


cdef void deal_block(void* job, Index block, int worker) noexcept nogil:
    cdef Index size = (<Finder>job).block, row
    cdef Index* places = (<Finder>job).places + block * (<Finder>job).n_parts
    cdef Index* place
    cdef uint32_t code
    for row in range(block * size, min((block + 1) * size, (<Finder>job).view.n)):
        code = (<Finder>job).codes[row]
        place = places + (<Finder>job).part_of(code)
        (<Finder>job).entries[place[0]] = Entry(code, <int32_t>row)
        place[0] += 1


cdef void match_part(void* job, Index part, int worker) noexcept nogil:
    (<Finder>job).match(part, (<Finder>job).tables + worker * (<Finder>job).table_size)


def find_copies(Rows rows):
    """Return the `Copies` among rows, as their factors scale them."""
    apart = Copies(rows.n)
    firsts = np.empty(rows.n, np.int32)
    cdef int32_t[::1] out = firsts
    return Copies(rows.n, firsts) if Finder().find(rows, &out[0]) else apart
