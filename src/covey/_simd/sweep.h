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
    template <class V>
    static INLINE V merge(V a, V b) { return a + b; }
};

struct Product : Additive {
    static constexpr int ROWS = 6;
    template <class V>
    static INLINE V step(V sum, V a, V b) { return mul_add(a, b, sum); }
};

struct SquaredDifference : Additive {
    template <class V>
    static INLINE V step(V sum, V a, V b) { return mul_add(a - b, a - b, sum); }
};

template <class Op, int M, class T>
INLINE void sweep_run(const T* panel, const T* const (&rows)[M], Index first, Index last,
                      Vector<T> (&out)[M][2]) {
    using V = Vector<T>;
    UNROLL for (int m = 0; m < M; ++m) out[m][0] = out[m][1] = V{};
    Index j = first;
    do {
        const V low = load<V>(panel + j * PANEL<T>), high = load<V>(panel + j * PANEL<T> + LANES<T>);
        UNROLL for (int m = 0; m < M; ++m) {
            const V value = splat<V>(rows[m][j]);
            out[m][0] = Op::step(out[m][0], low, value);
            out[m][1] = Op::step(out[m][1], high, value);
        }
    } while (++j < last);
}

// out[m] = Op over all columns, between rows[m] and each row of the panel.
// LONG must be true when d > RUN.
template <class Op, bool LONG, int M, class T>
INLINE void sweep(const T* panel, const T* const (&rows)[M], Index d, Vector<T> (&out)[M][2]) {
    sweep_run<Op>(panel, rows, 0, LONG ? lesser(d, RUN) : d, out);
    if constexpr (LONG)
        for (Index j = RUN; j < d; j += RUN) {
            Vector<T> run[M][2];
            sweep_run<Op>(panel, rows, j, lesser(d, j + RUN), run);
            UNROLL for (int m = 0; m < M; ++m) {
                out[m][0] = Op::merge(out[m][0], run[m][0]);
                out[m][1] = Op::merge(out[m][1], run[m][1]);
            }
        }
}

// Covers [first, last) with calls `body(start, Constant<size>)`: steps of M, then what is left.
template <int M, class Body>
INLINE void in_steps(Index first, Index last, Body body) {
    for (; first + M <= last; first += M) body(first, Constant<M>{});
    if constexpr (M > 1)
        if (first < last) in_steps<M - 1>(first, last, body);
}
