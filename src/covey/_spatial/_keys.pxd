cimport cython

from covey._core._arena cimport Arena
from covey._core._rows cimport Rows
from covey._simd._dispatch cimport Frame, Group, Index, RowView, Sum, TreeTests
from covey._spatial._gauge cimport Doubt
from covey._spatial._kdtree cimport Tree


@cython.final
cdef class Keys(Arena):
    cdef Tree tree
    cdef RowView source
    cdef bint exact  # float64 keys, whose sums are the values themselves
    cdef Sum sum  # what the tests total
    cdef double power  # of a Minkowski metric; 1 or 2 for the others
    cdef Frame frame  # from the source to the keys
    cdef double scale  # from distances between rows to distances between keys
    cdef bint sharp  # float32 tells most neighbours apart; or, under a projection, 16 bits do
    cdef bint lower_bounds  # totals may be far below the true ones
    cdef double unit  # from what a leaf test writes to a value
    cdef double blur, stretch, cancellation
    cdef TreeTests tests
    cdef Index columns, leaf_bytes, box_bytes
    cdef char* leaves
    cdef char* boxes
    cdef float* norms  # squared, of each point's key

    cdef int choose(self, Rows source, Sum sum, projection) except -1
    cdef bint resolves(self, double coarseness) noexcept
    cdef void pack(self, const RowView* view, const Index* rows, Index count, void* out, float* norms) noexcept nogil
    cdef void gather(self, const Index* points, Index count, void* out, float* norms) noexcept nogil
    cdef void pack_leaf(self, int node) noexcept nogil
    cdef inline float* norms_of(self, Index leaf) noexcept nogil
    cdef Group leaf(self, Index leaf) noexcept nogil
    cdef Doubt doubt(self, double length) noexcept nogil
    cdef float screening_limit(self, double limit, double length) noexcept nogil
