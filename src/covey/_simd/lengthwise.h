// The screen of screen.h for long rows and few centres, where packing the rows would cost more than comparing them.
// The columns lie across the lanes, so each row is read once, where it lies, while the sums hide the wait for it.

constexpr Index MOST_LENGTHWISE = 12;  // centres
constexpr Index MOST_STAGED = 6144;    // their values, which must stay in the first cache

INLINE bool suits_lengthwise(const RowView& view, Index count, Index n_candidates) {
    const bool few = n_candidates <= MOST_LENGTHWISE && (n_candidates + 3) / 4 * 4 * view.d <= MOST_STAGED;
    return few && view.d >= 7 * LANES<float> && view.column_stride == (view.single ? 4 : 8) && count >= 16;
}

// What each vector of a row's columns meets. The last vector ends with the row, so it may repeat some columns.
template <int C>
struct Stage {
    Floats offset;  // minus the origin, times the scale
    Floats centres[C];
};

// Which lanes of the last vector are new, as ones.
INLINE Floats fresh_lanes(Index d) {
    Floats fresh;
    UNROLL for (int i = 0; i < LANES<float>; ++i) fresh[i] = i >= (-d & (LANES<float> - 1));
    return fresh;
}

template <int C>
INLINE void set_stages(const Table& table, Frame frame, const int32_t* candidates, Index n_candidates, Stage<C>* out) {
    for (Index first = 0; first < table.d; first += LANES<float>, ++out) {
        const Index j = lesser(first, table.d - LANES<float>);
        const Doubles low = load<Doubles>(frame.origin + j), high = load<Doubles>(frame.origin + j + LANES<double>);
        out->offset = narrowed(low * -frame.scale, high * -frame.scale);
        for (Index c = 0; c < C; ++c)
            out->centres[c] = load<Floats>(table.values + candidates[lesser(c, n_candidates - 1)] * table.stride + j);
    }
}

// Writes a row's products with the centres, and returns its squared norm. `read(j, stage)` gives its vectors.
template <int C, class Read>
INLINE float products_of_row(const Stage<C>* stage, Index d, Floats fresh, Read read, float* products) {
    Floats sums[C] = {}, norm = {};
    const auto take = [&](Floats values) {
        norm = mul_add(values, values, norm);
        UNROLL for (int c = 0; c < C; ++c) sums[c] = mul_add(values, stage->centres[c], sums[c]);
    };
    for (Index j = 0; j < d - LANES<float>; j += LANES<float>, ++stage) take(read(j, *stage));
    take(read(d - LANES<float>, *stage) * fresh);
    UNROLL for (int c = 0; c < C; c += 4) {
        Quad<float> parts[4] = {fold(sums[c]), fold(sums[c + 1]), fold(sums[c + 2]), fold(sums[c + 3])};
        store(products + c, sum_each(parts));
    }
    const Quad<float> parts = fold(norm);
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

// The same for the first vector of `count` rows, which are rounded as `pack` rounds them.
template <int C>
FLATTEN void products_of_rows(const RowView* view, const Index* ids, Index count, Frame frame, bool in_single,
                              const Stage<C>* stages, float* products, float* norms) {
    const Index d = view->d, ahead = 2 + 1024 / (d * view->column_stride);
    const Floats fresh = fresh_lanes(d), scale = splat<Floats>(float(frame.scale));
    const auto run = [&](auto rows, auto moved) {
        for (Index i = 0; i < lesser<Index>(count, LANES<float>); ++i) {
            const auto row = rows[ids[i]], next = rows[ids[lesser(i + ahead, count - 1)]];
            const auto read = [&](Index j, const Stage<C>& stage) {
                __builtin_prefetch(next.address(j));
                return moved(row, j, stage.offset);
            };
            norms[i] = products_of_row(stages, d, fresh, read, products + i * C);
        }
    };
    const auto through_single = [&](auto row, Index j, Floats offset) {
        return mul_add(load<Floats>(row.address(j)), scale, offset);
    };
    const auto through_double = [&](auto row, Index j, Floats) {
        constexpr int N = LANES<double>;
        const auto gaps = [&](Index at) { return row.template at<N>(at) - load<Doubles>(frame.origin + at); };
        return narrowed(gaps(j) * frame.scale, gaps(j + N) * frame.scale);
    };
    if (in_single) run(Reader<float, true, false>{*view}, through_single);
    else if (view->single) run(Reader<float, true, true>{*view}, through_double);
    else if (view->factors) run(Reader<double, true, true>{*view}, through_double);
    else run(Reader<double, true, false>{*view}, through_double);
}

// Does the work of `nearest`, for at most C candidates.
template <int C>
void nearest_lengthwise(const RowView* view, const Index* ids, Index count, Frame frame, const Table* given,
                        const int32_t* candidates, Index n_candidates, float* room, int32_t* labels, float* upper,
                        float* lower) {
    constexpr int N = LANES<float>;
    const Table table = *given;
    const auto stages = reinterpret_cast<Stage<C>*>(room);
    const bool in_single = single_columns(*view, frame) > 0;
    const ErrorModel model = error_model(false, 2 * (table.d / N + 7), table.largest_norm);
    set_stages(table, frame, candidates, n_candidates, stages);
    float products[N * C] = {}, norms[N] = {};
    for (Index i = 0; i < count; i += N) {
        products_of_rows(view, ids + i, count - i, frame, in_single, stages, products, norms);
        BestTwo<Floats> two;
        Ints label = splat<Ints>(candidates[0]);
        for (Index first = 0; first < n_candidates; first += 4) {
            Floats dots[4];
            across_lanes(dots, [&](int row) { return load<Quad<float>>(products + row * C + first); });
            for (Index c = first; c < lesser(first + 4, n_candidates); ++c) {
                const Floats value = 0.5f * table.norms[candidates[c]] - dots[c - first];
                label = value < two.best ? splat<Ints>(candidates[c]) : label;
                two.offer(value);
            }
        }
        store(labels + i, label);
        write_bounds<false>(two, load<Floats>(norms), model, upper + i, lower + i);
    }
}

// For dense rows `ids`: an upper bound on the distance to the nearest of the ascending candidates,
// a lower bound on that to the second nearest and, if the first is below the second, its label.
// Outputs are written in whole vectors, and `room` holds 64 packed rows and is aligned.
void nearest(const RowView* view, const Index* ids, Index count, Frame frame, const Table* table,
             const int32_t* candidates, Index n_candidates, float* room, int32_t* labels, float* upper, float* lower) {
    auto run = nearest_in_panels;
    if (suits_lengthwise(*view, count, n_candidates))
        with_size<MOST_LENGTHWISE / 4>((n_candidates + 3) / 4, [&](auto n) { run = nearest_lengthwise<4 * n.value>; });
    run(view, ids, count, frame, table, candidates, n_candidates, room, labels, upper, lower);
}
