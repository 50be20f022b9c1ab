// Loops over one leaf of float64 points, stored column by column. They use no fused multiply-add and sum in a
// fixed order, so all instruction sets agree to the bit.

INLINE void squares_to(const double* leaf, Index d, const double* centre, Quad<double> (&squares)[LEAF / 4]) {
    UNROLL for (int v = 0; v < LEAF / 4; ++v) squares[v] = Quad<double>{};
    for (Index j = 0; j < d; ++j)
        UNROLL for (int v = 0; v < LEAF / 4; ++v) {
            const Quad<double> gap = load<Quad<double>>(leaf + j * LEAF + 4 * v) - centre[j];
            squares[v] += gap * gap;
        }
}

void leaf_squares(const double* leaf, Index d, const double* centre, double* out) {
    Quad<double> squares[LEAF / 4];
    squares_to(leaf, d, centre, squares);
    UNROLL for (int v = 0; v < LEAF / 4; ++v) store(out + 4 * v, squares[v]);
}

// Returns how many points are within a squared distance of `limit`. If any is, writes the sums of their columns.
Index ball_sums(const double* leaf, Index d, const double* centre, double limit, double* sums) {
    Quad<double> squares[LEAF / 4];
    Quad<int64_t> inside[LEAF / 4], counts = {};
    squares_to(leaf, d, centre, squares);
    UNROLL for (int v = 0; v < LEAF / 4; ++v) counts -= inside[v] = (Quad<int64_t>)(squares[v] <= limit);
    const Index count = counts[0] + counts[1] + counts[2] + counts[3];
    for (Index j = 0; j < d && count; ++j) {
        Quad<double> parts[2] = {};
        UNROLL for (int v = 0; v < LEAF / 4; ++v)
            parts[v % 2] += (Quad<double>)(load<Quad<int64_t>>(leaf + j * LEAF + 4 * v) & inside[v]);
        sums[j] = sum_lanes(parts[0] + parts[1]);
    }
    return count;
}
