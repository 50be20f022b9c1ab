// Sends a whole slice of rows through a tree at once, as sets with a bit for each row.
// Row r is bit r / SET_BYTES of byte r % SET_BYTES.

constexpr int SET_BYTES = SLICE / 8;
using RowSet = VectorOf<uint64_t, SET_BYTES / 8>::Type;

// Makes each set the union of itself and those after it.
void unite_sets(uint8_t* sets, Index count) {
    RowSet all = {};
    while (count--) store(sets + count * SET_BYTES, all |= load<RowSet>(sets + count * SET_BYTES));
}

// Transposes, within each byte, the 8 x 8 bits of eight sets.
INLINE void transpose_bits(RowSet (&sets)[8]) {
    constexpr uint64_t LOW_HALVES[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    UNROLL for (int stage = 0; stage < 3; ++stage)
        UNROLL for (int i = 0; i < 8; ++i) {
            const int step = 1 << stage;
            if (i & step) continue;
            const RowSet swapped = ((sets[i] >> step) ^ sets[i + step]) & LOW_HALVES[stage];
            sets[i + step] ^= swapped, sets[i] ^= swapped << step;
        }
}

// Takes a tree's top eight levels, of `widths` cuts each, and writes a byte for each row whose bit l
// says that it went right at level l.
void path_codes(const uint8_t* sets, const Cut* cuts, const uint8_t* widths, uint8_t* codes) {
    RowSet arrivals[2 * 255 + 1], turns[8];  // the root's rows, then those left and right of each cut
    RowSet* next = arrivals;
    *next++ = ~RowSet{};
    UNROLL for (int level = 0; level < 8; ++level) {
        RowSet turn = {};
        for (const Cut* end = cuts + widths[level]; cuts < end; ++cuts) {
            const RowSet here = arrivals[cuts->arrival];
            const RowSet right = here & load<RowSet>(sets + Index(cuts->set) * SET_BYTES);
            *next++ = here ^ right, *next++ = right;
            turn |= right;
        }
        turns[level] = turn;
    }
    transpose_bits(turns);
    UNROLL for (int i = 0; i < 8; ++i) store(codes + i * SET_BYTES, turns[i]);
}
