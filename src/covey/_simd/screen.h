// Float32 distance loops. They return proven bounds, not distances: the caller redoes in float64
// whatever the bounds leave open. docs/architecture.md derives the error terms.

constexpr float UNDERFLOW = 0x1p-100f;  // covers every square too small for float32
constexpr float TOO_LARGE = 0x1p+100f;  // a row's squared norm above which sums may overflow

struct ErrorModel {
    float gram;      // times (|x| + |c|)^2, on a squared distance; zero for direct differences
    float relative;  // on a distance
    float largest_norm;

    template <class V>
    INLINE V slack(V squared, V norm) const {
        if (gram == 0) return splat<V>(UNDERFLOW);
        return gram * lesser(2 * (norm + largest_norm), 6 * norm + 3 * squared) + UNDERFLOW;
    }
    // `moved` bounds how far rounding has moved the row and the centre together.
    template <class V>
    INLINE V upper(V squared, V norm, V moved) const {
        const V bound = (root(squared + slack(squared, norm)) + moved) * (1 + relative);
        return norm < TOO_LARGE ? bound : splat<V>(INFINITE);
    }
    template <class V>
    INLINE V lower(V squared, V norm, V moved) const {
        const V bound = root(greater(squared - slack(squared, norm), V{})) * (1 - relative) - moved;
        return norm < TOO_LARGE ? bound : V{};
    }
};

INLINE ErrorModel error_model(bool direct, float roundings, float largest_norm) {
    const float sum = 1.01f * (roundings + 5) * ROUNDOFF, rest = 12 * ROUNDOFF;
    return direct ? ErrorModel{0, sum + rest, largest_norm} : ErrorModel{sum, rest, largest_norm};
}

constexpr float NEVER = 0x1p+120f;  // above every true value

template <class V>
struct BestTwo {
    V best = splat<V>(NEVER), second = best;

    INLINE void offer(V value) {
        second = lesser(second, greater(best, value));
        best = lesser(best, value);
    }
};

