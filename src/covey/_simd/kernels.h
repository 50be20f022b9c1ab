// The interface of the vector layer: plain structs and one table of functions for each
// instruction set.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace covey {

using Index = ptrdiff_t;

// A read-only view of a dense or CSR matrix of float32 or float64.
struct RowView {
    const char* data;
    Index n, d;
    Index row_stride, column_stride;  // in bytes; dense only
    bool single;                      // float32
    const double* factors;            // optional: row i is read multiplied by factors[i]
    const int64_t* indptr;            // null when dense
    const int32_t* indices;
};

// Working coordinates are (x - origin) * scale, with scale a power of two.
struct Frame {
    const double* origin;
    double scale;
};

// Float32 rows in working coordinates, as `shift32` writes them.
struct Table {
    const float* values;
    const float* norms;  // squared
    Index d, stride;
    float largest_norm;
};

// How a row was rounded to integers: it is within `error` of `unit` times them.
struct Rounding {
    float unit, norm, error;  // norm: the squared length of that product
};

// Rows as `quantise` writes them.
struct Quantised {
    const int16_t* values;
    const Rounding* roundings;
    Index stride;
};

// What one move of the centres means for the rows of one cluster.
struct Drift {
    float own;   // how far its centre moved
    float near;  // the longest move among the other centres that are closer than `rim`
    float rim;
    float gap;   // the distance to the nearest other centre
};

// The nearest member of a group of centres, with proven bounds on distances.
struct GroupHit {
    int32_t member;
    float upper, lower;  // to that member
    float others;        // no other member is closer than this
};

struct Ranking {
    double best, second;
    Index place;  // of the best
};

enum TileMetric {
    SQEUCLIDEAN, EUCLIDEAN, MANHATTAN, CHEBYSHEV, HAMMING, CANBERRA, GAPPED_SQEUCLIDEAN, GAPPED_EUCLIDEAN, PRODUCT,
    CHI_SQUARED, BRAY_CURTIS, SINGLE_PRODUCT, DIFFERING_FLAGS
};

enum { TALLEST_TILE = 24 };

// The two sides of a tile: `rows` as `shift` writes them, `panels` as `pack` does.
struct Tile {
    const void *rows, *row_norms, *panels, *panel_norms;
    Index n_rows, n_lanes, d, row_stride;
    double* out;  // out[row * out_stride + lane], written in whole panels and in fours of rows
    Index out_stride;
};

enum {
    LEAF = 32,    // points in a leaf, and queries in a group
    NARROW = 32,  // the most columns that are summed strictly in order
    FEW = 64,     // the most keys that `sort_few` takes
};

using Lanes = uint32_t;  // a bit for each member of a leaf or a group

// What is totalled over the columns of two rows. Products give squared distances, less exactly.
enum Sum { OF_SQUARES, OF_GAPS, LARGEST_GAP, OF_POWERS, OF_PRODUCTS };

// What `measure` works on.
struct Ruler {
    RowView queries, points;
    Sum sum;
    double power;
};

// At most LEAF rows in panels, with a limit for each of the same type as the keys.
struct Group {
    const void *keys, *limits;
    const float* norms;  // squared; for sums of products
    Index size, columns, box_columns;
    float power;
};

struct Hits {
    double values[LEAF][LEAF];  // by query and point, from float64 keys
    float totals[LEAF][LEAF];   // the same from float32 keys; half of it, if by products
    Lanes points[LEAF];         // by query
};

struct TreeTests {
    Lanes (*box)(const Group*, const void* box);
    Lanes (*leaf)(const Group*, Lanes active, const Group* leaf, Hits*);
    Lanes (*leaf_both_ways)(const Group*, Lanes active, const Group* leaf, Hits*);
};

// A compensated sum of rows is a series of eight values: four high parts, then their low parts.
// The first eight hold the weight and the count of rows that have any; the columns follow.
static inline Index sum_size(Index d) { return 8 + (d + 3) / 4 * 8; }

enum {
    BLOCK = 256,      // the most rows in a line
    FEW_COLUMNS = 4,  // the most that `add_panels` takes
};

// A value for each of `count` rows under each of `k` components, written in whole panels.
struct Lines {
    double* values;
    Index k, count, stride;
};

// What whitens a Gaussian: nothing, a factor for each column, or a lower triangular matrix.
enum Shape { ROUND, DIAGONAL, TRIANGULAR };

struct Gaussians {
    Shape shape;
    Index k, d;
    const double *means, *factors, *offsets, *scales;
    Index factor_stride;  // between triangular factors
    bool transposed;      // they are stored column by column
};

// What is summed beside the weights and the rows: nothing, the squares, or all products of two columns.
enum Order { MEANS, SQUARES, PRODUCTS };

// A record for each line, in rows of `record_width`: the weight, the sums, then any squares or products.
struct Moments {
    Order order;
    Index d;
    const double* pivots;  // as wide as a record, and padded with zeros
    double* sums;
};

