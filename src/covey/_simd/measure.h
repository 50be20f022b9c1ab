// The float64 distances that decide every neighbour search. As in exact.h, they have the same bits
// on every instruction set.

struct Square {
    template <class V>
    INLINE V operator()(V sum, V gap) const { return sum + gap * gap; }
    template <class V>
    static INLINE V merge(V a, V b) { return a + b; }
};

struct Gap : Square {
    INLINE Quad<double> operator()(Quad<double> sum, Quad<double> gap) const { return sum + absolute(gap); }
};

struct LargestGap {
    INLINE Quad<double> operator()(Quad<double> top, Quad<double> gap) const { return greater(top, absolute(gap)); }
    template <class V>
    static INLINE V merge(V a, V b) { return greater(a, b); }
};

// Four rows at a time, summing in column order. That is scikit-learn's order, so equal distances
// here are equal there.
template <class Add, class Rows>
INLINE void measure_narrow(Add add, Point query, Rows reader, const int32_t* ids, Lanes lanes, double* out) {
    while (lanes) {
        int places[4];
        typename Rows::Type rows[4];
        UNROLL for (int r = 0; r < 4; ++r) {
            places[r] = __builtin_ctz(lanes | 1u << (LEAF - 1));
            places[r] = lanes ? places[r] : places[0];
            rows[r] = reader[ids[places[r]]];
            lanes &= lanes - 1;
        }
        Quad<double> sums = {};
        for_quads(0, reader.view.d, [&](Index, auto read) {
            Quad<double> gaps[4];
            across_lanes(gaps, [&](int r) { return read(rows[r]) - read(query); });
            UNROLL for (int c = 0; c < 4; ++c) sums = add(sums, gaps[c]);
        });
        UNROLL for (int r = 0; r < 4; ++r) out[places[r]] = sums[r];
    }
}

template <class Add, class Rows>
INLINE void measure_wide(Add add, Point query, Rows reader, const int32_t* ids, Lanes lanes, double* out) {
    const Index d = reader.view.d;
    for (; lanes; lanes &= lanes - 1) {
        const auto row = reader[ids[__builtin_ctz(lanes)]];
        Quad<double> sums[4] = {};
        Index j = 0;
        for (; j + 16 <= d; j += 16)
            UNROLL for (int v = 0; v < 4; ++v) sums[v] = add(sums[v], row.at(j + 4 * v) - query.at(j + 4 * v));
        for_quads(j, d, [&](Index, auto read) { sums[0] = add(sums[0], read(row) - read(query)); });
        const Quad<double> total = add.merge(add.merge(sums[0], sums[1]), add.merge(sums[2], sums[3]));
        out[__builtin_ctz(lanes)] = add.merge(add.merge(total[0], total[1]), add.merge(total[2], total[3]));
    }
}

// One row as contiguous float64 values: where it lies, or else in `room`.
INLINE Point as_point(const RowView* view, Index row, double* room) {
    if (!view->single && !view->factors && view->column_stride == 8)
        return point(reinterpret_cast<const double*>(view->data + row * view->row_stride));
    with_reader(view, [=](auto reader) {
        const auto values = reader[row];
        for_quads(0, reader.view.d, [&](Index j, auto read) { store(room + j, read(values)); });
    });
    return point(room);
}

// For each of `lanes`, writes the sum between row `query` and row ids[lane] of the points. `room`
// holds one row, rounded up to four columns.
FLATTEN void measure(const Ruler* ruler, Index query, const int32_t* ids, Lanes lanes, double* room, double* out) {
    const Point from = as_point(&ruler->queries, query, room);
    with_reader(&ruler->points, [=](auto reader) {
        const auto run = [&](auto add) {
            if (reader.view.d <= NARROW) measure_narrow(add, from, reader, ids, lanes, out);
            else measure_wide(add, from, reader, ids, lanes, out);
        };
        if (ruler->sum == OF_SQUARES) return run(Square{});
        if (ruler->sum == OF_GAPS) return run(Gap{});
        if (ruler->sum == LARGEST_GAP) return run(LargestGap{});
        for (Lanes rest = lanes; rest; rest &= rest - 1) {
            const auto row = reader[ids[__builtin_ctz(rest)]];
            double sum = 0;
            for (Index j = 0; j < reader.view.d; ++j)
                sum += raised(__builtin_fabs(row.raw(j) - from.raw(j)), ruler->power);
            out[__builtin_ctz(rest)] = sum;
        }
    });
}

// Like `measure`, in float32, for sums of squares between contiguous float32 rows, which may be scaled to
// unit length. Returns the lanes that are out of float32's range.
Lanes estimate(const Ruler* ruler, Index query, const int32_t* ids, Lanes lanes, double* out) {
    constexpr int N = LANES<float>;
    const RowView &queries = ruler->queries, &points = ruler->points;
    const float* from = reinterpret_cast<const float*>(queries.data + query * queries.row_stride);
    const double factor = points.factors ? queries.factors[query] : 1;
    const Index d = points.d;
    Lanes failed = 0;
    for (Lanes rest = lanes; rest; rest &= rest - 1) prefetch_row(points, ids[__builtin_ctz(rest)]);
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const float* to = reinterpret_cast<const float*>(points.data + ids[lane] * points.row_stride);
        const float ratio = points.factors ? float(points.factors[ids[lane]] / factor) : 1;
        Floats sums[8] = {};
        const auto take = [&](Floats& sum, Index j) {
            const Floats gap = mul_sub(load<Floats>(to + j), splat<Floats>(ratio), load<Floats>(from + j));
            sum = mul_add(gap, gap, sum);
        };
        Index j = 0;
        for (; j + 8 * N <= d; j += 8 * N) UNROLL for (int v = 0; v < 8; ++v) take(sums[v], j + v * N);
        for (; j + N <= d; j += N) take(sums[0], j);
        UNROLL for (int v = 0; v < 4; ++v) sums[v] += sums[v + 4];
        const auto quad = fold((sums[0] + sums[1]) + (sums[2] + sums[3]));
        float sum = (quad[0] + quad[1]) + (quad[2] + quad[3]);
        for (; j < d; ++j) sum += (from[j] - to[j] * ratio) * (from[j] - to[j] * ratio);
        out[lane] = sum * factor * factor;
        failed |= Lanes(!(0x1p-80f < sum && sum < INFINITE && 0x1p-40f < ratio && ratio < 0x1p40f)) << lane;
    }
    return failed;
}

INLINE double sum_of_powers(Point from, Point to, Index d, double power) {
    constexpr int N = LANES<double>;
    Doubles sum = {}, rest = {};
    Index j = 0;
    for (; j + N <= d; j += N) sum += raised(absolute(to.at<N>(j) - from.at<N>(j)), power);
    for (Index i = 0; i < d - j; ++i) rest[i] = to.raw(j + i) - from.raw(j + i);
    return sum_lanes(j < d ? sum + raised(absolute(rest), power) : sum);
}

// Like `measure`, in vectors, for sums of powers. A subnormal gap or term may be left out. `room` holds two rows.
FLATTEN void estimate_powers(const Ruler* ruler, Index query, const int32_t* ids, Lanes lanes, double* room,
                             double* out) {
    const Index d = ruler->points.d;
    const Point from = as_point(&ruler->queries, query, room);
    for (; lanes; lanes &= lanes - 1) {
        const Point to = as_point(&ruler->points, ids[__builtin_ctz(lanes)], room + d + 4);
        out[__builtin_ctz(lanes)] = sum_of_powers(from, to, d, ruler->power);
    }
}
