// The forces of t-SNE, in float32. A pair at squared distance s has the weight (1 + s / f) ^ -((f + 1) / 2), where
// the degrees of freedom f are one less than the dimensions, and at least 1. A force is followed by a sum of weights.

INLINE Floats weight_at(Floats squares, Index dimensions) {
    if (dimensions <= 2) return 1.0f / (1.0f + squares);
    const Floats base = float(dimensions - 1) / (float(dimensions - 1) + squares);
    Floats weight = dimensions % 2 ? root(base) * base : base;
    for (Index power = 4; power <= dimensions; power += 2) weight *= base;
    return weight;
}

INLINE Ints lane_numbers() {
    Ints numbers;
    UNROLL for (int i = 0; i < LANES<float>; ++i) numbers[i] = i;
    return numbers;
}

INLINE Floats only_where(Ints mask, Floats values) { return (Floats)(mask & (Ints)values); }

template <int D>
INLINE Floats squared_length(const Floats (&gaps)[D]) {
    Floats squares = gaps[0] * gaps[0];
    UNROLL for (int c = 1; c < D; ++c) squares = mul_add(gaps[c], gaps[c], squares);
    return squares;
}

// Adds the shares times the logarithms of the weights, to base 2.
INLINE void add_logs(Doubles& total, Floats shares, Floats weights) {
    weights = greater(weights, splat<Floats>(0x1p-126f));
    UNROLL for (int half = 0; half < 2; ++half)
        total = mul_add(widened(shares, half), log2_of(widened(weights, half)), total);
}

template <int D, bool LOGS>
INLINE double attract_in(const Edges edges, const float* places, Index first, Index last, float* forces) {
    Doubles logs = {};
    for (Index i = first; i < last; ++i) {
        Floats own[D], sums[4] = {};
        UNROLL for (int c = 0; c < D; ++c) own[c] = splat<Floats>(places[i * D + c]);
        const auto add = [&](int64_t at, Floats shares) {
            Floats others[4], gaps[D];
            across_lanes(others, [&](int r) {
                return load<Quad<float>>(edges.places + Index(edges.targets[at + r]) * D);
            });
            UNROLL for (int c = 0; c < D; ++c) gaps[c] = own[c] - others[c];
            const Floats weights = weight_at(squared_length(gaps), D), pulls = shares * weights;
            UNROLL for (int c = 0; c < D; ++c) sums[c] = mul_add(pulls, gaps[c], sums[c]);
            sums[D] += pulls;
            if (LOGS) add_logs(logs, shares, weights);
        };
        const int64_t end = edges.starts[i + 1];
        int64_t at = edges.starts[i];
        for (; at + LANES<float> < end; at += LANES<float>) add(at, load<Floats>(edges.shares + at));
        add(at, only_where(lane_numbers() < int32_t(end - at), load<Floats>(edges.shares + at)));
        Quad<float> quads[4] = {fold(sums[0]), fold(sums[1]), fold(sums[2]), fold(sums[3])};
        const Quad<float> totals = sum_each(quads);
        UNROLL for (int c = 0; c <= D; ++c) forces[i * (D + 1) + c] = totals[c];
    }
    return sum_lanes(logs);
}

// Writes the pull along its edges on each place from `first` to `last`. With `logs`, returns the sum of `add_logs`.
FLATTEN double attract(const Edges* edges, const float* places, Index d, Index first, Index last, bool logs,
                       float* forces) {
    double total = 0;
    with_size<3>(d, [&](auto size) {
        constexpr int D = decltype(size)::value;
        total = logs ? attract_in<D, true>(*edges, places, first, last, forces)
                     : attract_in<D, false>(*edges, places, first, last, forces);
    });
    return total;
}

// A vector of places that walk the tree together. Each meets just the cells that it would alone.
template <int D>
struct Squad {
    Floats own[D], sums[D + 1];

    // Adds the push of the cells that are far enough from the visit's places, and writes which places are too near.
    // Returns a bit for each cell that has any.
    INLINE uint32_t meet(const Brood& brood, Lanes places, Lanes* near) {
        const Ints bits = 1 << lane_numbers(), present = (bits & int32_t(places)) == bits;
        uint32_t opened = 0;
        UNROLL for (int i = 0; i < 4; ++i) {
            Floats gaps[D];
            UNROLL for (int c = 0; c < D; ++c) gaps[c] = own[c] - brood.centres[c][i];
            const Floats squares = squared_length(gaps), weights = weight_at(squares, D);
            const Ints far = in_register(squares > brood.reaches[i]);
            const Floats weighted = only_where(far & present, splat<Floats>(brood.masses[i])) * weights;
            UNROLL for (int c = 0; c < D; ++c) sums[c] = mul_add(weighted * weights, gaps[c], sums[c]);
            sums[D] += weighted;
            near[i] = places & ~set_lanes(far);
            opened |= uint32_t(near[i] != 0) << i;
        }
        return opened & brood.inner;
    }

