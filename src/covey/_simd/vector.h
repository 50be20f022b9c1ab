// Vector types, and the few operations that the compilers' vector extensions lack.
// Contraction is off in this layer: a multiply-add is fused only where `mul_add` asks for it.

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64;
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32;
#define X86(operation) _mm256_##operation
#elif defined(__SSE2__)
constexpr int VECTOR_BYTES = 16;
#define X86(operation) _mm_##operation
#else
constexpr int VECTOR_BYTES = 16;
#endif

#define INLINE inline __attribute__((always_inline))
// A lambda that is left as a call reloads what it captured after every store.
#define FLATTEN __attribute__((flatten))
#define UNROLL _Pragma("GCC unroll 16")

template <class T, int N>
struct VectorOf {
    typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
constexpr int LANES = VECTOR_BYTES / sizeof(T);
template <class T>
using Vector = typename VectorOf<T, LANES<T>>::Type;
template <class T>
using Quad = typename VectorOf<T, 4>::Type;  // four lanes on every instruction set

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Ints = Vector<int32_t>;

template <int N>
struct Constant {
    static constexpr int value = N;
};

constexpr float ROUNDOFF = 0x1p-24f;
constexpr float INFINITE = __builtin_inff();

template <class V>
INLINE V load(const void* from) {
    V v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

template <class V>
INLINE void store(void* to, V v) {
    __builtin_memcpy(to, &v, sizeof v);
}

template <class V, class T>
INLINE V splat(T value) {
    return value - V{};  // subtracting zero changes nothing, so it compiles away
}

// Both return `b` when either is NaN.
template <class V>
INLINE V lesser(V a, V b) {
    return a < b ? a : b;
}
template <class V>
INLINE V greater(V a, V b) {
    return a > b ? a : b;
}

template <class V>
INLINE V absolute(V v) {
    using Bits = decltype(v < v);
    return (V)((Bits)v & ~(Bits)(-V{}));
}

#if defined(X86)
// GCC compiles the generic forms of these to a comparison and a blend.
INLINE Floats lesser(Floats a, Floats b) { return X86(min_ps)(a, b); }
INLINE Floats greater(Floats a, Floats b) { return X86(max_ps)(a, b); }
INLINE Doubles lesser(Doubles a, Doubles b) { return X86(min_pd)(a, b); }
INLINE Doubles greater(Doubles a, Doubles b) { return X86(max_pd)(a, b); }
#endif
#if defined(__AVX2__)
INLINE Quad<float> lesser(Quad<float> a, Quad<float> b) { return _mm_min_ps(a, b); }
INLINE Quad<float> greater(Quad<float> a, Quad<float> b) { return _mm_max_ps(a, b); }
INLINE Quad<float> root(Quad<float> v) { return _mm_sqrt_ps(v); }
#endif

// c + a * b and c - a * b, fused where the processor can.
#if defined(__AVX2__)
INLINE Floats mul_add(Floats a, Floats b, Floats c) { return X86(fmadd_ps)(a, b, c); }
INLINE Floats mul_sub(Floats a, Floats b, Floats c) { return X86(fnmadd_ps)(a, b, c); }
INLINE Doubles mul_add(Doubles a, Doubles b, Doubles c) { return X86(fmadd_pd)(a, b, c); }
INLINE Doubles mul_sub(Doubles a, Doubles b, Doubles c) { return X86(fnmadd_pd)(a, b, c); }
#elif defined(__aarch64__)
INLINE Floats mul_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats mul_sub(Floats a, Floats b, Floats c) { return vfmsq_f32(c, a, b); }
INLINE Doubles mul_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
INLINE Doubles mul_sub(Doubles a, Doubles b, Doubles c) { return vfmsq_f64(c, a, b); }
#else
template <class V>
INLINE V mul_add(V a, V b, V c) {
    return c + a * b;
}
template <class V>
INLINE V mul_sub(V a, V b, V c) {
    return c - a * b;
}
#endif
#if defined(__AVX2__) || defined(__aarch64__)
INLINE double mul_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
#endif

// Keeps GCC from loading a value again for each use, which makes loads the limit.
template <class V>
INLINE V in_register(V v) {
#if defined(X86)
    __asm__("" : "+v"(v));
#endif
    return v;
}

// Keeps Clang from giving each pointer that shares an offset a counter of its own, until they spill.
template <class T>
INLINE T opaque(T value) {
#if defined(__clang__)
    __asm__("" : "+r"(value));
#endif
    return value;
}

// With 32 registers, GCC would hold what an outer loop updates in them, and spill the innermost loop's sums.
INLINE void keep_in_memory([[maybe_unused]] const void* values) {
#if defined(__AVX512F__)
    __asm__("" : : "r"(values) : "memory");
#endif
}

#if defined(X86)
INLINE Floats root(Floats v) { return X86(sqrt_ps)(v); }
INLINE Doubles root(Doubles v) {
#if defined(__AVX512F__)
    // Its square root is several times slower than two Newton steps from a 14-bit estimate.
    v = greater(v, Doubles{});
    const Doubles inverse = _mm512_rsqrt14_pd(greater(v, splat<Doubles>(0x1p-1022)));
    Doubles guess = v * inverse, half = 0.5 * inverse;
    const Doubles error = mul_sub(guess, half, splat<Doubles>(0.5));
    guess = mul_add(guess, error, guess), half = mul_add(half, error, half);
    return mul_add(mul_sub(guess, guess, v), half, guess);
#else
    return X86(sqrt_pd)(v);
#endif
}
#else
template <class V>
INLINE V root(V v) {
    UNROLL for (unsigned i = 0; i < sizeof v / sizeof v[0]; ++i) v[i] = __builtin_sqrt(v[i]);
    return v;
}
#endif

// The outcome of a comparison, as a bit for each lane.
// It is a template because the type of an outcome's lanes depends on the compiler and the system.
template <class V>
INLINE uint32_t set_lanes(V outcome) {
    constexpr bool wide = sizeof outcome[0] == 8;
#if defined(__AVX512F__)
    return wide ? _mm512_movepi64_mask((__m512i)outcome) : _mm512_movepi32_mask((__m512i)outcome);
#elif defined(X86)
    return wide ? X86(movemask_pd)((Doubles)outcome) : X86(movemask_ps)((Floats)outcome);
#else
    const Ints bits = (Ints)outcome & (wide ? Ints{1, 0, 2, 0} : Ints{1, 2, 4, 8});
    return bits[0] + bits[1] + bits[2] + bits[3];
#endif
}

// How many bits are set in each byte, for bytes under 16.
INLINE Vector<uint8_t> bits_in_halves(Vector<uint8_t> v) {
#if defined(__AVX2__)
    Vector<uint64_t> table;  // of sixteen counts, over and over
    UNROLL for (int i = 0; i < LANES<uint64_t>; ++i) table[i] = i % 2 ? 0x0403030203020201 : 0x0302020102010100;
    using Register = decltype(X86(set1_epi8)(0));
    return (Vector<uint8_t>)X86(shuffle_epi8)((Register)table, (Register)v);
#elif defined(__aarch64__)
    return vcntq_u8(v);
#else
    const auto pairs = (Vector<uint64_t>)v - ((Vector<uint64_t>)v >> 1 & 0x0505050505050505);
    return (Vector<uint8_t>)((pairs & 0x0303030303030303) + (pairs >> 2 & 0x0303030303030303));
#endif
}

// Reads N values and widens them to float64.
template <int N>
INLINE auto load_widened(const double* from) {
    return load<typename VectorOf<double, N>::Type>(from);
}
template <int N>
INLINE auto load_widened(const float* from) {
    const auto narrow = load<typename VectorOf<float, N>::Type>(from);
#if defined(__AVX512F__)  // GCC would convert in halves
    if constexpr (N == 8) return (Doubles)_mm512_cvtps_pd(narrow);
    else
#endif
#if defined(__AVX2__)
    if constexpr (N == 4) return (Quad<double>)_mm256_cvtps_pd(narrow);
    else
#endif
    return __builtin_convertvector(narrow, typename VectorOf<double, N>::Type);
}

// One half of a vector in float64. Going through memory would make GCC keep the vector there all along.
INLINE Doubles widened(Doubles v, int) { return v; }
INLINE Doubles widened(Floats v, int half) {
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
#else
    return half ? Doubles{v[2], v[3]} : Doubles{v[0], v[1]};
#endif
}

INLINE Floats narrowed(Doubles low, Doubles high) {
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
#elif defined(__AVX2__)
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
    return Floats{float(low[0]), float(low[1]), float(high[0]), float(high[1])};
#endif
}

INLINE Doubles widened(Ints v, int half) {
    VectorOf<int32_t, LANES<double>>::Type part;
    UNROLL for (int i = 0; i < LANES<double>; ++i) part[i] = v[i + (half ? LANES<double> : 0)];
    return __builtin_convertvector(part, Doubles);
}

template <int A, int B, int C, int D, class V>
INLINE V shuffle(V a, V b) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, A, B, C, D);
#else
    return __builtin_shuffle(a, b, decltype(a < b){A, B, C, D});
#endif
}

