// Kernel functions, applied to rows of a tile of dot products or squared distances.

INLINE Doubles whole_power(Doubles base, Index degree) {
    Doubles power = splat<Doubles>(1.0);
    for (; degree; degree /= 2, base *= base)
        if (degree % 2) power *= base;
    return power;
}

// By way of exp(2x) - 1, which keeps the digits of small values.
INLINE Doubles tanh_of(Doubles x) {
    const Doubles grown = power_of_two(lesser(above_underflow(x * (2 * LOG2_E)), splat<Doubles>(99.0))).less_one();
    return grown / (grown + 2);
}

INLINE Doubles as_float32(Doubles v) {
    float narrow[LANES<double>];
    store(narrow, __builtin_convertvector(v, VectorOf<float, LANES<double>>::Type));
    return load_widened<LANES<double>>(narrow);
}

template <class Function>
INLINE void in_place(double* values, Index count, Function function) {
    constexpr int N = LANES<double>;
    for (Index first = 0; first < count; first += 4 * N) {
        Doubles v[4];
        UNROLL for (int i = 0; i < 4; ++i) v[i] = function(load<Doubles>(values + first + i * N));
        UNROLL for (int i = 0; i < 4; ++i) store(values + first + i * N, v[i]);
    }
}

// Works in place, on `count` rounded up to 32.
FLATTEN void apply_kernel(const KernelFunction* given, double* values, Index count) {
    const KernelFunction kernel = *given;
    const auto apply = [&](auto function) {
        const auto rounded = [&](Doubles v) { return as_float32(function(v)); };
        const auto moved = [&](Doubles v) { return as_float32((function(v) - kernel.shift) * kernel.scale); };
        if (!kernel.rounded) in_place(values, count, function);
        else if (kernel.shift == 0 && kernel.scale == 1) in_place(values, count, rounded);
        else in_place(values, count, moved);
    };
    const auto inner = [&](Doubles v) { return v * kernel.gamma + kernel.coef0; };
    const double rate = -LOG2_E * kernel.gamma;
    switch (kernel.kind) {
        case LINEAR: return apply([](Doubles v) { return v; });
        case POLYNOMIAL: return apply([&](Doubles v) { return whole_power(inner(v), kernel.degree); });
        case RADIAL: return apply([&](Doubles v) { return power_of_two(above_underflow(v * rate)).value(); });
        case SIGMOID: return apply([&](Doubles v) { return tanh_of(inner(v)); });
    }
}