// An odd number of cache lines, if there are many, so that rows fall in different cache sets.
static inline Index record_width(Index d) { return (d + 7) / 8 * 8 | (d > 32 ? 8 : 0); }
static inline Index record_size(Order order, Index d) {
    return record_width(d) * (2 + (order == PRODUCTS ? (d + 3) / 4 * 4 : order == SQUARES));
}

enum KernelKind { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };

struct KernelFunction {
    KernelKind kind;
    double gamma, coef0;
    Index degree;
    bool rounded;  // gives (value - shift) * scale, to the nearest float32
    double shift, scale;
};

// The variables of a quadratic programme. A state is -1 at the lower bound, 1 at the upper and else 0.
struct Variables {
    double* gradient;
    const double* diagonal;
    const float* states;
};

constexpr double FLATTEST = 1e-12;  // stands for a curvature that is not positive

struct Pick {
    double value;
    Index place;      // -1 if there is none
    double steepest;  // the greatest gradient among the variables that can fall
};

enum { SLICE = 256 };  // rows in a set

// A node of a tree: the set of rows beyond its limit, and the number of the set that arrives at it.
struct Cut {
    uint32_t set, arrival;
};

// Row r of `left` starts at (r >> group_bits) * group_stride, plus its place in that group. `right` has `depth` rows.
struct Product {
    const void* left;
    Index group_bits, group_stride, left_step;  // the step is along the depth
    const void* right;
    Index right_stride, n_rows, n_lanes, depth;
    double* out;
    Index out_stride;
};

// Two sets of rows, whose `length` is at least SHORTEST_DOT.
struct Dots {
    const void* a;
    Index n_a, a_stride;
    const void* b;
    Index n_b, b_stride, length;
    double* out;
    Index out_stride;
};

enum { SHORTEST_DOT = 16 };

enum { SYMMETRIC_BAND = 8 };  // rows that `add_band_product` takes

enum { TINY = 4 };  // the most rows and columns of the matrix that `tiny_product` takes

enum { SOURCES = 32 };  // nodes from which paths are found together

// Four cells of a tree. Beyond the squared distance `reach`, a cell acts as one mass.
struct Brood {
    float centres[3][4], masses[4], reaches[4];
    int32_t below[4];  // the brood within each cell
    uint32_t inner;    // a bit for each cell that has one
};

// A brood, and the places of a squad that are to meet it.
struct Visit {
    int32_t brood;
    Lanes places;
};

// The targets and shares are padded by a vector, and the places by four values.
struct Edges {
    const int64_t* starts;
    const int32_t* targets;
    const float *shares, *places;  // the places are those of the targets
};

// Coordinates, and what a descent keeps for each. All are padded by a vector of zeros.
struct Motion {
    float *places, *speeds, *gains, *slopes;
};

struct Network {
    Index n;
    const int64_t* starts;
    const int32_t* targets;
    const double* lengths;
};

// Each function is described beside its definition.
struct Kernels {
    const char* name;
    int panel32, panel64;  // rows in a float32 and in a float64 panel

    // pack.h
    void (*pack32)(const RowView*, const Index* ids, Index count, Frame, float* panels, float* norms);
    void (*pack64)(const RowView*, const Index* ids, Index count, Frame, double* panels, double* norms);
    void (*shift32)(const RowView*, const Index* ids, Index count, Frame, float* out, Index stride,
                    float* norms);
    void (*shift64)(const RowView*, const Index* ids, Index count, Frame, double* out, Index stride,
                    double* norms);

    // exact.h
    double (*largest)(const char* data, Index count, bool single);
    void (*pair_distances)(const RowView*, const Index* ids, const double* points, const int32_t* targets,
                           Index count, double* out);
    void (*sparse_dots)(const RowView*, const Index* ids, Index count, const double* columns, Index width,
                        double* out);
    void (*rank_scores)(double* dots, Index count, Index width, const double* norms, Index k, Ranking* out);
    void (*moments)(const RowView*, Index first, Index count, const double* origin, double* sums,
                    double* squares);
    void (*accumulate)(const RowView*, const Index* ids, const int32_t* targets, const double* weights,
                       Index count, double* sums);
    double (*divide)(const double* sums, Index parts, Index part_stride, Index d, double* out);

    // lengthwise.h, then screen.h
    void (*nearest)(const RowView*, const Index* ids, Index count, Frame, const Table*,
                    const int32_t* candidates, Index n_candidates, float* room,
                    int32_t* labels, float* upper, float* lower);
    void (*gains)(const float* panels, Index count, const float* reach, const float* weights, const Table*,
                  Index n_candidates, double* gains, uint8_t* marks, Index mark_stride);

    // quantised.h
    void (*quantise)(const Table*, Index count, int16_t* out, Rounding*);
    void (*nearest_in_group)(const Quantised* rows, const int32_t* ids, Index count,
                             const Quantised* centres, Index first, Index size, GroupHit* hits);
    void (*rounded_squares)(const Quantised* queries, Index query, const Quantised* points, const int32_t* ids, Lanes,
                            double unit, double* out);