    // Makes one level's visits, and lists those of the next. Sixteen go before any is listed, so that no branch or
    // address waits on a distance.
    INLINE Index descend(const Brood* broods, const Visit* visits, Index count, Visit* next) {
        Index found = 0;
        for (; count > 0; count -= 16, visits += 16) {
            Lanes near[64];
            uint64_t opened = 0;
            for (Index i = 0; i < lesser<Index>(count, 16); ++i)
                opened |= uint64_t(meet(broods[visits[i].brood], visits[i].places, near + 4 * i)) << 4 * i;
            for (; opened; opened &= opened - 1) {
                const int cell = __builtin_ctzll(opened);
                next[found++] = {broods[visits[cell / 4].brood].below[cell % 4], near[cell]};
            }
        }
        return found;
    }
};

template <int D>
INLINE void repel_squad(const Brood* broods, const float* places, const int32_t* ids, int count, Visit* visits,
                        Visit* next, float* forces) {
    Squad<D> squad = {};
    Floats columns[4];
    across_lanes(columns, [&](int r) { return load<Quad<float>>(places + Index(ids[lesser(r, count - 1)]) * D); });
    UNROLL for (int c = 0; c < D; ++c) squad.own[c] = columns[c];
    visits[0] = {0, (Lanes(1) << count) - 1};
    for (Index size = 1; size;) {
        size = squad.descend(broods, visits, size, next);
        Visit* spent = visits;
        visits = next, next = spent;
    }
    float sums[D + 1][LANES<float>];
    UNROLL for (int c = 0; c <= D; ++c) store(sums[c], squad.sums[c]);
    for (int i = 0; i < count; ++i)
        UNROLL for (int c = 0; c <= D; ++c) forces[Index(ids[i]) * (D + 1) + c] = sums[c][i];
}

// Writes the push of the cells on the places `ids`, which should be listed near their neighbours. The places are
// padded by four values. Each half of `room` can hold a visit to every brood.
FLATTEN void repel(const Brood* broods, const float* places, Index d, const int32_t* ids, Index count, Visit* room,
                   Index half_room, float* forces) {
    with_size<3>(d, [=](auto size) {
        for (Index i = 0; i < count; i += LANES<float>)
            repel_squad<decltype(size)::value>(broods, places, ids + i, lesser<Index>(LANES<float>, count - i),
                                               room, room + half_room, forces);
    });
}

// Takes a step. Each coordinate has a gain, which grows while its slope keeps its sign (Jacobs, 1988).
void advance(const Motion* given, Index count, float momentum, float rate) {
    const Motion motion = *given;
    for (Index i = 0; i < count; i += LANES<float>) {
        Floats slope = load<Floats>(motion.slopes + i), speed = load<Floats>(motion.speeds + i);
        Floats gain = load<Floats>(motion.gains + i);
        gain = speed * slope < 0 ? gain + 0.2f : greater(gain * 0.8f, splat<Floats>(0.01f));
        slope *= gain, speed = momentum * speed - rate * slope;
        store(motion.gains + i, gain), store(motion.slopes + i, slope), store(motion.speeds + i, speed);
        store(motion.places + i, load<Floats>(motion.places + i) + speed);
    }
}

// Writes the pull and the push on place `i` from all `n` others, given column by column, `stride` apart and padded.
// `shares` is padded too, and `room` holds two columns. With `logs`, returns the sum of `add_logs`.
FLATTEN double all_forces(const float* columns, Index stride, Index n, Index d, Index i, const float* shares,
                          bool logs, float* room, float* pull, float* push) {
    constexpr int N = LANES<float>;
    Doubles total = {};
    Floats weights_sum = {};
    for (Index j = 0; j < n; j += N) {
        Floats squares = {};
        for (Index c = 0; c < d; ++c) {
            const Floats gap = columns[c * stride + i] - load<Floats>(columns + c * stride + j);
            squares = mul_add(gap, gap, squares);
        }
        const Ints others = lane_numbers() + int32_t(j);
        const Floats weights = only_where((others != int32_t(i)) & (others < int32_t(n)), weight_at(squares, d));
        store(room + j, load<Floats>(shares + j) * weights), store(room + stride + j, weights * weights);
        weights_sum += weights;
        if (logs) add_logs(total, load<Floats>(shares + j), weights);
    }
    in_steps<2>(0, d, [&](Index first, auto size) {
        Floats pulls[size.value] = {}, pushes[size.value] = {};
        for (Index j = 0; j < n; j += N)
            UNROLL for (int c = 0; c < size.value; ++c) {
                const float* column = columns + (first + c) * stride;
                const Floats gap = column[i] - load<Floats>(column + j);
                pulls[c] = mul_add(load<Floats>(room + j), gap, pulls[c]);
                pushes[c] = mul_add(load<Floats>(room + stride + j), gap, pushes[c]);
            }
        UNROLL for (int c = 0; c < size.value; ++c)
            pull[first + c] = sum_lanes(pulls[c]), push[first + c] = sum_lanes(pushes[c]);
    });
    push[d] = sum_lanes(weights_sum);
    return sum_lanes(total);
}
