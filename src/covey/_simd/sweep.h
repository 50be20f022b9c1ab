// The register tile under every distance loop: one panel against a few rows.
// A panel is two vectors of rows, stored column by column.

template <class T>
constexpr int PANEL = 2 * LANES<T>;

// Long sums restart every RUN columns, which keeps their rounding error near that of one run.
constexpr Index RUN = 64;

// The most roundings that any term of a sum over `d` columns goes through.
INLINE float depth(Index d) { return d <= RUN ? d : RUN + d / RUN + 1; }

struct Additive {
    static constexpr int ROWS = 4;  // against one panel; more would spill registers
    static constexpr Index STEPS = RUN;
    template <class V>
    static INLINE V merge(V a, V b) { return a + b; }
};

struct MinusProduct : Additive {
    static constexpr int ROWS = 6;
    template <class V>
    static INLINE V step(V sum, V a, V b) { return mul_sub(a, b, sum); }
};

struct SquaredDifference : Additive {
    template <class V>
    static INLINE V step(V sum, V a, V b) { return mul_add(a - b, a - b, sum); }
};

// A row's values are STEP apart: 1 as `shift` writes them, and PANEL as `pack` does.
template <class Op, int STEP = 1, int M, class T>
INLINE void take_column(const T* panel, const T* const (&rows)[M], Index j, Vector<T> (&sums)[M][2], Op op = {}) {
    using V = Vector<T>;
    const V low = in_register(load<V>(panel + j * PANEL<T>));
    const V high = in_register(load<V>(panel + j * PANEL<T> + LANES<T>));
    UNROLL for (int m = 0; m < M; ++m) {
        const V value = splat<V>(rows[m][j * STEP]);
        sums[m][0] = op.step(sums[m][0], low, value);
        sums[m][1] = op.step(sums[m][1], high, value);
    }
}

template <class Op, int STEP = 1, int M, class T>
INLINE void sweep_run(const T* panel, const T* const (&rows)[M], Index j, Index last, Vector<T> (&sums)[M][2],
                      Op op = {}) {
    do take_column<Op, STEP>(panel, rows, j, sums, op);
    while (++j < last);
}

// What a loop is compiled for: an exact number of columns, or one of these.
constexpr int ONE_RUN = 0, MANY_RUNS = -1;

// Takes all columns into sums[m], between rows[m] and each row of the panel.
template <class Op, int COLUMNS, int STEP = 1, int M, class T>
INLINE void sweep(const T* panel, const T* const (&rows)[M], Index d, Vector<T> (&sums)[M][2], Op op = {}) {
    if constexpr (COLUMNS > 0) {
        UNROLL for (int j = 0; j < COLUMNS; ++j) take_column<Op, STEP>(panel, rows, j, sums, op);
    } else if constexpr (COLUMNS == ONE_RUN) {
        sweep_run<Op, STEP>(panel, rows, 0, d, sums, op);
    } else {
        for (Index j = 0; j < d; j += Op::STEPS) {
            Vector<T> run[M][2] = {};
            sweep_run<Op, STEP>(panel, rows, j, lesser(d, j + Op::STEPS), run, op);
            keep_in_memory(sums);
            UNROLL for (int m = 0; m < M; ++m)
                UNROLL for (int h = 0; h < 2; ++h) sums[m][h] = Op::merge(sums[m][h], run[m][h]);
        }
    }
}

// Calls `body(Constant<COLUMNS>)` with the form for `d` columns: exact from FIRST to LAST, where
// a loop would cost as much as its body.
template <int FIRST, int LAST, class Body>
INLINE void with_columns(Index d, Body body) {
    if constexpr (FIRST <= LAST) d == FIRST ? body(Constant<FIRST>{}) : with_columns<FIRST + 1, LAST>(d, body);
    else d <= RUN ? body(Constant<ONE_RUN>{}) : body(Constant<MANY_RUNS>{});
}

// Calls `body(Constant<size>)`, for a size from 1 to M.
template <int M, class Body>
INLINE void with_size(Index size, Body body) {
    if constexpr (M > 1)
        if (size < M) return with_size<M - 1>(size, body);
    body(Constant<M>{});
}

// Covers [first, last) with calls `body(start, Constant<size>)`: steps of M, then what is left.
template <int M, class Body>
INLINE void in_steps(Index first, Index last, Body body) {
    for (; first + M <= last; first += M) body(first, Constant<M>{});
    if constexpr (M > 1)
        if (first < last) in_steps<M - 1>(first, last, body);
}