// Each width of lane has its own pattern, for which a shuffle is one instruction.
template <class V>
INLINE void transpose(V (&q)[4]) {
    if constexpr (sizeof(V) == 16) {
        const V low01 = shuffle<0, 4, 1, 5>(q[0], q[1]), high01 = shuffle<2, 6, 3, 7>(q[0], q[1]);
        const V low23 = shuffle<0, 4, 1, 5>(q[2], q[3]), high23 = shuffle<2, 6, 3, 7>(q[2], q[3]);
        q[0] = shuffle<0, 1, 4, 5>(low01, low23), q[1] = shuffle<2, 3, 6, 7>(low01, low23);
        q[2] = shuffle<0, 1, 4, 5>(high01, high23), q[3] = shuffle<2, 3, 6, 7>(high01, high23);
    } else {
        const V even01 = shuffle<0, 4, 2, 6>(q[0], q[1]), odd01 = shuffle<1, 5, 3, 7>(q[0], q[1]);
        const V even23 = shuffle<0, 4, 2, 6>(q[2], q[3]), odd23 = shuffle<1, 5, 3, 7>(q[2], q[3]);
        q[0] = shuffle<0, 1, 4, 5>(even01, even23), q[1] = shuffle<0, 1, 4, 5>(odd01, odd23);
        q[2] = shuffle<2, 3, 6, 7>(even01, even23), q[3] = shuffle<2, 3, 6, 7>(odd01, odd23);
    }
}

