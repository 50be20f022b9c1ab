// Tests of a group of queries against a tree's boxes and leaves. Both groups and leaves are LEAF
// rows in panels. A NaN, which only overflow can cause, passes every test.

// Unfused and in column order, so that in float64 the sum is the distance itself.
struct PlainSquare : Additive {
    static INLINE Doubles step(Doubles sum, Doubles a, Doubles b) { return sum + (a - b) * (a - b); }
};

// |a - b| ^ power, from parabolas for log2 (good to 0.008) and exp2 (to 0.3%).
struct RoughPower : Additive {
    static constexpr int ROWS = 1;
    float power;

    INLINE Floats step(Floats sum, Floats a, Floats b) const {
        constexpr float ONE = 0x1p23f;
        const auto bulge = [](Ints bits) {
            const Floats part = __builtin_convertvector(bits & 0x7fffff, Floats);
            return part * (ONE - part);
        };
        const Ints bits = (Ints)absolute(a - b);
        const Floats logarithm =
            mul_add(bulge(bits), splat<Floats>(0.3466f / ONE), __builtin_convertvector(bits - 0x3f800000, Floats));
        const Floats raised = mul_add(logarithm, splat<Floats>(power), splat<Floats>(127 * ONE));
        const Floats in_range = lesser(greater(raised, splat<Floats>(ONE)), splat<Floats>(240 * ONE));
        const Ints line = __builtin_convertvector(in_range, Ints);
        return sum + (Floats)(line - __builtin_convertvector(bulge(line) * (0.3431f / ONE), Ints));
    }
};

template <class Op>
INLINE Op operation(const Group&) {
    return {};
}
template <>
INLINE RoughPower operation(const Group& group) {
    return {{}, group.power};
}

// Which queries are within their limits of a box, given as a low and a high for each column.
template <class T, class Op, int COLUMNS>
Lanes box_test(const Group* group, const void* box) {
    using V = Vector<T>;
    const Op op = operation<Op>(*group);
    const Index columns = COLUMNS > 0 ? COLUMNS : group->box_columns;
    const T *sides = static_cast<const T*>(box), *limits = static_cast<const T*>(group->limits);
    Lanes beyond = 0;
    for (int first = 0; first < group->size; first += PANEL<T>) {
        const T* panel = static_cast<const T*>(group->keys) + first * group->columns;
        V sums[2] = {};
        for (Index j = 0; j < columns; ++j)
            UNROLL for (int h = 0; h < 2; ++h) {
                const V key = load<V>(panel + j * PANEL<T> + h * LANES<T>);
                const V nearest = lesser(greater(key, splat<V>(sides[2 * j])), splat<V>(sides[2 * j + 1]));
                sums[h] = op.step(sums[h], key, nearest);
            }
        UNROLL for (int h = 0; h < 2; ++h)
            beyond |= set_lanes(sums[h] > load<V>(limits + first + h * LANES<T>)) << (first + h * LANES<T>);
    }
    return ~beyond;
}

// For each of M queries, which points of one panel are beyond its limit and, with BOTH, their own.
template <class T, class Op, int COLUMNS, bool PRODUCTS, bool BOTH, int M>
INLINE void test_panel(const Group& group, const unsigned* queries, const Group& leaf, int first, Hits* hits,
                       Lanes* beyond) {
    using V = Vector<T>;
    const Index columns = COLUMNS > 0 ? COLUMNS : group.columns;
    const T* rows[M];
    V sums[M][2] = {};
    UNROLL for (int m = 0; m < M; ++m) {
        const unsigned lane = queries[m] % PANEL<T>;
        rows[m] = static_cast<const T*>(group.keys) + (queries[m] - lane) * columns + lane;
        if constexpr (PRODUCTS)
            UNROLL for (int h = 0; h < 2; ++h)
                sums[m][h] = load<V>(leaf.norms + first + h * LANES<T>) + group.norms[queries[m]];
    }
    const T* panel = static_cast<const T*>(leaf.keys) + first * columns;
    sweep<Op, COLUMNS, PANEL<T>>(panel, rows, columns, sums, operation<Op>(group));
    UNROLL for (int m = 0; m < M; ++m) {
        const V own = splat<V>(static_cast<const T*>(group.limits)[queries[m]]);
        UNROLL for (int h = 0; h < 2; ++h) {
            const int at = first + h * LANES<T>;
            const V limit = BOTH ? greater(own, load<V>(static_cast<const T*>(leaf.limits) + at)) : own;
            beyond[m] |= set_lanes(sums[m][h] > limit) << at;
            if constexpr (sizeof(T) == 8) store(hits->values[queries[m]] + at, sums[m][h]);
            else store(hits->totals[queries[m]] + at, sums[m][h]);
        }
    }
}

