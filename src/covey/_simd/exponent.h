// Powers and logarithms to base 2, good to about one unit in the last place.

using Longs = decltype(Doubles{} < Doubles{});

constexpr double LOG2_E = 1.4426950408889634;

struct Power {
    Doubles whole, rest;  // whole * (1 + rest), where `whole` is a power of two

    INLINE Doubles value() const { return mul_add(whole, rest, whole); }
    INLINE Doubles less_one() const { return mul_add(whole, rest, whole - 1); }
};

// 2^t, for t from -1023 to 1023. The lower end gives zero.
INLINE Power power_of_two(Doubles t) {
    // (2^f - 1) / f, interpolated at the Chebyshev points of [-1/2, 1/2].
    constexpr double TERMS[] = {
        4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07, 1.321544258792169e-06,
        1.525273382983612e-05,  0.0001540353044173605, 0.0013333558146416936,  0.009618129107606888,
        0.0555041086648216,     0.24022650695910097,   0.6931471805599453,
    };
    constexpr double ROUNDER = 0x1.8p52 + 1023;  // leaves the biased exponent in a sum's lowest bits
    const Doubles rounded = t + ROUNDER, f = t - (rounded - ROUNDER), square = f * f;
    Doubles sums[2] = {splat<Doubles>(TERMS[0]), splat<Doubles>(TERMS[1])};  // two short chains, not one long one
    UNROLL for (int i = 2; i < 11; ++i) sums[i % 2] = mul_add(sums[i % 2], square, splat<Doubles>(TERMS[i]));
    return {(Doubles)((Vector<uint64_t>)rounded << 52), mul_add(sums[0], f, sums[1] * square)};
}

INLINE Doubles above_underflow(Doubles t) { return greater(t, splat<Doubles>(-1023.0)); }

// For positive numbers that are not subnormal.
INLINE Doubles log2_of(Doubles v) {
    using Bits = Vector<uint64_t>;
    constexpr uint64_t ONE = 0x3ff0000000000000, ROOT_OF_HALF = 0x3fe6a09e667f3bcd, TWO_TO_52 = 0x4330000000000000;
    const Bits exponent = ((Bits)v + (ONE - ROOT_OF_HALF)) >> 52;
    const Doubles rest = (Doubles)((Bits)v - (exponent << 52) + ONE);  // within a factor of root 2 of 1
    const Doubles z = (rest - 1) / (rest + 1), square = z * z;
    Doubles series = splat<Doubles>(2 * LOG2_E / 19);  // that of 2 artanh(z)
    UNROLL for (int odd = 17; odd > 0; odd -= 2) series = mul_add(series, square, splat<Doubles>(2 * LOG2_E / odd));
    return mul_add(z, series, (Doubles)(exponent | TWO_TO_52) - (0x1p52 + 1023));
}

// It is many times quicker than any other way to a power.
INLINE bool suits_multiplying(double power) { return power <= 16 && power == int(power); }

template <class V>
INLINE V multiplied(V base, int power) {
    V product = base;
    while (--power) product *= base;
    return product;
}

// For a positive power, and a base that is not negative.
INLINE double raised(double base, double power) {
    return suits_multiplying(power) ? multiplied(base, int(power)) : __builtin_pow(base, power);
}

// The same, but the error grows with the result's logarithm, and a subnormal base or result may count as zero.
INLINE Doubles raised(Doubles base, double power) {
    if (suits_multiplying(power)) return multiplied(base, int(power));
    const Doubles exponent = log2_of(base) * power, infinite = splat<Doubles>(double(INFINITE));
    const Doubles value = base >= 0x1p-1022 ? power_of_two(above_underflow(exponent)).value() : Doubles{};
    return (exponent > 1023) | (base == infinite) ? infinite : value;
}
