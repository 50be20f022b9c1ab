from covey._core._arena cimport Arena
from covey._simd._dispatch cimport Edges


cdef padded(places)
cdef Edges edges_of(Arena owner, graph, const float* places) except *
