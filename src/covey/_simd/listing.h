// Lists the numbers that pass a test, with no branch on any one of them.

// For each byte, the places of its set bits.
struct BitPlaces {
    int32_t of[256][8] = {};

    constexpr BitPlaces() {
        for (int byte = 0; byte < 256; ++byte)
            for (int bit = 0, found = 0; bit < 8; ++bit)
                if (byte >> bit & 1) of[byte][found++] = bit;
    }
};
constexpr BitPlaces BIT_PLACES;

// `test(i)` gives a bit for each of WIDTH numbers from i. `out` is padded to a multiple of eight. Collecting
// the bits first keeps store addresses independent of loads, which some processors are slow to pass.
template <int WIDTH, class Test>
INLINE Index list_passing(Index count, int32_t* out, Test test) {
    using Eight = VectorOf<int32_t, 8>::Type;
    Index found = 0;
    for (Index start = 0; start < count; start += 1024) {
        uint64_t words[16];
        const Index n_words = (lesser<Index>(1024, count - start) + 63) / 64;
        for (Index word = 0; word < n_words; ++word) {
            const Index first = start + 64 * word, size = lesser<Index>(64, count - first);
            uint64_t bits = 0;
            if (WIDTH < LANES<float> && size == 64)  // shifts by a constant are much the quicker
                _Pragma("GCC unroll 64") for (int i = 0; i < 64; i += WIDTH) bits |= uint64_t(test(first + i)) << i;
            else
                for (Index i = 0; i < size; i += WIDTH) bits |= uint64_t(test(first + i)) << i;
            words[word] = bits & (~uint64_t(0) >> (64 - size));
        }
        for (Index word = 0; word < n_words; ++word) {
            if (!words[word]) continue;
            const Index first = start + 64 * word, size = lesser<Index>(64, count - first);
            uint64_t bits = words[word];
            for (Index i = 0; i < size; i += 8, bits >>= 8) {
                store(out + found, load<Eight>(BIT_PLACES.of[bits & 255]) + int32_t(first + i));
                found += __builtin_popcount(bits & 255);
            }
        }
    }
    return found;
}