INLINE const float* halved(const void* values, float* out) {
    UNROLL for (int i = 0; i < LEAF; i += LANES<float>)
        store(out + i, 0.5f * load<Floats>(static_cast<const float*>(values) + i));
    return out;
}

// Writes the points that pass for each `active` query, and returns the queries that have any.
template <class T, class Op, int COLUMNS, bool PRODUCTS, bool BOTH>
FLATTEN Lanes leaf_test(const Group* of_queries, Lanes active, const Group* of_points, Hits* hits) {
    Group group = *of_queries, leaf = *of_points;
    float halves[4][LEAF];
    if constexpr (PRODUCTS) {  // they give half the squared distance; halving in the loop would cost a register
        group.norms = halved(group.norms, halves[0]), group.limits = halved(group.limits, halves[1]);
        leaf.norms = halved(leaf.norms, halves[2]), leaf.limits = BOTH ? halved(leaf.limits, halves[3]) : nullptr;
    }
    const Lanes present = ~Lanes(0) >> (LEAF - leaf.size);
    Lanes any = 0;
    const auto record = [&](unsigned query, Lanes beyond) {
        hits->points[query] = ~beyond & present;
        any |= Lanes((~beyond & present) != 0) << query;
    };
    if constexpr (COLUMNS > 0) {
        for (; active; active &= active - 1) {
            const unsigned query = __builtin_ctz(active);
            Lanes beyond = 0;
            UNROLL for (int first = 0; first < LEAF; first += PANEL<T>)
                test_panel<T, Op, COLUMNS, PRODUCTS, BOTH, 1>(group, &query, leaf, first, hits, &beyond);
            record(query, beyond);
        }
        return any;
    }
    unsigned queries[LEAF];
    Lanes beyond[LEAF];
    int count = 0;
    for (; active; active &= active - 1, ++count) queries[count] = __builtin_ctz(active), beyond[count] = 0;
    const Index panel_bytes = PANEL<T> * group.columns * sizeof(T);
    for (int first = 0; first < LEAF; first += PANEL<T>) {
        // Each panel stays in the first-level cache for all the queries, while the next is fetched.
        const char* next = static_cast<const char*>(leaf.keys) + (first / PANEL<T> + 1) * panel_bytes;
        for (int done = 0, size; done < count; done += size) {
            size = lesser(count - done, Op::ROWS);
            if (Op::ROWS == 6 && (count - done == 7 || count - done == 8)) size = 4;  // two would leave units idle
            if (group.columns > NARROW)
                for (Index at = panel_bytes * done / LEAF; at < panel_bytes * (done + size) / LEAF; at += 64)
                    __builtin_prefetch(next + at, 0, 2);
            with_size<Op::ROWS>(size, [&](auto rows) {
                test_panel<T, Op, COLUMNS, PRODUCTS, BOTH, rows.value>(group, queries + done, leaf, first, hits,
                                                                       beyond + done);
            });
        }
    }
    for (int i = 0; i < count; ++i) record(queries[i], beyond[i]);
    return any;
}

template <class Op, class BoxOp = Op, bool PRODUCTS = false>
INLINE TreeTests screening_tests() {
    return {box_test<float, BoxOp, ONE_RUN>, leaf_test<float, Op, ONE_RUN, PRODUCTS, false>,
            leaf_test<float, Op, ONE_RUN, PRODUCTS, true>};
}

template <class Op>
INLINE TreeTests exact_tests(Index columns) {
    TreeTests tests = {};
    with_columns<1, 4>(columns, [&](auto form) {
        constexpr int COLUMNS = form.value > 0 ? form.value : ONE_RUN;
        tests = {box_test<double, Op, COLUMNS>, leaf_test<double, Op, COLUMNS, false, false>, nullptr};
    });
    return tests;
}

// The tests for float32 keys, which only screen, or for float64 ones, which also give the values.
TreeTests tree_tests(Sum sum, bool single, Index columns) {
    switch (sum) {
        case OF_SQUARES: return single ? screening_tests<SquaredDifference>() : exact_tests<PlainSquare>(columns);
        case OF_GAPS: return single ? screening_tests<AbsoluteDifference>() : exact_tests<AbsoluteDifference>(columns);
        case LARGEST_GAP:
            return single ? screening_tests<LargestDifference>() : exact_tests<LargestDifference>(columns);
        case OF_POWERS: return screening_tests<RoughPower>();
        default: return screening_tests<MinusProduct, SquaredDifference, true>();
    }
}

// out[row * stride + lane] = minus the dot product of a tile's float32 row and a panel's.
void project(const Tile* tile, float* out) {
    const Index stride = tile->out_stride;
    each_vector<MinusProduct, MANY_RUNS, float>(*tile, [=](Index row, Index lane, Floats sums) {
        store(out + row * stride + lane, sums);
    });
}
