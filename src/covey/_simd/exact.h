// Float64 loops whose results are the same, bit for bit, on every instruction set: they fuse
// nothing, and where lanes are summed there are always four.

template <class T, class Bits>
INLINE double largest_of(const char* data, Index count, Bits sign_off) {
    // As integers, magnitudes keep their order and NaN comes above infinity.
    using V = Vector<Bits>;
    V tops[4] = {};
    Index i = 0;
    for (; i + 4 * LANES<T> <= count; i += 4 * LANES<T>)
        UNROLL for (int v = 0; v < 4; ++v)
            tops[v] = greater(tops[v], load<V>(data + (i + v * LANES<T>) * sizeof(T)) & sign_off);
    const V lanes = greater(greater(tops[0], tops[1]), greater(tops[2], tops[3]));
    Bits top = 0;
    for (int lane = 0; lane < LANES<T>; ++lane) top = greater<Bits>(top, lanes[lane]);
    for (; i < count; ++i) top = greater<Bits>(top, load<Bits>(data + i * sizeof(T)) & sign_off);
    return load<T>(&top);
}

// The largest magnitude among contiguous values; NaN if there is one.
double largest(const char* data, Index count, bool single) {
    return single ? largest_of<float, int32_t>(data, count, INT32_MAX)
                  : largest_of<double, int64_t>(data, count, INT64_MAX);
}

// out[i] = squared distance, by direct differences, from dense row ids[i] to points[targets[i]],
// or to points[0] when `targets` is null, or to zero when `points` is.
FLATTEN void pair_distances(const RowView* view, const Index* ids, const double* points, const int32_t* targets,
                    Index count, double* out) {
    const Index d = view->d;
    with_reader(view, [=](auto reader) {
        for (Index i = 0; i < count; i += 4) {
            typename decltype(reader)::Type rows[4];
            Point others[4];
            UNROLL for (int r = 0; r < 4; ++r) {
                const Index pair = lesser(i + r, count - 1);
                rows[r] = reader[ids[pair]];
                others[r] = point(targets ? points + targets[pair] * d : points);
                prefetch_row(reader.view, ids[lesser(pair + 16, count - 1)]);
            }
            Quad<double> sums[4] = {};
            for_quads(0, d, [&](Index, auto read) {
                UNROLL for (int r = 0; r < 4; ++r) {
                    const Quad<double> difference = points ? read(rows[r]) - read(others[r]) : read(rows[r]);
                    sums[r] += difference * difference;
                }
            });
            const Quad<double> totals = sum_each(sums);
            UNROLL for (int r = 0; r < 4; ++r)
                if (i + r < count) out[i + r] = totals[r];
        }
    });
}

// out[i] = CSR row ids[i] times `columns`, which is d x width, with width a whole number of vectors.
FLATTEN void sparse_dots(const RowView* rows, const Index* ids, Index count, const double* columns, Index width,
                 double* out) {
    constexpr int N = LANES<double>;
    const RowView view = *rows;
    // Takes a row's values from `first` to `last` into some vectors of its sums, which it starts unless `resumes`.
    const auto take = [&](Index i, int64_t first, int64_t last, bool resumes, Index start, auto size) {
        const double factor = view.factors ? view.factors[ids[i]] : 1.0;
        double* to = out + i * width + start * N;
        Doubles sums[size.value];
        UNROLL for (int v = 0; v < size.value; ++v) sums[v] = resumes ? load<Doubles>(to + v * N) : Doubles{};
        for (int64_t p = first; p < last; ++p) {
            const double value = sparse_value(view, p) * factor;
            const double* line = columns + view.indices[p] * width + start * N;
            UNROLL for (int v = 0; v < size.value; ++v) sums[v] += load<Doubles>(line + v * N) * value;
        }
        UNROLL for (int v = 0; v < size.value; ++v) store(to + v * N, sums[v]);
    };
    if (width <= 64)
        return in_steps<8>(0, width / N, [&](Index start, auto size) {
            for (Index i = 0; i < count; ++i) take(i, view.indptr[ids[i]], view.indptr[ids[i] + 1], false, start, size);
        });
    // Long lines are read from end to end, as many at a time as the hardware can follow.
    for (Index i = 0; i < count; ++i) {
        const int64_t first = view.indptr[ids[i]], last = view.indptr[ids[i] + 1];
        for (int64_t p = first; p == first || p < last; p += 8)
            in_steps<8>(0, width / N, [&](Index start, auto size) {
                take(i, p, lesser<int64_t>(p + 8, last), p > first, start, size);
            });
    }
}

