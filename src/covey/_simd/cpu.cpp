// Asks the processor which builds it can run. Compiled with baseline instructions only.
#include "kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace covey {

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

#if defined(__x86_64__)
// Not `__builtin_cpu_supports`, which needs a run-time library that Clang does not link on Windows.
static const Kernels* wider_kernels(int position) {
    const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return nullptr;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return nullptr;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // the registers that the system preserves
    if (position == 1 && has(saved, 0x06) && has(b, bit_AVX2)) return &avx2_kernels;
    const unsigned avx512 = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW;
    return position == 2 && has(saved, 0xe6) && has(b, avx512) ? &avx512_kernels : nullptr;
}

static bool has_vnni() {
    unsigned a, b, c, d;
    return wider_kernels(2) && __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_AVX512VNNI;
}

const bool HAS_VNNI = has_vnni();
#else
static const Kernels* wider_kernels(int) { return nullptr; }
#endif

const Kernels* supported_kernels(int position) { return position ? wider_kernels(position) : &baseline_kernels; }

}  // namespace covey
