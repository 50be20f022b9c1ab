// The steps of selection and sorting, on float64 keys that each carry an item. Comparisons go into
// masks first, so that no store waits on a load.

INLINE uint64_t keys_below(const double* keys, Index count, double pivot) {
    constexpr int N = LANES<double>;
    uint64_t bits = 0;
    Index i = 0;
    for (; i + N <= count; i += N) bits |= uint64_t(set_lanes(load<Doubles>(keys + i) < pivot)) << i;
    for (; i < count; ++i) bits |= uint64_t(keys[i] < pivot) << i;
    return bits;
}

// Moves the keys that are below `pivot` to the front, and returns how many they are.
Index split_below(double* keys, int32_t* items, Index count, double pivot) {
    Index below = 0;
    for (Index i = 0; i < count; i += 64)
        below += __builtin_popcountll(keys_below(keys + i, lesser<Index>(64, count - i), pivot));
    Index front = -64, back = below - 64;
    uint64_t high = 0, low = 0;  // the misplaced keys of one block on each side
    for (;;) {
        while (!low) {
            if ((back += 64) >= count) return below;
            low = keys_below(keys + back, lesser<Index>(64, count - back), pivot);
        }
        while (!high) {
            const Index size = lesser<Index>(64, below - (front += 64));
            high = ~keys_below(keys + front, size, pivot) & ~uint64_t(0) >> (64 - size);
        }
        for (; high && low; high &= high - 1, low &= low - 1) {
            const Index a = front + __builtin_ctzll(high), b = back + __builtin_ctzll(low);
            const double key = keys[a];
            const int32_t item = items[a];
            keys[a] = keys[b], items[a] = items[b];
            keys[b] = key, items[b] = item;
        }
    }
}

// ranks[i] = how many of the `count` values are less than values[i], which is read in whole vectors.
// Returns their total, which falls short of count (count - 1) / 2 if any two are equal.
template <class T>
INLINE Index count_lesser(const T* values, Index count, int32_t* ranks) {
    constexpr int N = LANES<T>;
    Ints total = {}, place;
    UNROLL for (int i = 0; i < N; ++i) place[i] = i;
    in_steps<(6 * N < FEW ? 6 : FEW / N)>(0, lesser<Index>(count + N - 1, FEW) / N, [&](Index start, auto size) {
        Vector<T> own[size.value];
        Ints counts[size.value] = {};
        UNROLL for (int v = 0; v < size.value; ++v) own[v] = load<Vector<T>>(values + (start + v) * N);
        for (Index j = 0; j < count; ++j)
            UNROLL for (int v = 0; v < size.value; ++v) counts[v] -= values[j] < own[v];
        UNROLL for (int v = 0; v < size.value; ++v) {
            store(ranks + (start + v) * N, counts[v]);
            total += counts[v] & (place < int32_t(count - (start + v) * N));
        }
    });
    const Quad<int32_t> quad = fold(total);
    return quad[0] + quad[1] + quad[2] + quad[3];
}

// Turns ranks that are shared by equal float32 roundings into places by key, then by tie-breaker.
INLINE void break_ties(const double* keys, const int32_t* items, Index count, const int32_t* breakers, int32_t* ranks) {
    double shared[FEW];
    bool exact = true;
    for (Index i = 0; i < count; ++i) shared[ranks[i]] = keys[i];
    for (Index i = 0; i < count; ++i) exact &= shared[ranks[i]] == keys[i];
    for (Index i = 0; i < count && !exact; ++i) ranks[i] = __builtin_popcountll(keys_below(keys, count, keys[i]));
    int32_t values[FEW], later[FEW];
    for (Index i = 0; i < count; ++i) values[i] = breakers ? breakers[items[i]] : items[i];
    count_lesser(values, count, later);
    for (Index i = 0; i < count; ++i) values[i] = ranks[i] * FEW + later[i];
    count_lesser(values, count, ranks);
}

// Sorts at most FEW keys, by counting for each the keys before it. Equal keys go in the order of
// breakers[item], or of their items if that is null; those must all differ.
FLATTEN void sort_few(double* keys, int32_t* items, Index count, const int32_t* breakers) {
    double old_keys[FEW];
    int32_t old_items[FEW], ranks[FEW];
    float rounded[FEW];
    const double origin = __builtin_fabs(keys[0]) < INFINITE ? keys[0] : 0;
    for_quads(0, count, [&](Index i, auto read) {
        store(old_keys + i, read(point(keys)));
        store(rounded + i, __builtin_convertvector(read(point(keys)) - origin, Quad<float>));
    });
    __builtin_memcpy(old_items, items, count * sizeof(int32_t));
    if (count_lesser(rounded, count, ranks) != count * (count - 1) / 2)
        break_ties(old_keys, old_items, count, breakers, ranks);
    in_steps<4>(0, count, [&](Index first, auto size) {
        int32_t to[size.value];
        UNROLL for (int i = 0; i < size.value; ++i) to[i] = ranks[first + i];
        __atomic_signal_fence(__ATOMIC_SEQ_CST);  // keeps the loads ahead of the stores
        UNROLL for (int i = 0; i < size.value; ++i)
            keys[to[i]] = old_keys[first + i], items[to[i]] = old_items[first + i];
    });
}

// Finds the first run of LEAF values, from `first` on, with any at most `limit`. Copies it to `run`,
// sets those `lanes` and returns where it starts, or else `count`. NaN counts as infinity.
Index next_within(const double* values, Index first, Index count, double limit, double* run, Lanes* lanes) {
    constexpr int N = LANES<double>;
    for (; first + LEAF <= count && limit < INFINITE; first += LEAF) {
        Doubles least = splat<Doubles>(double(INFINITE));
        UNROLL for (int i = 0; i < LEAF; i += N) least = lesser(load<Doubles>(values + first + i), least);
        if (set_lanes(least <= limit)) break;
    }
    const Index size = lesser<Index>(LEAF, count - first);
    if (size <= 0) return count;
    for (Index i = 0; i < size; ++i) run[i] = lesser(values[first + i], double(INFINITE));
    Lanes within = 0;
    UNROLL for (int i = 0; i < LEAF; i += N) within |= set_lanes(load<Doubles>(run + i) <= limit) << i;
    *lanes = within & ~Lanes(0) >> (LEAF - size);
    return *lanes ? first : count;
}
