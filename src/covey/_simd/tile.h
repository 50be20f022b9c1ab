// Tiles of distances between a few rows and a few panels.

struct AbsoluteDifference : Additive {
    template <class V>
    static INLINE V step(V sum, V a, V b) { return sum + absolute(a - b); }
};

struct AbsoluteSum : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) { return sum + absolute(a + b); }
};

struct LargestDifference : Additive {
    template <class V>
    static INLINE V step(V top, V a, V b) { return greater(top, absolute(a - b)); }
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

struct RelativeSquare : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) {
        return sum + (a - b) * (a - b) / (a + b > 0 ? a + b : splat<Doubles>(1.0));
    }
};

struct PowerOfDifference : Additive {
    static constexpr int ROWS = 1;
    double power;

    INLINE Doubles step(Doubles sum, Doubles a, Doubles b) const { return sum + raised(absolute(a - b), power); }
};

// These two skip the columns in which either row has NaN.
struct SharedColumn : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) {
        return sum + (a - b == a - b ? splat<Doubles>(1.0) : Doubles{});
    }
};

struct SharedSquare : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) {
        return sum + greater((a - b) * (a - b), Doubles{});
    }
};

// Between rows of flags, which are packed into the low half of each byte. A run counts in each byte apart.
struct DifferingFlags : Additive {
    using Bytes = Vector<uint8_t>;
    using Words = Vector<uint64_t>;
    static constexpr int ROWS = 3;
    static constexpr Index STEPS = 63;  // of up to four flags, which a byte can total

    static INLINE Doubles step(Doubles counts, Doubles a, Doubles b) {
        return (Doubles)((Bytes)counts + bits_in_halves((Bytes)a ^ (Bytes)b));
    }

    static INLINE Doubles merge(Doubles sum, Doubles counts) {
        constexpr uint64_t EVEN = 0x00ff00ff00ff00ff, TWO_TO_52 = 0x4330000000000000;
        Words total = ((Words)counts & EVEN) + ((Words)counts >> 8 & EVEN);
        total += total >> 16, total += total >> 32;
        return sum + ((Doubles)((total & 0xffff) | TWO_TO_52) - 0x1p52);
    }
};

// Calls `finish(row, first lane, sums)` with each vector of the tile while it is in a register.
template <class Op, int COLUMNS, class T, class Finish>
INLINE void each_vector(const Tile tile, Finish finish, Op op = {}) {
    for (Index lane = 0; lane < tile.n_lanes; lane += PANEL<T>)
        in_steps<Op::ROWS>(0, tile.n_rows, [&](Index row, auto size) {
            const T* rows[size.value];
            Vector<T> sums[size.value][2] = {};
            UNROLL for (int m = 0; m < size.value; ++m)
                rows[m] = static_cast<const T*>(tile.rows) + (row + m) * tile.row_stride;
            sweep<Op, COLUMNS>(static_cast<const T*>(tile.panels) + lane * tile.d, rows, tile.d, sums, op);
            UNROLL for (int m = 0; m < size.value; ++m)
                UNROLL for (int h = 0; h < 2; ++h) finish(row + m, lane + h * LANES<T>, sums[m][h]);
        });
}

template <class Op, int COLUMNS = ONE_RUN, class Finish>
void direct_tile(const Tile tile, Finish finish) {
    each_vector<Op, COLUMNS, double>(tile, [=](Index row, Index lane, Doubles sums) {
        store(tile.out + row * tile.out_stride + lane, finish(sums));
    });
}

