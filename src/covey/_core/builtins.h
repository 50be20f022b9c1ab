// The compiler's atomics and bit counts, under names that Cython can declare.
#pragma once
#include <stdint.h>

namespace covey {

// All are relaxed: they guard single values, and the pool orders everything else between jobs.
template <class T>
inline T load_shared(const T* at) {
    T value;
    __atomic_load(at, &value, __ATOMIC_RELAXED);
    return value;
}

template <class T>
inline void store_shared(T* at, T value) {
    __atomic_store(at, &value, __ATOMIC_RELAXED);
}

template <class T>
inline bool replace_shared(T* at, T expected, T value) {
    return __atomic_compare_exchange(at, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

// Returns the new total.
inline int64_t add_shared(int64_t* at, int64_t value) { return __atomic_add_fetch(at, value, __ATOMIC_RELAXED); }

inline int highest_bit(uint32_t bits) { return 31 - __builtin_clz(bits); }

#if defined(__clang__)  // given the choice, it always spills
#define IN_PLACE "r"
#else
#define IN_PLACE "rm"
#endif

// base + (a < b), in the two instructions that GCC seldom finds.
inline uint64_t add_below(uint64_t base, uint64_t a, uint64_t b) {
#if defined(__x86_64__)
    __asm__("cmpq %2, %1\n\tadcq $0, %0" : "+r"(base) : "r"(a), IN_PLACE(b) : "cc");
    return base;
#else
    return base + (a < b);
#endif
}

}  // namespace covey
