// Finds the least of some values. Of equal ones it picks the last, and it skips NaN.

// The least value that each lane has been offered, and where.
struct Least {
    Doubles values = splat<Doubles>(double(INFINITE));
    Longs places = Longs{} - 1, next;

    INLINE Least(Index first) { UNROLL for (int i = 0; i < LANES<double>; ++i) next[i] = first + i; }

    // NaN is no offer.
    INLINE void offer(Doubles value) {
        places = value <= values ? next : places;
        values = lesser(value, values);
        next += LANES<double>;
    }

    INLINE Pick pick(double steepest) const {
        Pick pick = {values[0], -1, steepest};
        UNROLL for (int i = 1; i < LANES<double>; ++i) pick.value = lesser<double>(pick.value, values[i]);
        const Longs ties = places | (values != pick.value);
        UNROLL for (int i = 0; i < LANES<double>; ++i) pick.place = greater<Index>(pick.place, ties[i]);
        return pick;
    }
};

// Among values[i] / (divisors[i] + extra), or among the values themselves if `divisors` is null.
Pick least_ratio(const double* values, const double* divisors, double extra, Index count) {
    constexpr int N = LANES<double>;
    Least least(0);
    Index i = 0;
    for (; i + N <= count; i += N) {
        const Doubles value = load<Doubles>(values + i);
        least.offer(divisors ? value / (load<Doubles>(divisors + i) + extra) : value);
    }
    Pick pick = least.pick(0);
    for (; i < count; ++i) {
        const double value = divisors ? values[i] / (divisors[i] + extra) : values[i];
        if (value <= pick.value) pick.value = value, pick.place = i;
    }
    return pick;
}