// Candidates are laid out in lines of four. The runner-up differs from the winner in its line or
// in its seat, so it is enough to keep the least of each seat and the two least lines: three
// instructions a distance. A line's number among sixteen rides in the last bits of its least value.
constexpr int32_t SEATS = 4, LINES = 16, HEAT = SEATS * LINES;
constexpr int32_t LINE[LINES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

struct Heat {
    const float* rows[HEAT];
    float starts[HEAT];
    Index size;
};

// What is known so far for one vector of rows.
struct Standings {
    Floats seats[SEATS];
    BestTwo<Floats> lines;
    Ints heat = {};  // the first candidate of the best line's heat

    INLINE Standings() { UNROLL for (Floats& seat : seats) seat = lines.best; }
};

// Values are squared distances by direct differences, or else |c|^2 / 2 - x.c.
template <bool DIRECT, int COLUMNS>
INLINE void run_heat(const float* panel, Index d, const Heat& heat, int32_t first, Standings* standings) {
    BestTwo<Floats> lines[2] = {standings[0].lines, standings[1].lines};
    for (Index c = 0, line = 0; c < heat.size; c += SEATS, ++line) {
        const float* rows[SEATS];
        Floats sums[SEATS][2];
        UNROLL for (int m = 0; m < SEATS; ++m) {
            rows[m] = heat.rows[c + m];
            sums[m][0] = sums[m][1] = splat<Floats>(heat.starts[c + m]);
        }
        if constexpr (DIRECT) sweep<SquaredDifference, COLUMNS>(panel, rows, d, sums);
        else sweep<MinusProduct, COLUMNS>(panel, rows, d, sums);
        if constexpr (!DIRECT) keep_in_memory(standings);
        UNROLL for (int h = 0; h < 2; ++h) {
            UNROLL for (int m = 0; m < SEATS; ++m) standings[h].seats[m] = lesser(sums[m][h], standings[h].seats[m]);
            Floats least = lesser(sums[0][h], sums[1][h]);
            UNROLL for (int m = 2; m < SEATS; m += 2) least = lesser(least, lesser(sums[m][h], sums[m + 1][h]));
            lines[h].offer((Floats)(((Ints)least & -LINES) | LINE[line]));
        }
    }
    UNROLL for (int h = 0; h < 2; ++h) {
        standings[h].heat = lines[h].best < standings[h].lines.best ? splat<Ints>(first) : standings[h].heat;
        standings[h].lines = lines[h];
    }
}

// Turns the least two values of one vector of rows into bounds on their distances.
template <bool DIRECT>
INLINE void write_bounds(BestTwo<Floats> two, Floats norm, ErrorModel model, float* upper, float* lower) {
    const auto squared = [&](Floats value) { return greater(DIRECT ? value : 2 * value + norm, Floats{}); };
    const Floats moved = 3 * ROUNDOFF * root(norm);  // by rounding to float32
    store(upper, model.upper(squared(two.best), norm, moved));
    store(lower, model.lower(squared(two.second), norm, moved));
}

// Writes the winner's place among the candidates, and the bounds, for one vector of rows.
template <bool DIRECT>
INLINE void conclude(const Standings& standings, Floats norm, ErrorModel model, int32_t n_candidates,
                     int32_t* places, float* upper, float* lower) {
    BestTwo<Floats> seats;
    Ints seat = {};
    UNROLL for (int m = 0; m < SEATS; ++m) {
        seat = standings.seats[m] < seats.best ? splat<Ints>(m) : seat;
        seats.offer(standings.seats[m]);
    }
    const Ints line = (Ints)standings.lines.best & (LINES - 1);
    store(places, lesser(standings.heat + SEATS * line + seat, splat<Ints>(n_candidates - 1)));
    seats.second = lesser(seats.second, (Floats)((Ints)standings.lines.second & -LINES));
    write_bounds<DIRECT>(seats, norm, model, upper, lower);
}

constexpr Index STRIP = 64;  // rows that are packed together and share each heat's set-up

template <bool DIRECT, int COLUMNS>
void nearest_to_strip(const float* panels, const float* norms, Index count, const Table table,
                      const int32_t* candidates, Index n_candidates, Prefetcher ahead, int32_t* labels,
                      float* upper, float* lower) {
    constexpr int N = LANES<float>;
    const Index n_heats = (n_candidates + HEAT - 1) / HEAT, n_panels = (count + 2 * N - 1) / (2 * N);
    const Index share = ahead.count ? ahead.count / (n_heats * n_panels) + 1 : 0;
    Standings standings[STRIP / N];
    for (Index first = 0; first < n_candidates; first += HEAT) {
        Heat heat;
        heat.size = lesser<Index>(HEAT, n_candidates - first);
        for (Index c = 0; c < heat.size; ++c) {
            heat.rows[c] = table.values + candidates[first + c] * table.stride;
            heat.starts[c] = DIRECT ? 0 : 0.5f * table.norms[candidates[first + c]];
        }
        for (Index c = heat.size; c % SEATS; ++c) heat.rows[c] = table.values, heat.starts[c] = NEVER;
        for (Index i = 0; i < count; i += 2 * N) {
            ahead.fetch(share);
            run_heat<DIRECT, COLUMNS>(panels + i * table.d, table.d, heat, int32_t(first), standings + i / N);
        }
    }
    const float roundings = (DIRECT ? 1 : 2) * depth(table.d) + 2 * LINES;
    const ErrorModel model = error_model(DIRECT, roundings, table.largest_norm);
    for (Index i = 0; i < count; i += N)
        conclude<DIRECT>(standings[i / N], load<Floats>(norms + i), model, int32_t(n_candidates), labels + i,
                         upper + i, lower + i);
    if (candidates[n_candidates - 1] != n_candidates - 1)
        for (Index i = 0; i < count; ++i) labels[i] = candidates[labels[i]];
}

// Does the work of `nearest` with the rows across the lanes. Up to four columns, direct differences cost no more
// than dot products, and they stay sharp farther from the origin.
void nearest_in_panels(const RowView* view, const Index* ids, Index count, Frame frame, const Table* table,
                       const int32_t* candidates, Index n_candidates, float* room, int32_t* labels,
                       float* upper, float* lower) {
    auto run = nearest_to_strip<false, ONE_RUN>;
    with_columns<1, 4>(table->d, [&](auto columns) { run = nearest_to_strip<(columns.value > 0), columns.value>; });
    for (Index i = 0; i < count; i += STRIP) {
        float norms[STRIP];
        const Index size = lesser(STRIP, count - i);
        pack(view, ids + i, size, frame, room, norms);
        const Prefetcher ahead(view, ids + i + size, lesser(STRIP, count - i - size));
        run(room, norms, size, *table, candidates, n_candidates, ahead, labels + i, upper + i, lower + i);
    }
}

template <int COLUMNS, int M>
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
        Floats sums[M][2] = {};
        sweep<SquaredDifference, COLUMNS>(panels + i * table.d, rows, table.d, sums);
        UNROLL for (int m = 0; m < M; ++m) {
            uint32_t bits = 0;
            UNROLL for (int h = 0; h < 2; ++h) {
                const Index at = i + h * LANES<float>;
                const Floats gain = (load<Floats>(reach + at) * stretch + slack[m]) - sums[m][h];
                totals[m] = mul_add(greater(gain, Floats{}), load<Floats>(weights + at), totals[m]);
                bits |= set_lanes(gain > 0) << (h * LANES<float>);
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
        const auto run = table->d > RUN ? gains_of<MANY_RUNS, size.value> : gains_of<ONE_RUN, size.value>;
        run(panels, count, reach, weights, *table, first, gains, marks, mark_stride);
    });
}
