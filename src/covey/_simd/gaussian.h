// The densities of Gaussians at a block of rows, and each one's share in each row.
// Rows lie across the lanes, and always have a mean subtracted before anything else.

constexpr double LOWEST_LINE = -1e300;  // stands for minus infinity, so that differences are numbers

// Multiplies one panel, less `mean`, by rows `first` to `first + M` of a lower triangular factor.
// HALF leaves out the panel's second vector.
template <int M, bool TRANSPOSED, bool HALF = false, class Finish>
INLINE void triangle_step(const double* panel, Index d, const double* mean, const double* factor, Index first,
                          Finish finish) {
    constexpr int N = LANES<double>;
    const double* rows[M];
    Doubles sums[M][2] = {};
    UNROLL for (int m = 0; m < M; ++m) rows[m] = factor + (first + m) * (TRANSPOSED ? 1 : d);
    const auto take = [&](Index j, int from) {
        const Doubles centre = splat<Doubles>(mean[j]);
        const Doubles low = load<Doubles>(panel + 2 * N * j) - centre;
        const Doubles high = load<Doubles>(panel + 2 * N * j + N) - centre;
        UNROLL for (int m = from; m < M; ++m) {
            const Doubles value = splat<Doubles>(rows[m][TRANSPOSED ? j * d : j]);
            sums[m][0] = mul_add(low, value, sums[m][0]);
            if constexpr (!HALF) sums[m][1] = mul_add(high, value, sums[m][1]);
        }
    };
    for (Index j = 0; j < first; ++j) take(j, 0);
    UNROLL for (int m = 0; m < M; ++m) take(first + m, m);
    finish(first, sums);
}

// Calls `step(first column, size)` for a few columns at a time. The short step comes first, where it is cheap.
template <class Step>
INLINE void in_triangle_steps(Index d, Step step) {
    with_size<6>((d - 1) % 6 + 1, [&](auto size) { step(0, size); });
    for (Index j = (d - 1) % 6 + 1; j < d; j += 6) step(j, Constant<6>{});
}

// Calls `body(product)`, where `product(panel, mean, factor, finish)` hands each of those steps of the
// whitened panel to `finish(first column, sums)`.
template <bool HALF = false, class Body>
INLINE void with_triangle(Index d, bool transposed, Body body) {
    const auto by_layout = [&](auto layout) {
        body([d](const double* panel, const double* mean, const double* factor, auto finish) {
            in_triangle_steps(d, [&](Index first, auto size) {
                constexpr int M = decltype(size)::value, TRANSPOSED = decltype(layout)::value;
                triangle_step<M, TRANSPOSED, HALF>(panel, d, mean, factor, first, finish);
            });
        });
    };
    transposed ? by_layout(Constant<true>{}) : by_layout(Constant<false>{});
}

// Whether the factor overflows the core's own cache, and there are panels enough to share its reading.
INLINE bool suits_groups(Index d, Index count, bool transposed) {
    return d > 256 && count > PANEL<double> && !transposed;
}

// Takes each step for a group of panels in turn. `finish` also gets the panel's first row.
template <class Finish>
INLINE void triangle_by_groups(const double* panels, Index count, Index d, const double* mean, const double* factor,
                               Finish finish) {
    constexpr Index GROUP = 32;  // rows
    for (Index start = 0; start < count; start += GROUP)
        in_triangle_steps(d, [&](Index first, auto size) {
            for (Index i = start; i < lesser(start + GROUP, count); i += PANEL<double>)
                triangle_step<decltype(size)::value, false>(panels + i * d, d, mean, factor, first,
                                                            [&](Index, const auto& sums) { finish(i, first, sums); });
        });
}

// Whether the time would go on striding through a factor that is stored column by column.
INLINE bool suits_streams(Index d, Index count, bool transposed) {
    return d > 64 && count <= PANEL<double> && transposed;
}