// Writes the square root of each sum, which begins at `start(row, first lane)`, and returns the
// least sum. A root takes longer than a short sum but runs in a unit of its own, so each step's
// roots are taken between the columns of the next step.
template <class Op, class Start>
Doubles rooted_tile(const Tile tile, Start start) {
    constexpr int N = LANES<double>;
    Doubles waiting[8] = {}, least = splat<Doubles>(double(INFINITE));
    double* to = tile.out;  // the first step writes zeros there, which the second replaces
    const auto take_root = [&](int i) { store(to + i / 2 * tile.out_stride + i % 2 * N, root(waiting[i])); };
    for (Index row = 0; row < tile.n_rows; row += 4) {
        Index ids[4];
        const double* rows[4];
        UNROLL for (int m = 0; m < 4; ++m) {
            ids[m] = lesser(row + m, tile.n_rows - 1);
            rows[m] = static_cast<const double*>(tile.rows) + ids[m] * tile.row_stride;
        }
        for (Index lane = 0; lane < tile.n_lanes; lane += 2 * N) {
            const double* panel = static_cast<const double*>(tile.panels) + lane * tile.d;
            Doubles sums[4][2];
            UNROLL for (int i = 0; i < 8; ++i) sums[i / 2][i % 2] = start(ids[i / 2], lane + i % 2 * N);
            UNROLL for (int j = 0; j < 8; ++j) {
                if (j < tile.d) take_column<Op>(panel, rows, j, sums);
                take_root(j);
            }
            if (tile.d > 8) sweep_run<Op>(panel, rows, 8, tile.d, sums);
            UNROLL for (int i = 0; i < 8; ++i) waiting[i] = sums[i / 2][i % 2];
            UNROLL for (int m = 0; m < 4; ++m) least = lesser(least, lesser(sums[m][0], sums[m][1]));
            to = tile.out + row * tile.out_stride + lane;
        }
    }
    UNROLL for (int i = 0; i < 8; ++i) take_root(i);
    return least;
}

// Euclidean distances, or their squares, over the shared columns and scaled up to all of them.
void gapped_tile(const Tile tile, bool take_root) {
    direct_tile<SharedColumn>(tile, [](Doubles v) { return v; });
    each_vector<SharedSquare, ONE_RUN, double>(tile, [=](Index row, Index lane, Doubles sums) {
        double* out = tile.out + row * tile.out_stride + lane;
        const Doubles squares = sums / load<Doubles>(out) * double(tile.d);
        store(out, take_root ? (squares == squares ? root(squares) : squares) : squares);
    });
}

void bray_curtis_tile(const Tile tile) {
    direct_tile<AbsoluteSum>(tile, [](Doubles v) { return v; });
    each_vector<AbsoluteDifference, ONE_RUN, double>(tile, [=](Index row, Index lane, Doubles sums) {
        double* out = tile.out + row * tile.out_stride + lane;
        store(out, sums / load<Doubles>(out));
    });
}

void single_product_tile(const Tile tile) {
    each_vector<MinusProduct, MANY_RUNS, float>(tile, [=](Index row, Index lane, Floats sums) {
        UNROLL for (int i = 0; i < LANES<float>; i += LANES<double>)
            store(tile.out + row * tile.out_stride + lane + i, 0 - widened(sums, i));
    });
}

// Distances by direct differences, or dot products. Both sides are float64, except for SINGLE_PRODUCT.
void tile(const Tile* tile, TileMetric metric) {
    const auto as_is = [](Doubles v) { return v; };
    const double d = tile->d;
    switch (metric) {
        case SQEUCLIDEAN: return direct_tile<SquaredDifference>(*tile, as_is);
        case EUCLIDEAN: return void(rooted_tile<SquaredDifference>(*tile, [](Index, Index) { return Doubles{}; }));
        case MANHATTAN: return direct_tile<AbsoluteDifference>(*tile, as_is);
        case CHEBYSHEV: return direct_tile<LargestDifference>(*tile, as_is);
        case HAMMING: return direct_tile<Mismatch>(*tile, [d](Doubles v) { return v / d; });
        case CANBERRA: return direct_tile<RelativeDifference>(*tile, as_is);
        case GAPPED_SQEUCLIDEAN: return gapped_tile(*tile, false);
        case GAPPED_EUCLIDEAN: return gapped_tile(*tile, true);
        case CHI_SQUARED: return direct_tile<RelativeSquare>(*tile, as_is);
        case BRAY_CURTIS: return bray_curtis_tile(*tile);
        case DIFFERING_FLAGS: return direct_tile<DifferingFlags, MANY_RUNS>(*tile, as_is);
        case SINGLE_PRODUCT: return single_product_tile(*tile);
        case PRODUCT: return direct_tile<MinusProduct>(*tile, [](Doubles v) { return 0 - v; });
    }
}

// Minkowski distances between float64 rows, for a positive power.
void minkowski_tile(const Tile* given, double power) {
    const Tile tile = *given;
    const auto finish = [=](Index row, Index lane, Doubles sums) {
        store(tile.out + row * tile.out_stride + lane, raised(sums, 1 / power));
    };
    each_vector<PowerOfDifference, ONE_RUN, double>(tile, finish, {{}, power});
}

