// Keeps distance bounds true after the centres move, by the triangle inequality. Both functions
// list the rows whose bounds do not prove their label, and return how many there are.

// Each pushes a bound outwards by more than the rounding of the step before it.
constexpr float GROW = 1 + 4 * ROUNDOFF, SHRINK = 1 - 4 * ROUNDOFF;

// Lists the rows below `count` for which `proven(first row)` leaves a bit clear. Collecting the
// bits first keeps store addresses independent of loads, which some processors are slow to pass.
template <class Proven>
INLINE Index list_unproven(Index count, int32_t* out, Proven proven) {
    Index found = 0;
    for (Index first = 0; first < count; first += 64) {
        const Index size = lesser<Index>(64, count - first);
        uint64_t bits = 0;
        for (Index i = 0; i < size; i += LANES<float>) bits |= uint64_t(proven(first + i)) << i;
        for (bits = ~bits & (~uint64_t(0) >> (64 - size)); bits; bits &= bits - 1)
            out[found++] = int32_t(first + __builtin_ctzll(bits));
    }
    return found;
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
        return lanes_below(high, low);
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
        return lanes_below(load<Floats>(upper + i), least);
    });
}