// Whitens one panel by reading such a factor from end to end. Each sum takes its terms as in `triangle_step`.
void triangle_by_streams(const double* panel, Index count, Index d, const double* mean, const double* factor,
                         double* out) {
    __builtin_memset(out, 0, d * PANEL<double> * sizeof(double));
    in_steps<8>(0, d, [=](Index first, auto size) {
        for (Index lane = 0; lane < count; lane += LANES<double>) {
            Doubles gaps[size.value];
            UNROLL for (int m = 0; m < size.value; ++m)
                gaps[m] = load<Doubles>(panel + (first + m) * PANEL<double> + lane) - mean[first + m];
            for (Index j = first; j < d; ++j) {
                Doubles sum = load<Doubles>(out + j * PANEL<double> + lane);
                UNROLL for (int m = 0; m < size.value; ++m)
                    sum = mul_add(gaps[m], splat<Doubles>(factor[(first + m) * d + j]), sum);
                store(out + j * PANEL<double> + lane, sum);
            }
        }
    });
}

template <int M>
INLINE void add_squares(const Doubles (&values)[M][2], Doubles (&totals)[2]) {
    UNROLL for (int h = 0; h < 2; ++h) {
        Doubles sum = values[0][h] * values[0][h];
        UNROLL for (int m = 1; m < M; ++m) sum = mul_add(values[m][h], values[m][h], sum);
        totals[h] += sum;
    }
}

INLINE void write_line(double* at, double offset, double scale, const Doubles (&squares)[2]) {
    UNROLL for (int h = 0; h < 2; ++h) {
        const Doubles value = mul_add(squares[h], splat<Doubles>(scale), splat<Doubles>(offset));
        store(at + h * LANES<double>, greater(value, splat<Doubles>(LOWEST_LINE)));
    }
}

// `product` is as `with_triangle` gives it. COLUMNS is the number of columns, or 0 if that is not fixed.
template <int COLUMNS, class Product>
INLINE void triangular_lines_by(const Gaussians model, const double* panels, const Lines lines, Product product) {
    for (Index c = 0; c < model.k; ++c) {
        const double *mean = model.means + c * model.d, *factor = model.factors + c * model.factor_stride;
        const double offset = model.offsets[c], scale = model.scales[c];
        double copies[COLUMNS * (COLUMNS + 1) + 1];  // which no store can change, so they stay in registers
        if constexpr (COLUMNS > 0) {
            UNROLL for (int j = 0; j < COLUMNS * COLUMNS; ++j)
                copies[j] = factor[model.transposed ? j % COLUMNS * COLUMNS + j / COLUMNS : j];
            UNROLL for (int j = 0; j < COLUMNS; ++j) copies[COLUMNS * COLUMNS + j] = mean[j];
            factor = copies, mean = copies + COLUMNS * COLUMNS;
        }
        for (Index i = 0; i < lines.count; i += PANEL<double>) {
            Doubles squares[2] = {-Doubles{}, -Doubles{}};  // adding minus zero changes nothing, so it compiles away
            product(panels + i * model.d, mean, factor, [&](Index, const auto& sums) { add_squares(sums, squares); });
            write_line(lines.values + c * lines.stride + i, offset, scale, squares);
        }
    }
}

FLATTEN void triangular_lines(const Gaussians model, const double* panels, const Lines lines) {
    const auto run = [&](auto product) { triangular_lines_by<0>(model, panels, lines, product); };
    const bool few = lines.count <= LANES<double>;
    if (model.d > 4 && few && !model.transposed) return with_triangle<true>(model.d, false, run);
    if (model.d > 4) return with_triangle(model.d, model.transposed, run);
    with_size<4>(model.d, [&](auto size) {
        constexpr int D = decltype(size)::value;
        triangular_lines_by<D>(model, panels, lines, [](auto panel, auto mean, auto factor, auto finish) {
            triangle_step<D, false>(panel, D, mean, factor, 0, finish);
        });
    });
}

