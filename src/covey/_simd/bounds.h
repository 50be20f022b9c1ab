// Keeps distance bounds true after the centres move, by the triangle inequality. Each function
// lists the rows that need attention, and returns how many there are.

// Each pushes a bound outwards by more than the rounding of the step before it.
constexpr float GROW = 1 + 4 * ROUNDOFF, SHRINK = 1 - 4 * ROUNDOFF;

template <class Proven>
INLINE Index list_unproven(Index count, int32_t* out, Proven proven) {
    constexpr uint32_t ALL = (1 << LANES<float>) - 1;
    return list_passing<LANES<float>>(count, out, [&](Index i) { return proven(i) ^ ALL; });
}

// One lower bound a row. The arrays are padded to whole vectors.
Index loosen(const int32_t* labels, float* upper, float* lower, Index count, const Drift* drifts,
             float longest, int32_t* doubtful) {
    return list_unproven(count, doubtful, [=](Index i) {
        Floats drift[4];
        across_lanes(drift, [=](int r) { return load<Quad<float>>(drifts + labels[i + r]); });
        const Floats own = drift[0], near = drift[1], rim = drift[2], gap = drift[3];
        const Floats high = (load<Floats>(upper + i) + own) * GROW, before = load<Floats>(lower + i);
        const Floats beyond_rim = greater(rim - high, before - longest);
        const Floats low = greater(lesser(before - near, beyond_rim), gap - high) * SHRINK;
        store(upper + i, high);
        store(lower + i, low);
        return set_lanes(high < low);
    });
}

// One lower bound for each group of centres and row, at lower[group * stride + row], padded to
// whole vectors. Each is first lowered by its group's drift, unless `drifts` is null.
Index loosen_groups(const float* upper, float* lower, Index count, Index stride, Index n_groups,
                    const float* drifts, int32_t* doubtful) {
    return list_unproven(count, doubtful, [=](Index i) {
        Floats least = splat<Floats>(INFINITE);
        for (Index g = 0; g < n_groups; ++g) {
            Floats low = load<Floats>(lower + g * stride + i);
            if (drifts) store(lower + g * stride + i, low = (low - drifts[g]) * SHRINK);
            least = lesser(least, low);
        }
        return set_lanes(load<Floats>(upper + i) < least);
    });
}

// Lists the rows whose labels differ. Both arrays are padded to whole vectors.
Index list_changes(const int32_t* before, const int32_t* after, Index count, int32_t* changed) {
    const auto same = [=](Index i) { return set_lanes(load<Ints>(before + i) == load<Ints>(after + i)); };
    return list_unproven(count, changed, same);
}
