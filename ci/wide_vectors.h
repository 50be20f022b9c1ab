// Makes the AVX2 build of the vector layer compile the AVX-512 source, by spelling out the few
// 512-bit intrinsics that it uses. So that code is tested on processors that lack them.
#if defined(__AVX2__) && !defined(__AVX512F__)
#include <immintrin.h>

#define __AVX512F__ 1
#define __asm__(...)
#undef COVEY_NAME
#define COVEY_NAME "emulated"

#define LANEWISE(Type, lanes, lane_i)                  \
    Type out;                                          \
    for (int i = 0; i < lanes; ++i) out[i] = (lane_i); \
    return out

namespace emulated {
using F = __v16sf;
using D = __v8df;

static inline F fma(F a, F b, F c) { LANEWISE(F, 16, __builtin_fmaf(a[i], b[i], c[i])); }
static inline D fma(D a, D b, D c) { LANEWISE(D, 8, __builtin_fma(a[i], b[i], c[i])); }
static inline F sqrt(F a) { LANEWISE(F, 16, __builtin_sqrtf(a[i])); }
// As wrong as the instruction is allowed to be.
static inline D rsqrt14(D a) { LANEWISE(D, 8, (1 + (i % 2 ? 0x1p-14 : -0x1p-14)) / __builtin_sqrt(a[i])); }
static inline D widen(__m256 a) { LANEWISE(D, 8, a[i]); }
static inline F insert(F a, __m256 b, int half) { LANEWISE(F, 16, i / 8 == half ? b[i % 8] : a[i]); }
static inline __m256 extract(F a, int half) { LANEWISE(__m256, 8, a[8 * half + i]); }
static inline F unpack(F a, F b, int from) { LANEWISE(F, 16, (i % 2 ? b : a)[i / 4 * 4 + from + i % 4 / 2]); }
static inline F shuffle(F a, F b, int picks) {
    LANEWISE(F, 16, (i % 4 < 2 ? a : b)[i / 4 * 4 + (picks >> 2 * (i % 4) & 3)]);
}
static inline __v16si madd(__v32hi a, __v32hi b) {
    LANEWISE(__v16si, 16, a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1]);
}
static inline __v64qi look_up(__v64qi table, __v64qi a) { LANEWISE(__v64qi, 64, table[i / 16 * 16 + (a[i] & 15)]); }
template <class V>
static inline unsigned signs(V a) {
    unsigned bits = 0;
    for (unsigned i = 0; i < sizeof a / sizeof a[0]; ++i) bits |= (a[i] < 0) << i;
    return bits;
}
}  // namespace emulated

#undef _mm512_extractf32x8_ps
#undef _mm512_insertf32x8
#undef _mm512_shuffle_ps
#define _mm512_castps256_ps512(a) emulated::insert(emulated::F{}, a, 0)
#define _mm512_castps512_ps256(a) emulated::extract(a, 0)
#define _mm512_cvtpd_ps(a) __builtin_convertvector(a, __m256)
#define _mm512_cvtps_pd emulated::widen
#define _mm512_extractf32x8_ps emulated::extract
#define _mm512_fmadd_pd emulated::fma
#define _mm512_fmadd_ps emulated::fma
#define _mm512_fnmadd_pd(a, b, c) emulated::fma(-(a), b, c)
#define _mm512_fnmadd_ps(a, b, c) emulated::fma(-(a), b, c)
#define _mm512_insertf32x8 emulated::insert
#define _mm512_madd_epi16(a, b) emulated::madd((__v32hi)(a), (__v32hi)(b))
#define _mm512_max_pd(a, b) ((a) > (b) ? (a) : (b))
#define _mm512_max_ps(a, b) ((a) > (b) ? (a) : (b))
#define _mm512_min_pd(a, b) ((a) < (b) ? (a) : (b))
#define _mm512_min_ps(a, b) ((a) < (b) ? (a) : (b))
#define _mm512_movepi32_mask(a) emulated::signs((__v16si)(a))
#define _mm512_movepi64_mask(a) emulated::signs((__v8di)(a))
#define _mm512_rsqrt14_pd emulated::rsqrt14
#define _mm512_shuffle_epi8(a, b) emulated::look_up((__v64qi)(a), (__v64qi)(b))
#define _mm512_shuffle_ps emulated::shuffle
#define _mm512_sqrt_ps emulated::sqrt
#define _mm512_unpackhi_ps(a, b) emulated::unpack(a, b, 2)
#define _mm512_unpacklo_ps(a, b) emulated::unpack(a, b, 0)
#endif
