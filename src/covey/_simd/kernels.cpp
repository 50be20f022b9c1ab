// Compiled once for each instruction set, with COVEY_TABLE and COVEY_NAME defined. All but the
// table has internal linkage and no standard templates are used, so the linker merges nothing.
#include "kernels.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace covey {
namespace {
#include "vector.h"

#include "exponent.h"
#include "least.h"
#include "listing.h"
#include "reader.h"
#include "sweep.h"

#include "bounds.h"
#include "exact.h"
#include "pack.h"
#include "tile.h"

#include "leaves.h"
#include "screen.h"
#include "select.h"

#include "lengthwise.h"
#include "measure.h"
#include "quantised.h"

#include "balls.h"
#include "gaussian.h"
#include "scatter.h"
#include "similarity.h"
#include "slices.h"
#include "smo.h"

#include "forces.h"
#include "paths.h"
#include "products.h"

#include "whole.h"
}  // namespace

extern const Kernels COVEY_TABLE = {
    COVEY_NAME, PANEL<float>, PANEL<double>,
    pack<float>, pack<double>, shift<float>, shift<double>,
    largest, pair_distances, sparse_dots, rank_scores, moments, accumulate, divide,
    nearest, gains,
    quantise, nearest_in_group, rounded_squares,
    loosen, loosen_groups, list_changes,
    tile, minkowski_tile, gram_tile, add_rows, dot,
    tree_tests, project,
    measure, estimate, estimate_powers,
    split_below, sort_few, next_within,
    gaussian_lines, whiten, share_out, highest_lines,
    add_panels, add_weighted_rows, subtract_rows,
    apply_kernel,
    descend, choose_partner,
    unite_sets, path_codes,
    least_ratio,
    leaf_squares, ball_sums,
    add_product, add_whole_product, pack_whole_columns, tiny_product, pack_columns, square_rows,
    add_dots, add_band_product, add_thin_trip, thin_sparse_dots, add_sparse_trip,
    attract, repel, advance, all_forces,
    relax,
};

}  // namespace covey
