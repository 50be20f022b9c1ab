from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libcpp cimport bool


cdef extern from "covey/_simd/kernels.h" namespace "covey" nogil:
    ctypedef ptrdiff_t Index

    struct RowView:
        const char* data
        Index n, d, row_stride, column_stride
        bool single
        const double* factors
        const int64_t* indptr
        const int32_t* indices

    struct Frame:
        const double* origin
        double scale

    struct Table:
        const float* values
        const float* norms
        Index d, stride
        float largest_norm

    struct Rounding:
        float unit, norm, error

    struct Quantised:
        const int16_t* values
        const Rounding* roundings
        Index stride

    struct Drift:
        float own, near, rim, gap

    struct GroupHit:
        int32_t member
        float upper, lower, others

    struct Ranking:
        double best, second
        Index place

    enum TileMetric:
        SQEUCLIDEAN, EUCLIDEAN, MANHATTAN, CHEBYSHEV, HAMMING, CANBERRA, GAPPED_SQEUCLIDEAN, GAPPED_EUCLIDEAN, PRODUCT
        CHI_SQUARED, BRAY_CURTIS, SINGLE_PRODUCT, DIFFERING_FLAGS

    enum:
        SHORTEST_DOT, TALLEST_TILE, TINY

    struct Tile:
        const void* rows
        const void* row_norms
        const void* panels
        const void* panel_norms
        Index n_rows, n_lanes, d, row_stride
        double* out
        Index out_stride

    enum:
        LEAF, NARROW, FEW

    ctypedef uint32_t Lanes

    enum Sum:
        OF_SQUARES, OF_GAPS, LARGEST_GAP, OF_POWERS, OF_PRODUCTS

    struct Ruler:
        RowView queries, points
        Sum sum
        double power

    struct Group:
        const void* keys
        const void* limits
        const float* norms
        Index size, columns, box_columns
        float power

    struct Hits:
        double values[32][32]
        float totals[32][32]
        Lanes points[32]

    struct TreeTests:
        Lanes (*box)(const Group*, const void*) noexcept nogil
        Lanes (*leaf)(const Group*, Lanes, const Group*, Hits*) noexcept nogil
        Lanes (*leaf_both_ways)(const Group*, Lanes, const Group*, Hits*) noexcept nogil

    enum:
        BLOCK, FEW_COLUMNS

    struct Lines:
        double* values
        Index k, count, stride

    enum Shape:
        ROUND, DIAGONAL, TRIANGULAR

    struct Gaussians:
        Shape shape
        Index k, d
        const double* means
        const double* factors
        const double* offsets
        const double* scales
        Index factor_stride
        bool transposed

    enum Order:
        MEANS, SQUARES, PRODUCTS

    struct Moments:
        Order order
        Index d
        const double* pivots
        double* sums

    enum KernelKind:
        LINEAR, POLYNOMIAL, RADIAL, SIGMOID

    struct KernelFunction:
        KernelKind kind
        double gamma, coef0
        Index degree
        bool rounded
        double shift, scale

    struct Variables:
        double* gradient
        const double* diagonal
        const float* states

    const double FLATTEST

    struct Pick:
        double value
        Index place
        double steepest

    enum:
        SLICE

    struct Cut:
        uint32_t set, arrival

    struct Product:
        const void* left
        Index group_bits, group_stride, left_step
        const void* right
        Index right_stride, n_rows, n_lanes, depth
        double* out
        Index out_stride

    struct Dots:
        const void* a
        Index n_a, a_stride
        const void* b
        Index n_b, b_stride, length
        double* out
        Index out_stride

    enum:
        SYMMETRIC_BAND
        SOURCES

    struct Brood:
        float centres[3][4]
        float masses[4]
        float reaches[4]
        int32_t below[4]
        uint32_t inner

    struct Visit:
        int32_t brood
        Lanes places

    struct Edges:
        const int64_t* starts
        const int32_t* targets
        const float* shares
        const float* places

    struct Motion:
        float* places
        float* speeds
        float* gains
        float* slopes

    struct Network:
        Index n
        const int64_t* starts
        const int32_t* targets
        const double* lengths

    cppclass Kernels:
        const char* name
        int panel32, panel64

        void pack32(const RowView*, const Index*, Index, Frame, float*, float*) const
        void pack64(const RowView*, const Index*, Index, Frame, double*, double*) const
        void shift32(const RowView*, const Index*, Index, Frame, float*, Index, float*) const
        void shift64(const RowView*, const Index*, Index, Frame, double*, Index, double*) const

        double largest(const char*, Index, bool) const
        void pair_distances(const RowView*, const Index*, const double*, const int32_t*, Index, double*) const
        void sparse_dots(const RowView*, const Index*, Index, const double*, Index, double*) const
        void rank_scores(double*, Index, Index, const double*, Index, Ranking*) const
        void moments(const RowView*, Index, Index, const double*, double*, double*) const
        void accumulate(const RowView*, const Index*, const int32_t*, const double*, Index, double*) const
        double divide(const double*, Index, Index, Index, double*) const

        void nearest(
            const RowView*, const Index*, Index, Frame, const Table*, const int32_t*, Index, float*,
            int32_t*, float*, float*,
        ) const
        void gains(
            const float*, Index, const float*, const float*, const Table*, Index, double*, uint8_t*, Index
        ) const

        void quantise(const Table*, Index, int16_t*, Rounding*) const
        void nearest_in_group(
            const Quantised*, const int32_t*, Index, const Quantised*, Index, Index, GroupHit*
        ) const
        void rounded_squares(const Quantised*, Index, const Quantised*, const int32_t*, Lanes, double, double*) const

        Index loosen(const int32_t*, float*, float*, Index, const Drift*, float, int32_t*) const
        Index loosen_groups(const float*, float*, Index, Index, Index, const float*, int32_t*) const
        Index list_changes(const int32_t*, const int32_t*, Index, int32_t*) const

        void tile(const Tile*, TileMetric) const
        void minkowski_tile(const Tile*, double) const
        bool gram_tile(const Tile*, bool, bool, double, double*) const
        void add_rows(const double*, Index, Index, Index, double*, double*) const
        double dot(const double*, const double*, Index) const

        TreeTests tree_tests(Sum, bool, Index) const
        void project(const Tile*, float*) const

        void measure(const Ruler*, Index, const int32_t*, Lanes, double*, double*) const
        Lanes estimate(const Ruler*, Index, const int32_t*, Lanes, double*) const
        void estimate_powers(const Ruler*, Index, const int32_t*, Lanes, double*, double*) const

        Index split_below(double*, int32_t*, Index, double) const
        void sort_few(double*, int32_t*, Index, const int32_t*) const
        Index next_within(const double*, Index, Index, double, double*, Lanes*) const

        void gaussian_lines(const Gaussians*, const double*, const Lines*, double*) const
        void whiten(const double*, Index, Index, const double*, const double*, bool, double*) const
        void share_out(const Lines*, const double*, const double*, double*, double*) const
        void highest_lines(const Lines*, int64_t*) const

        void add_panels(const Moments*, const double*, const Lines*) const
        void add_weighted_rows(const Moments*, const double*, const Lines*, double*) const
        void subtract_rows(const double*, const double*, Index, Index, Index, double*, Index) const

        void apply_kernel(const KernelFunction*, double*, Index) const

        Pick descend(const Variables*, Index, Index, const float*, double, const float*, double) const
        Pick choose_partner(const Variables*, Index, Index, const float*, double, double) const

        void unite_sets(uint8_t*, Index) const
        void path_codes(const uint8_t*, const Cut*, const uint8_t*, uint8_t*) const

        Pick least_ratio(const double*, const double*, double, Index) const

        void leaf_squares(const double*, Index, const double*, double*) const
        Index ball_sums(const double*, Index, const double*, double, double*) const

        void add_product(const Product*, bool) const
        void add_whole_product(const Product*) const
        bool pack_whole_columns(const RowView*, Index, Index, const double*, void*, Index) const
        void tiny_product(const RowView*, Index, Index, const double*, const double*, Index, const double*, void*) const
        void pack_columns(const RowView*, Index, Index, const double*, bool, void*, Index) const
        void square_rows(const RowView*, Index, Index, double*, Index) const
        void add_dots(const Dots*, bool) const
        void add_band_product(const double*, Index, Index, const double*, double*) const
        void add_thin_trip(const RowView*, Index, Index, const double*, const double*, Index, Index, double*) const
        void thin_sparse_dots(const RowView*, Index, Index, const double*, Index, double*) const
        void add_sparse_trip(const RowView*, Index, Index, const double*, Index, const double*, double*) const

        double attract(const Edges*, const float*, Index, Index, Index, bool, float*) const
        void repel(const Brood*, const float*, Index, const int32_t*, Index, Visit*, Index, float*) const
        void advance(const Motion*, Index, float, float) const
        double all_forces(const float*, Index, Index, Index, Index, const float*, bool, float*, float*, float*) const

        bool relax(const Network*, const int32_t*, bool, uint8_t*, double*) const

    Index sum_size(Index d)
    Index record_width(Index d)
    Index record_size(Order order, Index d)
    const Kernels* supported_kernels(int position)


cdef const Kernels* simd  # the build chosen at import