FLATTEN void wide_triangular_lines(const Gaussians model, const double* panels, const Lines lines) {
    for (Index c = 0; c < model.k; ++c) {
        Doubles squares[BLOCK / PANEL<double>][2] = {};
        triangle_by_groups(panels, lines.count, model.d, model.means + c * model.d,
                           model.factors + c * model.factor_stride,
                           [&](Index i, Index, const auto& sums) { add_squares(sums, squares[i / PANEL<double>]); });
        double* line = lines.values + c * lines.stride;
        for (Index i = 0; i < lines.count; i += PANEL<double>)
            write_line(line + i, model.offsets[c], model.scales[c], squares[i / PANEL<double>]);
    }
}

// `room` holds a panel.
void streamed_triangular_lines(const Gaussians model, const double* panel, const Lines lines, double* room) {
    triangular_lines_by<0>(model, panel, lines, [&](auto, auto mean, auto factor, auto finish) {
        triangle_by_streams(panel, lines.count, model.d, mean, factor, room);
        in_triangle_steps(model.d, [&](Index first, auto size) {
            Doubles sums[size.value][2];
            __builtin_memcpy(sums, room + first * PANEL<double>, sizeof sums);
            finish(first, sums);
        });
    });
}

template <bool STRETCHED>
FLATTEN void upright_lines(const Gaussians model, const double* panels, const Lines lines) {
    const Index d = model.d;
    in_steps<4>(0, model.k, [&](Index c, auto size) {
        constexpr int M = decltype(size)::value;
        const double *means = model.means + c * d, *factors = STRETCHED ? model.factors + c * d : nullptr;
        for (Index i = 0; i < lines.count; i += PANEL<double>) {
            Doubles squares[M][2] = {};
            Index j = 0;
            do {
                const double* column = panels + i * d + j * PANEL<double>;
                const Doubles values[2] = {load<Doubles>(column), load<Doubles>(column + LANES<double>)};
                UNROLL for (int m = 0; m < M; ++m)
                    UNROLL for (int h = 0; h < 2; ++h) {
                        Doubles gap = values[h] - means[m * d + j];
                        if constexpr (STRETCHED) gap *= factors[m * d + j];
                        squares[m][h] = mul_add(gap, gap, squares[m][h]);
                    }
            } while (++j < d);
            UNROLL for (int m = 0; m < M; ++m) {
                double* line = lines.values + (c + m) * lines.stride;
                write_line(line + i, model.offsets[c + m], model.scales[c + m], squares[m]);
            }
        }
    });
}

// Fills each Gaussian's line with its offset plus its scale times the squared Mahalanobis distances.
// Transposed factors need `room` for a panel.
void gaussian_lines(const Gaussians* model, const double* panels, const Lines* lines, double* room) {
    switch (model->shape) {
        case ROUND: return upright_lines<false>(*model, panels, *lines);
        case DIAGONAL: return upright_lines<true>(*model, panels, *lines);
        case TRIANGULAR:
            if (suits_streams(model->d, lines->count, model->transposed))
                return streamed_triangular_lines(*model, panels, *lines, room);
            const bool wide = suits_groups(model->d, lines->count, model->transposed);
            return (wide ? wide_triangular_lines : triangular_lines)(*model, panels, *lines);
    }
}

// Writes the panels, less `origin`, multiplied by a lower triangular factor.
FLATTEN void whiten(const double* panels, Index count, Index d, const double* origin, const double* factor,
                    bool transposed, double* out) {
    const auto write = [=](Index i, Index first, const auto& sums) {
        UNROLL for (unsigned v = 0; v < sizeof sums / sizeof(Doubles); ++v)
            store(out + i * d + first * PANEL<double> + v * LANES<double>, sums[v / 2][v % 2]);
    };
    if (suits_streams(d, count, transposed)) return triangle_by_streams(panels, count, d, origin, factor, out);
    if (suits_groups(d, count, transposed)) return triangle_by_groups(panels, count, d, origin, factor, write);
    with_triangle(d, transposed, [&](auto product) {
        for (Index i = 0; i < count; i += PANEL<double>)
            product(panels + i * d, origin, factor, [&](Index first, const auto& sums) { write(i, first, sums); });
    });
}

