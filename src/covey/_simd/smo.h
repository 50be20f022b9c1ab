// The two scans of a step of sequential minimal optimisation. Both read whole vectors, so states
// past the last variable must be NaN. Of equal variables, both pick the last.

// Adds two kernel rows, each times its step, to the gradient, unless `row_a` is null. Returns the
// least gradient among the variables that can rise.
Pick descend(const Variables* variables, Index first, Index last, const float* row_a, double step_a,
             const float* row_b, double step_b) {
    constexpr int N = LANES<double>;
    double* const gradient = variables->gradient;
    const float* const states = variables->states;
    Pick pick = {INFINITE, -1, 0};
    for (Index i = first; i < last; i += N) {
        Doubles slopes = load<Doubles>(gradient + i);
        if (row_a) {
            slopes += load_widened<N>(row_a + i) * step_a + load_widened<N>(row_b + i) * step_b;
            store(gradient + i, slopes);
        }
        if (__builtin_expect(!set_lanes(slopes <= pick.value), true)) continue;
        for (Index at = i; at < i + N; ++at)
            if (states[at] < 1 && gradient[at] <= pick.value) pick.value = gradient[at], pick.place = at;
    }
    return pick;
}

// Of the variables that can fall, returns the one that gains most by trading with a variable of this
// kernel row, slope and diagonal entry. The pick's value is minus twice the gain.
Pick choose_partner(const Variables* variables, Index first, Index last, const float* row, double slope,
                    double diagonal) {
    constexpr int N = LANES<double>;
    const Variables all = *variables;
    Doubles steepest = splat<Doubles>(-double(INFINITE));
    Pick pick = {0, -1, 0};
    for (Index i = first; i < last; i += N) {
        const Doubles slopes = load_widened<N>(all.states + i) > -1 ? load<Doubles>(all.gradient + i) : Doubles{} + slope;
        const Doubles gaps = slopes - slope;
        const Doubles curvatures = (diagonal + load<Doubles>(all.diagonal + i)) - 2 * load_widened<N>(row + i);
        steepest = greater(slopes, steepest);
        // Only a pair that may beat the best so far pays for a division.
        uint32_t lanes = set_lanes((gaps > 0) & (gaps * gaps >= curvatures * (pick.value * -0.999999)));
        for (; __builtin_expect(lanes, 0); lanes &= lanes - 1) {
            const Index at = i + __builtin_ctz(lanes);
            const double gap = all.gradient[at] - slope, curvature = (diagonal + all.diagonal[at]) - 2.0 * row[at];
            const double value = -(gap * gap) / (curvature > 0 ? curvature : FLATTEST);
            if (value <= pick.value) pick.value = value, pick.place = at;
        }
    }
    pick.steepest = steepest[0];
    UNROLL for (int i = 1; i < N; ++i) pick.steepest = greater<double>(pick.steepest, steepest[i]);
    return pick;
}
