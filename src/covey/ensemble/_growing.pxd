from libc.stdint cimport int32_t


cdef struct Node:  # a tree lists them depth first, so a left child follows its parent
    double threshold  # as scikit-learn has it, for values rounded to float32
    double limit  # the same cut for unrounded values: those up to it go left
    int32_t column  # -1 at a leaf
    int32_t right  # how many nodes further on the right child is
    int32_t count, weight  # of distinct rows, and of draws
    int32_t depth
    int32_t missing_left
