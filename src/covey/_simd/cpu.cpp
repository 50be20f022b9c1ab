// Asks the processor which builds it can run. Compiled with baseline instructions only.
#include "kernels.h"

namespace covey {

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

const Kernels* supported_kernels(int position) {
    if (position == 0) return &baseline_kernels;
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return nullptr;
    if (position == 1) return &avx2_kernels;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    if (position == 2 && avx512) return &avx512_kernels;
#endif
    return nullptr;
}

}  // namespace covey
