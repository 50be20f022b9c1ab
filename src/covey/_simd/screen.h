// Float32 distance loops. They return proven bounds, not distances: the caller redoes in float64
// whatever the bounds leave open. docs/architecture.md derives the error terms.

constexpr float UNDERFLOW = 0x1p-100f;  // covers every square too small for float32
constexpr float TOO_LARGE = 0x1p+100f;  // a row's squared norm above which sums may overflow

// To find the least and second least value and the place of the least in three instructions,
// a value's last bits are replaced by its place among 32 and it is compared as an integer.
constexpr int32_t PLACES = 32;

struct ErrorModel {
    float gram;      // times (|x| + |c|)^2, on a squared distance; zero for direct differences
    float relative;  // on a distance
    float largest_norm;

    INLINE Floats slack(Floats squared, Floats norm) const {
        return gram * lesser(2 * (norm + largest_norm), 6 * norm + 3 * squared) + UNDERFLOW;
    }
    // Rounding the row and the centre to float32 moves each by ROUNDOFF times its length.
    INLINE Floats upper(Floats squared, Floats norm, Floats length) const {
        const Floats bound = root(squared + slack(squared, norm)) * (1 + relative) + 3 * ROUNDOFF * length;
        return norm < TOO_LARGE ? bound : splat<Floats>(INFINITE);
    }
    INLINE Floats lower(Floats squared, Floats norm, Floats length) const {
        const Floats least = greater(squared - slack(squared, norm), Floats{});
        const Floats bound = root(least) * (1 - relative) - 3 * ROUNDOFF * length;
        return norm < TOO_LARGE ? bound : Floats{};
    }
};

INLINE ErrorModel error_model(bool direct, float roundings, float largest_norm) {
    const float sum = 1.01f * (roundings + 5) * ROUNDOFF, rest = (PLACES + 12) * ROUNDOFF;
    return direct ? ErrorModel{0, sum + rest, largest_norm} : ErrorModel{sum, rest, largest_norm};
}

struct BestTwo {
    Ints best = (Ints)splat<Floats>(TOO_LARGE * 0x1p20f), second = best;

    INLINE void offer(Ints key) {
        second = lesser(second, greater(best, key));
        best = lesser(best, key);
    }
};

// A negative key can only be a zero that rounding pushed under.
INLINE Floats value_of(Ints key) { return (Floats)greater(key, Ints{}); }

template <bool DIRECT, bool LONG>
void nearest_to_panel(const float* panel, const float* norms, const Table table, const int32_t* candidates,
                      Index n_candidates, int32_t* labels, float* upper, float* lower) {
    BestTwo overall[2];
    Ints start[2] = {};
    Floats half_norms[2];
    UNROLL for (int h = 0; h < 2; ++h) half_norms[h] = 0.5f * load<Floats>(norms + h * LANES<float>);

    for (Index first = 0; first < n_candidates; first += PLACES) {
        BestTwo local[2];
        Ints place = {};
        in_steps<4>(first, lesser(first + PLACES, n_candidates), [&](Index c, auto size) {
            const float* rows[size.value];
            Floats sums[size.value][2];
            UNROLL for (int m = 0; m < size.value; ++m) rows[m] = table.values + candidates[c + m] * table.stride;
            if constexpr (DIRECT) sweep<SquaredDifference, LONG>(panel, rows, table.d, sums);
            else sweep<Product, LONG>(panel, rows, table.d, sums);
            UNROLL for (int m = 0; m < size.value; ++m, place += 1)
                UNROLL for (int h = 0; h < 2; ++h) {
                    Floats value = sums[m][h];
                    if (!DIRECT) value = (half_norms[h] + 0.5f * table.norms[candidates[c + m]]) - value;
                    local[h].offer(((Ints)value & -PLACES) | place);
                }
        });
        UNROLL for (int h = 0; h < 2; ++h) {
            start[h] = local[h].best < overall[h].best ? splat<Ints>(int32_t(first)) : start[h];
            overall[h].offer(local[h].best);
            overall[h].second = lesser(overall[h].second, local[h].second);
        }
    }

    const ErrorModel model = error_model(DIRECT, depth(table.d), table.largest_norm);
    UNROLL for (int h = 0; h < 2; ++h) {
        const Floats norm = load<Floats>(norms + h * LANES<float>), length = root(norm);
        const float whole = DIRECT ? 1 : 2;
        store(upper + h * LANES<float>, model.upper(whole * value_of(overall[h].best), norm, length));
        store(lower + h * LANES<float>, model.lower(whole * value_of(overall[h].second), norm, length));
        store(labels + h * LANES<float>, start[h] + (overall[h].best & (PLACES - 1)));
    }
    for (int i = 0; i < PANEL<float>; ++i) labels[i] = candidates[labels[i]];
}

// For packed rows: the candidate that seems nearest, an upper bound on its distance, and a lower
// bound on every other candidate's. Outputs are written in whole panels. Direct differences cost
// more than dot products, but stay sharp for rows that are far from the origin.
void nearest(const float* panels, const float* norms, Index count, const Table* table,
             const int32_t* candidates, Index n_candidates, bool direct, int32_t* labels, float* upper,
             float* lower) {
    const auto run = table->d > RUN ? (direct ? nearest_to_panel<true, true> : nearest_to_panel<false, true>)
                                    : (direct ? nearest_to_panel<true, false> : nearest_to_panel<false, false>);
    for (Index i = 0; i < count; i += PANEL<float>)
        run(panels + i * table->d, norms + i, *table, candidates, n_candidates, labels + i, upper + i, lower + i);
}

