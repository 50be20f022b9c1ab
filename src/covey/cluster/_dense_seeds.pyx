"""The k-means++ screen for dense rows, in float32."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memset

from covey._core._pool cimport parallel, round_up
from covey._core._rows cimport count_from, read_row
from covey._simd._dispatch cimport Frame, Index, Table, simd
from covey._spatial._centres cimport rounded_up, scale_for
from covey.cluster._plusplus cimport LONGEST_BLOCK, Seeder


cdef void pack_task(void* job, Index block, int worker) noexcept nogil:
    cdef Index first = block * (<DenseSeeder>job).block
    (<DenseSeeder>job).pack(
        first, (<DenseSeeder>job).block_size(block), (<DenseSeeder>job).panels + first * (<DenseSeeder>job).rows.d
    )


@cython.final
cdef class DenseSeeder(Seeder):
    cdef Frame frame
    cdef Table table  # the candidates
    cdef Index chunk  # rows packed at a time; zero when all are kept packed
    cdef float* panels
    cdef float* reach  # `closest` in the frame's scale, rounded up
    cdef float* shares  # the weights over the largest, rounded up
    cdef double unit  # of a gain from the screen

    def __init__(self, rows, weights, trials, bint may_copy):
        """With `may_copy`, the rows are kept in float32 between the passes."""
        Seeder.__init__(self, rows, weights, trials)
        self.chunk = 0 if may_copy else min(self.block, round_up(1 + 4096 // rows.d, 32))

    cdef int begin(self, Index first) except -1:
        cdef Index d = self.rows.d, padded = round_up(self.n, 32), i
        cdef double heaviest = simd.largest(<const char*>&self.weights[0], self.n, False) if self.weighted else 1
        self.frame = Frame(<double*>self.take(d, sizeof(double)), scale_for(self.rows.largest))
        read_row(&self.rows.view, first, <double*>self.frame.origin)
        self.unit = heaviest / self.frame.scale / self.frame.scale
        self.table.d, self.table.stride = d, round_up(d, 4)
        self.table.values = <float*>self.take(self.trials * self.table.stride, sizeof(float))
        self.table.norms = <float*>self.take(self.trials, sizeof(float))
        self.reach = <float*>self.take(padded, sizeof(float))
        self.shares = <float*>self.take(padded if self.weighted else self.block, sizeof(float))
        for i in range(self.n if self.weighted else self.block):
            self.shares[i] = rounded_up(self.weights[i] / heaviest + 1e-12) if self.weighted else 1
        for i in range(self.n, padded):
            self.reach[i] = -INFINITY
            if self.weighted:
                self.shares[i] = 0
        self.panels = <float*>self.take((self.threads * self.chunk or padded) * d, sizeof(float))
        return parallel(pack_task, <void*>self, 0 if self.chunk else self.n_blocks, self.threads)

    cdef void pack(self, Index first, Index count, float* out) noexcept nogil:
        cdef Index[LONGEST_BLOCK] ids
        count_from(first, count, ids)
        simd.pack32(&self.rows.view, ids, count, self.frame, out, NULL)

    cdef void load_candidates(self) noexcept:
        simd.shift32(
            &self.rows.view, self.candidates, self.trials, self.frame, <float*>self.table.values,
            self.table.stride, <float*>self.table.norms,
        )

    cdef void screen(self, Index block, int worker) noexcept nogil:
        cdef Index first = block * self.block, size = self.block_size(block), d = self.rows.d, done = 0, count, t
        cdef double* bounds = self.bounds + block * self.trials
        cdef float* panels = self.panels + (worker * self.chunk if self.chunk else first) * d
        memset(bounds, 0, self.trials * sizeof(double))
        while done < size:
            count = min(self.chunk or size, size - done)
            if self.chunk:
                self.pack(first + done, count, panels)
            simd.gains(
                panels, count, self.reach + first + done, self.shares + (first if self.weighted else 0) + done,
                &self.table, self.trials, bounds, <uint8_t*>self.marks_of(block, 0) + done // 8, self.block // 8,
            )
            done += count
        for t in range(self.trials):
            bounds[t] *= self.unit

    cdef void distances_to_point(self, const Index* ids, Index count, double* out) noexcept nogil:
        simd.pair_distances(&self.rows.view, ids, self.point, NULL, count, out)

    cdef void note_closest(self, const Index* ids, Index count) noexcept nogil:
        cdef Index i
        for i in range(count):
            self.reach[ids[i]] = rounded_up(self.closest[ids[i]] * self.frame.scale * self.frame.scale)
