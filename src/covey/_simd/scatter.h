// Weighted sums of rows, and of their squares or products, about a pivot for each line of weights.
// A line's weights must be zero from its count to the end of that panel.

INLINE double* record_of(const Moments& moments, Index c) {
    return moments.sums + c * record_size(moments.order, moments.d);
}

// Takes one line, with the rows across the lanes.
template <Order ORDER, int D>
INLINE void add_line(const double* panels, Index count, const double* line, const double* pivot, double* record) {
    constexpr int N = LANES<double>;
    Doubles total = {}, sums[D] = {}, products[D][D] = {};
    for (Index i = 0; i < count; i += 2 * N)
        UNROLL for (int h = 0; h < 2; ++h) {
            const Doubles weight = in_register(load<Doubles>(line + i + h * N));
            Doubles gaps[D];
            total += weight;
            UNROLL for (int a = 0; a < D; ++a) {
                gaps[a] = load<Doubles>(panels + i * D + (2 * a + h) * N) - pivot[a];
                const Doubles weighted = weight * gaps[a];
                sums[a] += weighted;
                UNROLL for (int b = ORDER == PRODUCTS ? 0 : ORDER == SQUARES ? a : D; b <= a; ++b)
                    products[a][b] = mul_add(weighted, gaps[b], products[a][b]);
            }
        }
    const Index width = record_width(D);
    record[0] += sum_lanes(total);
    UNROLL for (int a = 0; a < D; ++a) {
        record[width + a] += sum_lanes(sums[a]);
        if (ORDER == SQUARES) record[2 * width + a] += sum_lanes(products[a][a]);
        UNROLL for (int b = 0; b <= a; ++b)
            if (ORDER == PRODUCTS) record[(2 + a) * width + b] += sum_lanes(products[a][b]);
    }
}

template <class Body>
INLINE void with_order(Order order, Body body) {
    if (order == MEANS) body(Constant<MEANS>{});
    else if (order == SQUARES) body(Constant<SQUARES>{});
    else body(Constant<PRODUCTS>{});
}

// For rows of at most FEW_COLUMNS, given as panels.
FLATTEN void add_panels(const Moments* moments, const double* panels, const Lines* lines) {
    with_order(moments->order, [=](auto order) {
        with_size<FEW_COLUMNS>(moments->d, [=](auto size) {
            for (Index c = 0; c < lines->k; ++c)
                add_line<Order(decltype(order)::value), decltype(size)::value>(
                    panels, lines->count, lines->values + c * lines->stride,
                    moments->pivots + c * record_width(moments->d), record_of(*moments, c));
        });
    });
}

// Takes the listed rows, with the columns across the lanes. For products, it leaves in `room` each
// row's gaps from the pivot, and after RUN such rows their weighted copies.
template <Order ORDER>
INLINE void add_listed(const double* rows, Index d, const int32_t* listed, Index count, const double* line,
                       const double* pivot, double* record, double* room) {
    constexpr int N = LANES<double>;
    const Index width = record_width(d);
    in_steps<4>(0, (d + N - 1) / N, [&](Index first, auto size) {
        constexpr int M = decltype(size)::value;
        const Index j = first * N;
        Doubles total = {}, centre[M], sums[M] = {}, squares[M] = {};
        UNROLL for (int v = 0; v < M; ++v) centre[v] = load<Doubles>(pivot + j + v * N);
        for (Index i = 0; i < count; ++i) {
            const double* row = rows + listed[i] * width + j;
            const Doubles weight = splat<Doubles>(line[listed[i]]);
            total += weight;
            UNROLL for (int v = 0; v < M; ++v) {
                const Doubles gap = load<Doubles>(row + v * N) - centre[v], weighted = weight * gap;
                sums[v] = ORDER == MEANS ? mul_add(weight, gap, sums[v]) : sums[v] + weighted;
                if (ORDER == SQUARES) squares[v] = mul_add(weighted, gap, squares[v]);
                if (ORDER == PRODUCTS) store(room + i * width + j + v * N, gap);
                if (ORDER == PRODUCTS) store(room + (RUN + i) * width + j + v * N, weighted);
            }
        }
        if (first == 0) record[0] += total[0];
        UNROLL for (int v = 0; v < M; ++v) {
            double* to = record + width + j + v * N;
            store(to, load<Doubles>(to) + sums[v]);
            if (ORDER == SQUARES) store(to + width, load<Doubles>(to + width) + squares[v]);
        }
    });
}

