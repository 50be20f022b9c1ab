// The two scans of a step of sequential minimal optimisation. Both read whole vectors, so states
// past the last variable must be NaN. Of equal variables, both pick the last.

INLINE Doubles nan_unless(Longs kept, Doubles values) { return (Doubles)((Longs)values | ~kept); }

// Adds two kernel rows, each times its step, to the gradient, unless `row_a` is null. Returns the
// least gradient among the variables that can rise.
Pick descend(const Variables* variables, Index first, Index last, const float* row_a, double step_a,
             const float* row_b, double step_b) {
    constexpr int N = LANES<double>;
    const Variables all = *variables;
    Least least(first);
    for (Index i = first; i < last; i += N) {
        Doubles slopes = load<Doubles>(all.gradient + i);
        if (row_a) {
            slopes += load_widened<N>(row_a + i) * step_a + load_widened<N>(row_b + i) * step_b;
            store(all.gradient + i, slopes);
        }
        least.offer(nan_unless(load_widened<N>(all.states + i) < 1, slopes));
    }
    return least.pick(0);
}

// Of the variables that can fall, returns the one that gains most by trading with a variable of this
// kernel row, slope and diagonal entry. The pick's value is minus twice the gain.
Pick choose_partner(const Variables* variables, Index first, Index last, const float* row, double slope,
                    double diagonal) {
    constexpr int N = LANES<double>;
    const Variables all = *variables;
    Doubles steepest = splat<Doubles>(slope);
    Least least(first);
    for (Index i = first; i < last; i += N) {
        const Doubles slopes = nan_unless(load_widened<N>(all.states + i) > -1, load<Doubles>(all.gradient + i));
        const Doubles curvatures = (diagonal + load<Doubles>(all.diagonal + i)) - 2 * load_widened<N>(row + i);
        const Doubles gaps = slopes - slope, divisors = curvatures > 0 ? curvatures : splat<Doubles>(FLATTEST);
        steepest = greater(slopes, steepest);
        least.offer(nan_unless(gaps > 0, -(gaps * gaps) / divisors));
    }
    UNROLL for (int i = 0; i < N; ++i) slope = greater<double>(slope, steepest[i]);
    return least.pick(slope);
}