// Replaces the lines' values at one panel by 2^(value - top), or by zero where that exponent is not above
// the line's cutoff. Totals those, and their products with their exponents.
INLINE void raise_lines(double* values, Index k, Index stride, const double* cutoffs, const Doubles (&top)[2],
                        Doubles (&totals)[2], Doubles (&logs)[2]) {
    in_steps<2>(0, k, [&](Index c, auto size) {
        constexpr int M = 2 * decltype(size)::value;
        const auto at = [&](int v) { return values + (c + v / 2) * stride + v % 2 * LANES<double>; };
        Doubles gaps[M], powers[M];
        UNROLL for (int v = 0; v < M; ++v) gaps[v] = above_underflow(load<Doubles>(at(v)) - top[v % 2]);
        UNROLL for (int v = 0; v < M; ++v) {
            Power power = power_of_two(gaps[v]);
            power.whole = (Doubles)((Longs)power.whole & (gaps[v] > cutoffs[c + v / 2]));
            powers[v] = power.value();
        }
        UNROLL for (int v = 0; v < M; ++v) {
            logs[v % 2] = mul_add(powers[v], gaps[v], logs[v % 2]);
            totals[v % 2] += powers[v];
            store(at(v), powers[v]);
        }
    });
}

// Takes lines of base-2 log densities, and writes the same for their sum, and the entropy of their shares.
// Given `weights`, each line becomes its share of those. A line is left out wherever it is not above the
// highest plus its cutoff, which lies from -1022 to -1.
FLATTEN void share_out(const Lines* given, const double* weights, const double* cutoffs, double* densities,
                       double* entropies) {
    constexpr int N = LANES<double>;
    const Lines lines = *given;
    const Index padded = (lines.count + 2 * N - 1) / (2 * N) * (2 * N);
    double parts[BLOCK];
    for (Index i = 0; i < padded; i += 2 * N) {
        Doubles top[2] = {splat<Doubles>(LOWEST_LINE), splat<Doubles>(LOWEST_LINE)}, totals[2] = {}, logs[2] = {};
        for (Index c = 0; c < lines.k; ++c)
            UNROLL for (int h = 0; h < 2; ++h)
                top[h] = greater(top[h], load<Doubles>(lines.values + c * lines.stride + i + h * N));
        raise_lines(lines.values + i, lines.k, lines.stride, cutoffs, top, totals, logs);
        UNROLL for (int h = 0; h < 2; ++h) {
            store(densities + i + h * N, top[h]);
            store(entropies + i + h * N, logs[h]);
            store(parts + i + h * N, totals[h]);
        }
    }
    for (Index i = 0; i < padded; i += N) {
        const Doubles total = load<Doubles>(parts + i), log = log2_of(total), part = 1 / total;
        store(densities + i, load<Doubles>(densities + i) + log);
        store(entropies + i, mul_sub(load<Doubles>(entropies + i), part, log));
        if (weights) store(parts + i, part * load<Doubles>(weights + i));
    }
    for (Index c = 0; c < lines.k && weights; ++c)
        for (Index i = 0; i < padded; i += 2 * N)
            UNROLL for (int h = 0; h < 2; ++h) {
                double* at = lines.values + c * lines.stride + i + h * N;
                store(at, load<Doubles>(at) * load<Doubles>(parts + i + h * N));
            }
}

// Writes, for whole panels, the number of each row's highest line; the first, if several are.
void highest_lines(const Lines* lines, int64_t* out) {
    constexpr int N = LANES<double>;
    for (Index i = 0; i < lines->count; i += 2 * N) {
        Doubles top[2] = {load<Doubles>(lines->values + i), load<Doubles>(lines->values + i + N)};
        Longs best[2] = {};
        for (Index c = 1; c < lines->k; ++c)
            UNROLL for (int h = 0; h < 2; ++h) {
                const Doubles value = load<Doubles>(lines->values + c * lines->stride + i + h * N);
                best[h] = value > top[h] ? Longs{} + c : best[h];
                top[h] = greater(value, top[h]);
            }
        UNROLL for (int h = 0; h < 2; ++h) store(out + i + h * N, best[h]);
    }
}
