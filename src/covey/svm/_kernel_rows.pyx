"""The rows of the kernel matrix among the active variables, in float32 and in a cache of bounded size."""

cimport cython
from libc.string cimport memcpy, memmove, memset

from covey._core._pool cimport ceil_div, parallel, parallel_step, round_up, threads_for
from covey._spatial._tiles cimport Tiles

cdef double CHEAP = 12  # cycles for a value, up to which computing it again beats a fresh page to keep it in
cdef double CYCLES_PER_TASK = 1e7


cdef struct Addition:
    void** tiles
    Index part_width, first_part, count
    const Index* ids
    const double* weights
    double* totals


@cython.final
cdef class KernelRows(Arena):
    """`parts` are single-threaded tiles that together can hold all `n` variables. Two rows are always kept."""

    def __init__(self, list parts, Index n, double n_bytes):
        cdef Index part, stride = round_up(n, 16)
        self.parts, self.part_width, self.cost = parts, (<Tiles>parts[0]).width, (<Tiles>parts[0]).cost
        self.tiles = <void**>self.take(len(parts), sizeof(void*))
        for part in range(len(parts)):
            self.tiles[part] = <void*>parts[part]
        self.capacity = <Index>max(2.0 * stride, min(n_bytes / sizeof(float), <double>n * stride))
        self.memory = <float*>self.take(self.capacity, sizeof(float))
        self.ids, self.slots = <Index*>self.take(n, sizeof(Index)), <Index*>self.take(n, sizeof(Index))
        self.owners, self.last_uses = <Index*>self.take(n, sizeof(Index)), <int64_t*>self.take(n, sizeof(int64_t))

    cdef int hold(self, const Index[::1] ids) except -1:
        cdef Index count = ids.shape[0], part, first
        self.n_active, self.stride = count, round_up(count, 16)
        self.n_slots = min(count, self.capacity // self.stride)
        memcpy(self.ids, &ids[0], count * sizeof(Index))
        memset(self.slots, 0xff, count * sizeof(Index))
        for part in range(ceil_div(count, self.part_width)):
            first = part * self.part_width
            (<Tiles>self.tiles[part]).hold(self.ids + first, min(self.part_width, count - first))
        return 0

    def activate(self, ids):
        """Make these rows of X the variables, with nothing kept."""
        self.hold(ids)
        self.n_used = 0

    def shrink(self, ids, const Index[::1] holes, const Index[::1] movers):
        """Keep only the variables `ids`: the first ones, of which those at `holes` are replaced by `movers`."""
        cdef Index stride = self.stride, count = len(ids), kept = 0, slot, i
        cdef float* row
        for i in range(holes.shape[0]):
            if self.slots[holes[i]] >= 0:
                self.owners[self.slots[holes[i]]] = count
            if self.slots[movers[i]] >= 0:
                self.owners[self.slots[movers[i]]] = holes[i]
        self.hold(ids)
        with nogil:
            for slot in range(self.n_used):
                if self.owners[slot] >= count:
                    continue
                row = self.memory + slot * stride
                for i in range(holes.shape[0]):
                    row[holes[i]] = row[movers[i]]
                memmove(self.memory + kept * self.stride, row, self.stride * sizeof(float))
                self.owners[kept], self.last_uses[kept] = self.owners[slot], self.last_uses[slot]
                self.slots[self.owners[kept]], kept = kept, kept + 1
        self.n_used = kept

    def add_rows(self, const Index[::1] ids, const double[::1] weights, double[::1] totals, Index first):
        """Add the weighted kernels of these rows of X to the totals from `first` on, and to some before it."""
        cdef Index size = round_up(1 + <Index>(CYCLES_PER_TASK / (self.part_width * self.cost)), 24), start
        cdef Addition job = Addition(self.tiles, self.part_width, first // self.part_width, 0, NULL, NULL, &totals[0])
        cdef int threads = threads_for(ids.shape[0] * (self.n_active - first) * self.cost)
        for start in range(0, ids.shape[0], size):
            job.ids, job.weights, job.count = &ids[start], &weights[start], min(size, ids.shape[0] - start)
            parallel(add_to_part, &job, ceil_div(self.n_active, self.part_width) - job.first_part, threads)

    cdef const float* find(self, Index variable) noexcept nogil:
        """A variable's row, or NULL if it is not kept. It outlasts the next `compute`."""
        if self.slots[variable] < 0:
            return NULL
        self.clock += 1
        self.last_uses[self.slots[variable]] = self.clock
        return self.memory + self.slots[variable] * self.stride

    cdef Index batch_size(self) noexcept nogil:
        """How many rows to compute together. One alone waits for X to come from memory."""
        return min(1 if self.cost < 5 else <Index>MOST_AT_ONCE, 1 + self.n_slots // 16)

    cdef const float* compute(self, const Index* variables, Index count) noexcept nogil:
        """Compute and keep these rows, none of which is kept yet, and return the first."""
        cdef Index i, slot
        for i in range(count):
            slot = self.free_slot()
            self.slots[variables[i]], self.owners[slot] = slot, variables[i]
            self.wanted_ids[i], self.wanted_rows[i] = self.ids[variables[i]], <float*>self.find(variables[i])
        self.n_wanted = count
        cdef int threads = threads_for(4 * self.n_active * count * self.cost)  # they are awake already
        parallel_step(fill_part, <void*>self, ceil_div(self.n_active, self.part_width), threads)
        return self.find(variables[0])

    cdef Index free_slot(self) noexcept nogil:
        cdef Index oldest = 0, slot
        cdef int64_t earliest = self.clock + 1
        for slot in range(self.n_used):
            if self.last_uses[slot] < earliest:
                oldest, earliest = slot, self.last_uses[slot]
        if earliest and self.n_used < self.n_slots:
            self.n_used += 1
            return self.n_used - 1
        self.slots[self.owners[oldest]] = -1
        return oldest

    cdef void release(self, Index variable) noexcept nogil:
        """Note that a row is unlikely to be wanted again."""
        if self.cost <= CHEAP:
            self.last_uses[self.slots[variable]] = 0

    cdef void fill_part(self, Index part) noexcept nogil:
        cdef Index height = (<Tiles>self.tiles[part]).height, stride = (<Tiles>self.tiles[part]).stride
        cdef Index width = (<Tiles>self.tiles[part]).n_held, i, j
        cdef const double* values = NULL
        cdef float* row
        for i in range(self.n_wanted):
            if i % height == 0:
                values = (<Tiles>self.tiles[part]).compute(&self.wanted_ids[i], min(height, self.n_wanted - i), 0)
            row = self.wanted_rows[i] + part * self.part_width
            for j in range(width):
                row[j] = <float>values[j]
            values += stride


cdef void fill_part(void* rows, Index task, int worker) noexcept nogil:
    (<KernelRows>rows).fill_part(task)


cdef void add_to_part(void* pointer, Index task, int worker) noexcept nogil:
    """Row by row, in LIBSVM's order: the last bit of a gradient often decides between two equal variables."""
    cdef Addition job = (<Addition*>pointer)[0]
    cdef void* tiles = job.tiles[job.first_part + task]
    cdef Index stride = (<Tiles>tiles).stride, width = (<Tiles>tiles).n_held, first = 0, count, i, j
    cdef double* totals = job.totals + (job.first_part + task) * job.part_width
    cdef const double* tile
    while first < job.count:
        count = min((<Tiles>tiles).height, job.count - first)
        tile = (<Tiles>tiles).compute(job.ids + first, count, 0)
        for i in range(count // 4):
            add_four(tile + 4 * i * stride, stride, job.weights + first + 4 * i, width, totals)
        for i in range(count - count % 4, count):
            for j in range(width):
                totals[j] += job.weights[first + i] * tile[i * stride + j]
        first += count


cdef inline void add_four(
    const double* rows, Index stride, const double* weights, Index width, double* totals
) noexcept nogil:
    cdef double a = weights[0], b = weights[1], c = weights[2], d = weights[3]
    cdef Index j
    for j in range(width):
        totals[j] = totals[j] + a * rows[j] + b * rows[stride + j] + c * rows[2 * stride + j] + d * rows[3 * stride + j]
