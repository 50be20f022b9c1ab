// Tiles of distances between a few rows and a few panels.

struct AbsoluteDifference : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) { return sum + absolute(a - b); }
};

struct LargestDifference : Additive {
    static INLINE Doubles step(Doubles top, Doubles a, Doubles b) { return greater(top, absolute(a - b)); }
    static INLINE Doubles merge(Doubles a, Doubles b) { return greater(a, b); }
};

struct Mismatch : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) {
        return sum + (a != b ? splat<Doubles>(1.0) : Doubles{});
    }
};

struct RelativeDifference : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) {
        const Doubles size = absolute(a) + absolute(b);
        return sum + absolute(a - b) / (size > 0 ? size : splat<Doubles>(1.0));
    }
};

// Calls `finish(row, first lane, sums)` with each vector of the tile while it is in a register.
template <class Op, bool LONG, class T, class Finish>
INLINE void each_vector(const Tile tile, Finish finish) {
    for (Index lane = 0; lane < tile.n_lanes; lane += PANEL<T>)
        in_steps<Op::ROWS>(0, tile.n_rows, [&](Index row, auto size) {
            const T* rows[size.value];
            Vector<T> sums[size.value][2];
            UNROLL for (int m = 0; m < size.value; ++m)
                rows[m] = static_cast<const T*>(tile.rows) + (row + m) * tile.row_stride;
            sweep<Op, LONG>(static_cast<const T*>(tile.panels) + lane * tile.d, rows, tile.d, sums);
            UNROLL for (int m = 0; m < size.value; ++m)
                UNROLL for (int h = 0; h < 2; ++h) finish(row + m, lane + h * LANES<T>, sums[m][h]);
        });
}

template <class Op, class Finish>
void direct_tile(const Tile tile, Finish finish) {
    each_vector<Op, false, double>(tile, [=](Index row, Index lane, Doubles sums) {
        store(tile.out + row * tile.out_stride + lane, finish(sums));
    });
}

// Distances by direct differences in float64.
void tile(const Tile* tile, TileMetric metric) {
    const auto as_is = [](Doubles v) { return v; };
    const double d = tile->d;
    switch (metric) {
        case SQEUCLIDEAN: return direct_tile<SquaredDifference>(*tile, as_is);
        case EUCLIDEAN: return direct_tile<SquaredDifference>(*tile, [](Doubles v) { return root(v); });
        case MANHATTAN: return direct_tile<AbsoluteDifference>(*tile, as_is);
        case CHEBYSHEV: return direct_tile<LargestDifference>(*tile, as_is);
        case HAMMING: return direct_tile<Mismatch>(*tile, [d](Doubles v) { return v / d; });
        case CANBERRA: return direct_tile<RelativeDifference>(*tile, as_is);
    }
}

template <class T>
bool gram_tile_of(const Tile tile, bool take_root, double scale) {
    using V = Vector<T>;
    // A difference this far below the norms has lost 4 bits of float32, or 10 of float64.
    constexpr T CLOSE = sizeof(T) == 4 ? 0x1p-4 : 0x1p-10, FLOOR = sizeof(T) == 4 ? 0x1p-80 : 0;
    const double unit = take_root ? 1 / scale : 1 / (scale * scale);
    decltype(V{} < 0) any_close = {};
    each_vector<Product, sizeof(T) == 4, T>(tile, [&](Index row, Index lane, V dots) {
        const V norms = load<V>(static_cast<const T*>(tile.panel_norms) + lane) +
                        static_cast<const T*>(tile.row_norms)[row];
        const V squared = norms - 2 * dots;
        const auto close = squared < CLOSE * norms + FLOOR;
        any_close |= close;
        T values[LANES<T>];
        store(values, close ? splat<V>(T(-1)) : take_root ? root(squared) : squared);
        UNROLL for (int i = 0; i < LANES<T>; i += LANES<double>)
            store(tile.out + row * tile.out_stride + lane + i, load_widened<LANES<double>>(values + i) * unit);
    });
    return sum_lanes(any_close) != 0;
}

// Euclidean distances, or their squares, from dot products. A pair too close for that gets a
// negative value, for the caller to redo; returns whether there may be one.
bool gram_tile(const Tile* tile, bool single, bool root, double scale) {
    return single ? gram_tile_of<float>(*tile, root, scale) : gram_tile_of<double>(*tile, root, scale);
}

// Adds `values` to `totals`, element by element, and returns their sum.
double add_and_sum(const double* values, Index count, double* totals) {
    constexpr int N = LANES<double>;
    Doubles sums[4] = {};
    in_steps<4>(0, count / N, [&](Index first, auto size) {
        UNROLL for (int v = 0; v < size.value; ++v) {
            const Index at = (first + v) * N;
            const Doubles value = load<Doubles>(values + at);
            sums[v] += value;
            store(totals + at, load<Doubles>(totals + at) + value);
        }
    });
    double sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (Index i = count / N * N; i < count; ++i) {
        sum += values[i];
        totals[i] += values[i];
    }
    return sum;
}
