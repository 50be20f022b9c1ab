// Keeps distance bounds true after the centres move, by the triangle inequality. Each function
// lists the rows that need attention, and returns how many there are.

// Each pushes a bound outwards by more than the rounding of the step before it.
constexpr float GROW = 1 + 4 * ROUNDOFF, SHRINK = 1 - 4 * ROUNDOFF;

// For each byte, the places of its set bits.
struct BitPlaces {
    int32_t of[256][8] = {};

    constexpr BitPlaces() {
        for (int byte = 0; byte < 256; ++byte)
            for (int bit = 0, found = 0; bit < 8; ++bit)
                if (byte >> bit & 1) of[byte][found++] = bit;
    }
};
constexpr BitPlaces BIT_PLACES;

// Lists the rows below `count` for which `proven(first row)` leaves a bit clear. `out` is padded
// to a multiple of eight. Collecting the bits first keeps store addresses independent of loads,
// which some processors are slow to pass.
template <class Proven>
INLINE Index list_unproven(Index count, int32_t* out, Proven proven) {
    using Eight = VectorOf<int32_t, 8>::Type;
    Index found = 0;
    for (Index start = 0; start < count; start += 1024) {
        uint64_t words[16];
        const Index n_words = (lesser<Index>(1024, count - start) + 63) / 64;
        for (Index word = 0; word < n_words; ++word) {
            const Index first = start + 64 * word, size = lesser<Index>(64, count - first);
            uint64_t bits = 0;
            for (Index i = 0; i < size; i += LANES<float>) bits |= uint64_t(proven(first + i)) << i;
            words[word] = ~bits & (~uint64_t(0) >> (64 - size));
        }
        for (Index word = 0; word < n_words; ++word) {
            if (!words[word]) continue;
            const Index first = start + 64 * word, size = lesser<Index>(64, count - first);
            uint64_t bits = words[word];
            for (Index i = 0; i < size; i += 8, bits >>= 8) {
                store(out + found, load<Eight>(BIT_PLACES.of[bits & 255]) + int32_t(first + i));
                found += __builtin_popcount(bits & 255);
            }
        }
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