// The dot products of M rows with four consecutive centres, with columns across the lanes.
template <int M>
INLINE void dots_with_four(const float* const (&rows)[M], const float* centres, Index stride, Quad<float> (&out)[M]) {
    Floats sums[M][4] = {};
    for (Index j = 0; j < stride; j += LANES<float>) {
        Floats values[M];
        UNROLL for (int m = 0; m < M; ++m) values[m] = load<Floats>(rows[m] + j);
        UNROLL for (int c = 0; c < 4; ++c) {
            const Floats centre = load<Floats>(centres + c * stride + j);
            UNROLL for (int m = 0; m < M; ++m) sums[m][c] = mul_add(values[m], centre, sums[m][c]);
        }
    }
    UNROLL for (int m = 0; m < M; ++m) {
        Quad<float> folded[4] = {fold(sums[m][0]), fold(sums[m][1]), fold(sums[m][2]), fold(sums[m][3])};
        out[m] = sum_each(folded);
    }
}

// Like `nearest`, for rows[ids] against `size` consecutive centres. It suits wide rows, which are
// too dear to transpose for a few centres. `size` is a multiple of four, and both tables have the
// same stride, a whole number of vectors padded with zeros.
void nearest_in_group(const Table* rows, const int32_t* ids, Index count, const Table* centres, Index first,
                      Index size, GroupHit* hits) {
    constexpr int N = LANES<float>, BATCH = 3 * N;
    const Index stride = rows->stride;
    const ErrorModel model = error_model(false, stride / N + 6, centres->largest_norm);
    for (Index start = 0; start < count; start += BATCH) {
        const Index n = lesser<Index>(BATCH, count - start), vectors = (n + N - 1) / N;
        float norms[BATCH] = {}, dots[4][BATCH] = {};
        for (Index i = 0; i < n; ++i) norms[i] = rows->norms[ids[start + i]];
        BestTwo found[3];
        Ints member[3] = {};
        for (Index c = first; c < first + size; c += 4) {
            in_steps<3>(0, n, [&](Index i, auto height) {
                const float* from[height.value];
                Quad<float> out[height.value];
                UNROLL for (int m = 0; m < height.value; ++m) from[m] = rows->values + ids[start + i + m] * stride;
                dots_with_four(from, centres->values + c * stride, stride, out);
                UNROLL for (int m = 0; m < height.value; ++m)
                    UNROLL for (int q = 0; q < 4; ++q) dots[q][i + m] = out[m][q];
            });
            for (Index v = 0; v < vectors; ++v)
                UNROLL for (int q = 0; q < 4; ++q) {
                    const Floats both = load<Floats>(norms + v * N) + centres->norms[c + q];
                    const Ints key = (Ints)(both - 2 * load<Floats>(dots[q] + v * N));
                    member[v] = key < found[v].best ? splat<Ints>(int32_t(c - first + q)) : member[v];
                    found[v].offer(key);
                }
        }
        for (Index v = 0; v < vectors; ++v) {
            const Floats norm = load<Floats>(norms + v * N), length = root(norm), best = value_of(found[v].best);
            const Floats upper = model.upper(best, norm, length), lower = model.lower(best, norm, length);
            const Floats others = model.lower(value_of(found[v].second), norm, length);
            for (Index i = 0; i < lesser<Index>(N, n - v * N); ++i)
                hits[start + v * N + i] = {member[v][i], upper[i], lower[i], others[i]};
        }
    }
}

template <bool LONG, int M>
INLINE void gains_of(const float* panels, Index count, const float* reach, const float* weights,
                     const Table table, Index first, double* gains, uint8_t* marks, Index mark_stride) {
    // (r + e)^2 <= r^2 (1 + t) + e^2 (1 + 1/t), with t = 2^-13 and e = 3 ROUNDOFF |candidate|.
    const float stretch = 1 + 0x1p-13f + 2 * (depth(table.d) + 12) * ROUNDOFF;
    const float* rows[M];
    float slack[M];
    Floats totals[M] = {};
    UNROLL for (int m = 0; m < M; ++m) {
        rows[m] = table.values + (first + m) * table.stride;
        slack[m] = 0x1p-31f * table.norms[first + m] + UNDERFLOW;
    }
    for (Index i = 0; i < count; i += PANEL<float>) {
        Floats sums[M][2];
        sweep<SquaredDifference, LONG>(panels + i * table.d, rows, table.d, sums);
        UNROLL for (int m = 0; m < M; ++m) {
            uint32_t bits = 0;
            UNROLL for (int h = 0; h < 2; ++h) {
                const Index at = i + h * LANES<float>;
                const Floats gain = (load<Floats>(reach + at) * stretch + slack[m]) - sums[m][h];
                totals[m] = mul_add(greater(gain, Floats{}), load<Floats>(weights + at), totals[m]);
                bits |= positive_lanes(gain) << (h * LANES<float>);
            }
            UNROLL for (int byte = 0; byte < PANEL<float> / 8; ++byte)
                marks[(first + m) * mark_stride + i / 8 + byte] = uint8_t(bits >> 8 * byte);
        }
    }
    UNROLL for (int m = 0; m < M; ++m) gains[first + m] += sum_lanes(totals[m]) * (1 + (count + 8.0) * ROUNDOFF);
}

// For each candidate, adds to `gains` an upper bound on the sum over packed rows of
// weight * max(0, reach - squared distance), and sets a bit in `marks` for each row that may
// add to it. `reach` and `weights` are read in whole panels.
void gains(const float* panels, Index count, const float* reach, const float* weights, const Table* table,
           Index n_candidates, double* gains, uint8_t* marks, Index mark_stride) {
    in_steps<4>(0, n_candidates, [&](Index first, auto size) {
        const auto run = table->d > RUN ? gains_of<true, size.value> : gains_of<false, size.value>;
        run(panels, count, reach, weights, *table, first, gains, marks, mark_stride);
    });
}
