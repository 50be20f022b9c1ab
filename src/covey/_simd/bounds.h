// Keeps distance bounds true after the centres move, by the triangle inequality. Both functions
// list the rows whose bounds no longer prove their label, and return how many there are.

// Each pushes a bound outwards by more than the rounding of the step before it.
constexpr float GROW = 1 + 4 * ROUNDOFF, SHRINK = 1 - 4 * ROUNDOFF;

// One lower bound a row. The arrays, `doubtful` too, are padded to a multiple of four rows.
Index loosen(const int32_t* labels, float* upper, float* lower, Index count, const Drift* drifts,
             float longest, int32_t* doubtful) {
    using Q = Quad<float>;
    Index found = 0;
    for (Index i = 0; i < count; i += 4) {
        Q drift[4];
        UNROLL for (int r = 0; r < 4; ++r) drift[r] = load<Q>(drifts + labels[i + r]);
        transpose(drift);
        const Q own = drift[0], near = drift[1], rim = drift[2], gap = drift[3];
        const Q high = (load<Q>(upper + i) + own) * GROW, before = load<Q>(lower + i);
        const Q beyond_rim = greater(rim - high, before - longest);
        const Q low = greater(lesser(before - near, beyond_rim), gap - high) * SHRINK;
        store(upper + i, high);
        store(lower + i, low);
        const auto proven = high < low;
        UNROLL for (int r = 0; r < 4; ++r) {
            doubtful[found] = int32_t(i + r);
            found += 1 + proven[r];
        }
    }
    while (found && doubtful[found - 1] >= count) --found;
    return found;
}

// One lower bound for each row and group of centres; `n_groups` is a multiple of four.
Index loosen_groups(const int32_t* labels, float* upper, float* lower, Index count, const float* drifts,
                    const float* group_drifts, Index n_groups, int32_t* doubtful) {
    using Q = Quad<float>;
    Index found = 0;
    for (Index i = 0; i < count; ++i, lower += n_groups) {
        const float high = upper[i] = (upper[i] + drifts[labels[i]]) * GROW;
        auto proven = Q{} == 0;
        for (Index g = 0; g < n_groups; g += 4) {
            const Q low = (load<Q>(lower + g) - load<Q>(group_drifts + g)) * SHRINK;
            store(lower + g, low);
            proven &= high < low;
        }
        doubtful[found] = int32_t(i);
        found += 1 + (proven[0] & proven[1] & proven[2] & proven[3]);
    }
    return found;
}