template <class T>
bool gram_tile_of(const Tile tile, bool take_root, double scale, double* limits) {
    using V = Vector<T>;
    // A squared distance this far below the row's squared norm has lost 4 bits of float32, or 10
    // of float64. The other norm cannot be much larger unless the distance is too.
    constexpr T CLOSE = sizeof(T) == 4 ? 0x1p-3 : 0x1p-9, FLOOR = sizeof(T) == 4 ? 0x1p-80 : 0;
    const double unit = take_root ? 1 / scale : 1 / (scale * scale);
    T norms[TALLEST_TILE], highest_limit = 0;
    for (Index row = 0; row < tile.n_rows; ++row) {
        norms[row] = static_cast<const T*>(tile.row_norms)[row] / 4;
        const T limit = CLOSE * norms[row] + FLOOR;
        highest_limit = greater(highest_limit, limit);
        limits[row] = (take_root ? __builtin_sqrt(limit) : limit) * unit;
    }
    const auto both_norms = [&](Index row, Index lane) {
        return load<V>(static_cast<const T*>(tile.panel_norms) + lane) + norms[row];
    };
    V least = splat<V>(T(INFINITE));
    if constexpr (sizeof(T) == 8)
        if (take_root && tile.d <= RUN) least = rooted_tile<MinusProduct>(tile, both_norms);
    if (sizeof(T) == 4 || !take_root || tile.d > RUN)
        each_vector<MinusProduct, sizeof(T) == 4 ? MANY_RUNS : ONE_RUN, T>(tile, [&](Index row, Index lane, V sum) {
            const V squared = both_norms(row, lane) + sum;
            least = lesser(least, squared);
            const V values = take_root ? root(squared) : squared;
            UNROLL for (int i = 0; i < LANES<T>; i += LANES<double>)
                store(tile.out + row * tile.out_stride + lane + i, widened(values, i) * unit);
        });
    if (sum_lanes(least < highest_limit) == 0) return false;
    for (Index row = 0; row < tile.n_rows; ++row) {
        auto trusted = Doubles{} == 0;
        for (Index lane = 0; lane < tile.n_lanes; lane += LANES<double>)
            trusted &= load<Doubles>(tile.out + row * tile.out_stride + lane) >= limits[row];
        if (sum_lanes(trusted) == -LANES<double>) limits[row] = -1;
    }
    return true;
}

// Euclidean distances, or their squares, from dot products. The rows must be at twice the panels'
// `scale`, which is 1 in float64. An entry that is not at least its row's limit cannot be trusted,
// and the caller must redo it; a row with none has a negative limit. Returns false if all do.
bool gram_tile(const Tile* tile, bool single, bool root, double scale, double* limits) {
    return (single ? gram_tile_of<float> : gram_tile_of<double>)(*tile, root, scale, limits);
}

// Adds each of `n_rows` rows of a tile to `lane_totals`, unless that is null, and writes its own
// sum to `row_totals`.
void add_rows(const double* tile, Index n_rows, Index n_lanes, Index stride, double* lane_totals,
              double* row_totals) {
    constexpr int N = LANES<double>;
    const Index whole = n_lanes / N * N;
    const Doubles one = in_register(splat<Doubles>(1.0));  // puts half the additions on the multiplying units
    in_steps<8>(0, n_rows, [&](Index row, auto size) {
        const double* values = tile + row * stride;
        Doubles sums[size.value] = {};
        for (Index lane = 0; lane < whole; lane += N) {
            Doubles total = {};
            UNROLL for (int m = 0; m < size.value; ++m) {
                const Doubles value = load<Doubles>(values + m * stride + lane);
                sums[m] = mul_add(value, one, sums[m]);
                total += value;
            }
            if (lane_totals) store(lane_totals + lane, load<Doubles>(lane_totals + lane) + total);
        }
        UNROLL for (int m = 0; m < size.value; ++m) row_totals[row + m] = sum_lanes(sums[m]);
    });
    for (Index lane = whole; lane < n_lanes; ++lane)
        for (Index row = 0; row < n_rows; ++row) {
            if (lane_totals) lane_totals[lane] += tile[row * stride + lane];
            row_totals[row] += tile[row * stride + lane];
        }
}

double dot(const double* a, const double* b, Index count) {
    constexpr int N = LANES<double>;
    Doubles sums[4] = {};
    Index i = 0;
    for (; i + 4 * N <= count; i += 4 * N)
        UNROLL for (int v = 0; v < 4; ++v)
            sums[v] = mul_add(load<Doubles>(a + i + v * N), load<Doubles>(b + i + v * N), sums[v]);
    double sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < count; ++i) sum += a[i] * b[i];
    return sum;
}