    // bounds.h
    Index (*loosen)(const int32_t* labels, float* upper, float* lower, Index count, const Drift*,
                    float longest, int32_t* doubtful);
    Index (*loosen_groups)(const float* upper, float* lower, Index count, Index stride, Index n_groups,
                           const float* drifts, int32_t* doubtful);
    Index (*list_changes)(const int32_t* before, const int32_t* after, Index count, int32_t* changed);

    // tile.h
    void (*tile)(const Tile*, TileMetric);
    void (*minkowski_tile)(const Tile*, double power);
    bool (*gram_tile)(const Tile*, bool single, bool root, double scale, double* limits);
    void (*add_rows)(const double* tile, Index n_rows, Index n_lanes, Index stride, double* lane_totals,
                     double* row_totals);
    double (*dot)(const double* a, const double* b, Index count);

    // leaves.h
    TreeTests (*tree_tests)(Sum, bool single, Index columns);
    void (*project)(const Tile*, float* out);

    // measure.h
    void (*measure)(const Ruler*, Index query, const int32_t* ids, Lanes, double* room, double* out);
    Lanes (*estimate)(const Ruler*, Index query, const int32_t* ids, Lanes, double* out);
    void (*estimate_powers)(const Ruler*, Index query, const int32_t* ids, Lanes, double* room, double* out);

    // select.h
    Index (*split_below)(double* keys, int32_t* items, Index count, double pivot);
    void (*sort_few)(double* keys, int32_t* items, Index count, const int32_t* breakers);
    Index (*next_within)(const double* values, Index first, Index count, double limit, double* run, Lanes*);

    // gaussian.h
    void (*gaussian_lines)(const Gaussians*, const double* panels, const Lines*, double* room);
    void (*whiten)(const double* panels, Index count, Index d, const double* origin, const double* factor,
                   bool transposed, double* out);
    void (*share_out)(const Lines*, const double* weights, const double* cutoffs, double* densities,
                      double* entropies);
    void (*highest_lines)(const Lines*, int64_t* out);

    // scatter.h
    void (*add_panels)(const Moments*, const double* panels, const Lines*);
    void (*add_weighted_rows)(const Moments*, const double* rows, const Lines*, double* room);
    void (*subtract_rows)(const double* factors, const double* rows, Index stride, Index count, Index width,
                          double* out, Index n_out);

    // similarity.h
    void (*apply_kernel)(const KernelFunction*, double* values, Index count);

    // smo.h
    Pick (*descend)(const Variables*, Index first, Index last, const float* row_a, double step_a,
                    const float* row_b, double step_b);
    Pick (*choose_partner)(const Variables*, Index first, Index last, const float* row, double slope,
                           double diagonal);

    // slices.h
    void (*unite_sets)(uint8_t* sets, Index count);
    void (*path_codes)(const uint8_t* sets, const Cut*, const uint8_t* widths, uint8_t* codes);

    // least.h
    Pick (*least_ratio)(const double* values, const double* divisors, double extra, Index count);

    // balls.h
    void (*leaf_squares)(const double* leaf, Index d, const double* centre, double* out);
    Index (*ball_sums)(const double* leaf, Index d, const double* centre, double limit, double* sums);

    // products.h
    void (*add_product)(const Product*, bool single);
    void (*add_whole_product)(const Product*);
    bool (*pack_whole_columns)(const RowView*, Index first, Index count, const double* origin, void* panels,
                               Index panel_size);
    void (*tiny_product)(const RowView*, Index first, Index count, const double* origin, const double* right, Index k,
                         const double* offset, void* out);
    void (*pack_columns)(const RowView*, Index first, Index count, const double* origin, bool single, void* panels,
                         Index panel_size);
    void (*square_rows)(const RowView*, Index first, Index count, double* out, Index stride);
    void (*add_dots)(const Dots*, bool single);
    void (*add_band_product)(const double* band, Index stride, Index width, const double* vector, double* out);
    void (*add_thin_trip)(const RowView*, Index first, Index count, const double* origin, const double* right, Index k,
                          Index stride, double* out);
    void (*thin_sparse_dots)(const RowView*, Index first, Index count, const double* right, Index width, double* out);
    void (*add_sparse_trip)(const RowView*, Index first, Index count, const double* right, Index width,
                            const double* offset, double* out);

    // forces.h
    double (*attract)(const Edges*, const float* places, Index d, Index first, Index last, bool logs, float* forces);
    void (*repel)(const Brood*, const float* places, Index d, const int32_t* ids, Index count, Visit* room,
                  Index half_room, float* forces);
    void (*advance)(const Motion*, Index count, float momentum, float rate);
    double (*all_forces)(const float* columns, Index stride, Index n, Index d, Index i, const float* shares,
                         bool logs, float* room, float* pull, float* push);

    // paths.h
    bool (*relax)(const Network*, const int32_t* order, bool backwards, uint8_t* stale, double* lengths);
};

// Whether the processor has AVX-512's instruction that multiplies 16-bit integers and adds them to a sum.
extern const bool HAS_VNNI;

// The builds that this processor can run, slowest first; null past the last.
const Kernels* supported_kernels(int position);

}  // namespace covey