template <int M>
INLINE void add_products_tile(const double* gaps, const double* weighted, Index count, Index width, double* out) {
    constexpr int N = LANES<double>;
    Doubles sums[4][M] = {};
    if (width > 96)
        UNROLL for (int m = 0; m < 4; ++m)
            UNROLL for (int j = 0; j < M * N; j += 8) __builtin_prefetch(out + m * width + j);
    Index i = 0;
    do {
        Doubles values[M];
        UNROLL for (int v = 0; v < M; ++v) values[v] = in_register(load<Doubles>(gaps + i + v * N));
        UNROLL for (int m = 0; m < 4; ++m)
            UNROLL for (int v = 0; v < M; ++v)
                sums[m][v] = mul_add(values[v], splat<Doubles>(weighted[i + m]), sums[m][v]);
    } while ((i += width) < count * width);
    UNROLL for (int m = 0; m < 4; ++m)
        UNROLL for (int v = 0; v < M; ++v) {
            double* to = out + m * width + v * N;
            store(to, load<Doubles>(to) + sums[m][v]);
        }
}

// Adds the lower triangle of the products that `add_listed` prepared, and a little above it.
INLINE void add_products(const double* room, Index count, Index d, double* products) {
    constexpr int N = LANES<double>;
    const Index width = record_width(d);
    constexpr Index BAND = 48;  // columns whose gaps stay in the first cache while all the later ones pass
    for (Index start = 0; start < d; start += BAND)
        for (Index a = start; a < d; a += 4)
            in_steps<3>(start / N, (lesser(lesser(a + 4, start + BAND), d) + N - 1) / N, [&](Index first, auto size) {
                add_products_tile<decltype(size)::value>(room + first * N, room + RUN * width + a, count, width,
                                                         products + a * width + first * N);
            });
}

template <Order ORDER>
FLATTEN void add_rows_for(const Moments moments, const double* rows, const Lines lines, double* room) {
    const Index d = moments.d, width = record_width(d);
    int32_t listed[BLOCK];
    for (Index c = 0; c < lines.k; ++c) {
        const double* line = lines.values + c * lines.stride;
        double* record = record_of(moments, c);
        const Index found = list_passing<LANES<double>>(lines.count, listed, [line](Index i) {
            return set_lanes(load<Doubles>(line + i) > 0);
        });
        for (Index i = 0, count = 0; i < found; i += count) {
            count = ORDER == PRODUCTS ? lesser(RUN, found - i) : found;
            add_listed<ORDER>(rows, d, listed + i, count, line, moments.pivots + c * width, record, room);
            if (ORDER == PRODUCTS) add_products(room, count, d, record + 2 * width);
        }
    }
}

// For other rows, given one after another and padded like the pivots. Rows of no weight cost
// nothing. `room` holds 128 rows.
void add_weighted_rows(const Moments* moments, const double* rows, const Lines* lines, double* room) {
    with_order(moments->order, [=](auto order) {
        add_rows_for<Order(decltype(order)::value)>(*moments, rows, *lines, room);
    });
}

// Takes `count` rows, each times its factor, from each of up to four rows of `out`, whose factors are adjacent.
// Rows of all three are `stride` apart, and `width` is a multiple of 8.
FLATTEN void subtract_rows(const double* factors, const double* rows, Index stride, Index count, Index width,
                           double* out, Index n_out) {
    constexpr int N = LANES<double>;
    with_size<4>(n_out, [=](auto height) {
        constexpr int H = decltype(height)::value;
        in_steps<(H == 1 ? 6 : 3)>(0, width / N, [=](Index first, auto size) {
            constexpr int M = decltype(size)::value;
            const auto place = [=](int i) { return out + i / M * stride + (first + i % M) * N; };
            Doubles sums[H * M];
            UNROLL for (int i = 0; i < H * M; ++i) sums[i] = load<Doubles>(place(i));
            for (Index at = 0; at < count * stride; at += stride) {
                Doubles values[M];
                UNROLL for (int v = 0; v < M; ++v) values[v] = in_register(load<Doubles>(rows + at + (first + v) * N));
                UNROLL for (int i = 0; i < H * M; ++i)
                    sums[i] = mul_sub(splat<Doubles>(factors[at + i / M]), values[i % M], sums[i]);
            }
            UNROLL for (int i = 0; i < H * M; ++i) store(place(i), sums[i]);
        });
    });
}