// Turns rows of dot products with `k` centres into scores, norm - 2 * dot, and finds each row's
// least two and the first place of the least. Rows are taken, and results written, in fours.
void rank_scores(double* dots, Index count, Index width, const double* norms, Index k, Ranking* out) {
    using Q = Quad<double>;
    for (Index i = 0; i < count; i += 4) {
        Q best = splat<Q>(double(INFINITE)), second = best, places = {};
        for (Index j = 0; j < k; j += 4) {
            Q scores[4];
            UNROLL for (int r = 0; r < 4; ++r) {
                double* at = dots + (i + r) * width + j;
                store(at, scores[r] = load<Q>(norms + j) - 2 * load<Q>(at));
            }
            transpose(scores);
            UNROLL for (int c = 0; c < 4; ++c) {
                second = lesser(second, greater(best, scores[c]));
                places = scores[c] < best ? splat<Q>(double(j + c)) : places;
                best = lesser(scores[c], best);
            }
        }
        UNROLL for (int r = 0; r < 4; ++r) out[i + r] = {best[r], second[r], Index(places[r])};
    }
}

// Adds x - origin and its square, for consecutive dense rows, to arrays padded to four columns.
// A null origin is zero.
FLATTEN void moments(const RowView* view, Index first, Index count, const double* origin, double* sums,
             double* squares) {
    with_reader(view, [=](auto reader) {
        for (Index start = first; start < first + count; start += 8)
            for_quads(0, view->d, [&](Index j, auto read) {
                const Quad<double> centre = origin ? read(point(origin)) : Quad<double>{};
                auto sum = load<Quad<double>>(sums + j), square = load<Quad<double>>(squares + j);
                for (Index i = start; i < lesser(start + 8, first + count); ++i) {
                    const Quad<double> v = read(reader[i]) - centre;
                    sum += v;
                    square += v * v;
                }
                store(sums + j, sum);
                store(squares + j, square);
            });
    });
}

// Knuth's two-sum: what rounding drops from `high` is kept in `low`.
template <class V>
INLINE void add_compensated(V& high, V& low, V value) {
    const V sum = high + value, taken = sum - high;
    low += (high - (sum - taken)) + (value - taken);
    high = sum;
}

template <class V>
INLINE void add_compensated(double* to, V value) {
    V high = load<V>(to), low = load<V>(to + 4);
    add_compensated(high, low, value);
    store(to, high);
    store(to + 4, low);
}

INLINE void add_weight(double* sum, double weight) {
    add_compensated(sum, weight);
    sum[1] += __builtin_copysign(__builtin_fabs(weight) > 0 ? 1.0 : 0.0, weight);
}

// Adds weights[i] times row ids[i], dense or CSR, to compensated sum number targets[i].
// With the opposite weight, a row leaves a sum without a trace.
FLATTEN void accumulate(const RowView* view, const Index* ids, const int32_t* targets, const double* weights,
                Index count, double* sums) {
    const Index d = view->d;
    if (view->indptr) {
        for (Index i = 0; i < count; ++i) {
            const double factor = view->factors ? view->factors[ids[i]] : 1.0;
            double* sum = sums + targets[i] * sum_size(d);
            add_weight(sum, weights[i]);
            for (int64_t p = view->indptr[ids[i]]; p < view->indptr[ids[i] + 1]; ++p) {
                const Index j = view->indices[p];
                add_compensated(sum + 8 + j / 4 * 8 + j % 4, sparse_value(*view, p) * factor * weights[i]);
            }
        }
        return;
    }
    with_reader(view, [=](auto reader) {
        for (Index i = 0; i < count; ++i) {
            const auto row = reader[ids[i]];
            const double weight = weights[i];
            double* sum = sums + targets[i] * sum_size(d);
            prefetch_row(reader.view, ids[lesser(i + 12, count - 1)]);
            for_quads(0, d, [&](Index j, auto read) { add_compensated(sum + 8 + 2 * j, read(row) * weight); });
            add_weight(sum, weight);
        }
    });
}

// Veltkamp's split: the leading half of the digits, so that products of halves are exact.
template <class V>
INLINE V leading_half(V v) {
    const V raised = v * 134217729.0;
    return raised - (raised - v);
}

// Writes the mean over `parts` compensated sums and returns their weight, or returns zero and
// writes nothing. The division is corrected, so the mean of equal rows is that row.
double divide(const double* sums, Index parts, Index part_stride, Index d, double* out) {
    Quad<double> high, low;
    const auto gather = [&](Index at) {
        high = load<Quad<double>>(sums + at), low = load<Quad<double>>(sums + at + 4);
        for (Index part = 1; part < parts; ++part) {
            add_compensated(high, low, load<Quad<double>>(sums + part * part_stride + at));
            low += load<Quad<double>>(sums + part * part_stride + at + 4);
        }
    };
    gather(0);
    double weight = high[0], weight_low = 0;
    add_compensated(weight, weight_low, low[0]);
    if (high[1] == 0 || !(weight > 0)) return 0;
    const double w1 = leading_half(weight), w2 = weight - w1, inverse = 1 / weight;
    for (Index j = 0; j < d; j += 4) {
        gather(8 + 2 * j);
        const Quad<double> rough = leading_half((high + low) * inverse);
        const Quad<double> rest = ((high - rough * w1) - rough * w2) + (low - rough * weight_low);
        const Quad<double> mean = rough + rest * inverse;
        if (j + 4 <= d) store(out + j, mean);
        else for (Index c = 0; j + c < d; ++c) out[j + c] = mean[c];
    }
    return weight;
}