// Fills `out` so that lane i of out[c] is quad(i)[c]: a vector of rows from four of their columns.
template <class Source>
INLINE void across_lanes(Floats (&out)[4], Source quad) {
#if defined(__AVX2__)
    Floats q[4];
    UNROLL for (int r = 0; r < 4; ++r) {
        const auto half = [&](int i) { return _mm256_set_m128(quad(i + 4), quad(i)); };
#if defined(__AVX512F__)
        q[r] = _mm512_insertf32x8(_mm512_castps256_ps512(half(r)), half(r + 8), 1);
#else
        q[r] = half(r);
#endif
    }
    // These instructions act on each four lanes apart.
    const Floats low01 = X86(unpacklo_ps)(q[0], q[1]), high01 = X86(unpackhi_ps)(q[0], q[1]);
    const Floats low23 = X86(unpacklo_ps)(q[2], q[3]), high23 = X86(unpackhi_ps)(q[2], q[3]);
    out[0] = X86(shuffle_ps)(low01, low23, 0x44), out[1] = X86(shuffle_ps)(low01, low23, 0xee);
    out[2] = X86(shuffle_ps)(high01, high23, 0x44), out[3] = X86(shuffle_ps)(high01, high23, 0xee);
#else
    UNROLL for (int r = 0; r < 4; ++r) out[r] = quad(r);
    transpose(out);
#endif
}

template <class Source>
INLINE void across_lanes(Quad<double> (&out)[4], Source quad) {
    UNROLL for (int r = 0; r < 4; ++r) out[r] = quad(r);
    transpose(out);
}

// Lane i of the result is the sum of the lanes of q[i].
template <class V>
INLINE V sum_each(V (&q)[4]) {
    transpose(q);
    return (q[0] + q[1]) + (q[2] + q[3]);
}

// Adds the quarters or halves of a vector until four lanes are left. A vector of two gains zeros.
template <class V>
INLINE auto fold(V v) {
    using Q = Quad<decltype(+v[0])>;
    constexpr int N = sizeof v / sizeof v[0];
    Q sum = {v[0], v[1], N > 2 ? v[2 % N] : 0, N > 2 ? v[3 % N] : 0};
    UNROLL for (int i = 4; i < N; i += 4) sum += Q{v[i], v[i + 1], v[i + 2], v[i + 3]};
    return sum;
}

template <class V>
INLINE double sum_lanes(V v) {
    double sum = 0;
    UNROLL for (unsigned i = 0; i < sizeof v / sizeof v[0]; ++i) sum += v[i];
    return sum;
}
