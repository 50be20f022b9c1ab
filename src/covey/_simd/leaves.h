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
        const Ints line = __builtin_convertvector(lesser(greater(raised, splat<Floats>(ONE)), splat<Floats>(240 * ONE)), Ints);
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
                sums[h] = op.step(sums[h], key, lesser(greater(key, splat<V>(sides[2 * j])), splat<V>(sides[2 * j + 1])));
            }
        UNROLL for (int h = 0; h < 2; ++h)
            beyond |= set_lanes(sums[h] > load<V>(limits + first + h * LANES<T>)) << (first + h * LANES<T>);
    }
    return ~beyond;
}

// Writes, for the next M of the `active` queries, the points that are within the query's limit or,
// with BOTH, their own. Returns the queries that have any.
template <class T, class Op, int COLUMNS, bool PRODUCTS, bool BOTH, int M>
INLINE Lanes test_queries(const Group& group, Lanes& active, const Group& leaf, Hits* hits) {
    using V = Vector<T>;
    constexpr T SHARE = PRODUCTS ? 0.5 : 1;  // products give half the squared distance
    const Index columns = COLUMNS > 0 ? COLUMNS : group.columns;
    unsigned queries[M];
    const T* rows[M];
    Lanes beyond[M] = {}, any = 0;
    UNROLL for (int m = 0; m < M; ++m) {
        const unsigned query = queries[m] = __builtin_ctz(active);
        active &= active - 1;
        rows[m] = static_cast<const T*>(group.keys) + (query - query % PANEL<T>) * columns + query % PANEL<T>;
    }
    for (int first = 0; first < LEAF; first += PANEL<T>) {
        V sums[M][2] = {};
        if constexpr (PRODUCTS)
            UNROLL for (int m = 0; m < M; ++m)
                UNROLL for (int h = 0; h < 2; ++h)
                    sums[m][h] = SHARE * load<V>(leaf.norms + first + h * LANES<T>) + SHARE * group.norms[queries[m]];
        const T* panel = static_cast<const T*>(leaf.keys) + first * columns;
        sweep<Op, COLUMNS, PANEL<T>>(panel, rows, columns, sums, operation<Op>(group));
        UNROLL for (int m = 0; m < M; ++m)
            UNROLL for (int h = 0; h < 2; ++h) {
                const int at = first + h * LANES<T>;
                V limit = splat<V>(SHARE * static_cast<const T*>(group.limits)[queries[m]]);
                if constexpr (BOTH) limit = greater(limit, SHARE * load<V>(static_cast<const T*>(leaf.limits) + at));
                beyond[m] |= set_lanes(sums[m][h] > limit) << at;
                if constexpr (sizeof(T) == 8) store(hits->values[queries[m]] + at, sums[m][h]);
            }
    }
    const Lanes present = ~Lanes(0) >> (LEAF - leaf.size);
    UNROLL for (int m = 0; m < M; ++m) {
        const Lanes points = hits->points[queries[m]] = ~beyond[m] & present;
        any |= Lanes(points != 0) << queries[m];
    }
    return any;
}

template <class T, class Op, int COLUMNS, bool PRODUCTS, bool BOTH>
FLATTEN Lanes leaf_test(const Group* queries, Lanes active, const Group* points, Hits* hits) {
    const Group group = *queries, leaf = *points;
    Lanes any = 0;
    in_steps<(COLUMNS > 0 ? 1 : Op::ROWS)>(0, __builtin_popcount(active), [&](Index, auto size) {
        any |= test_queries<T, Op, COLUMNS, PRODUCTS, BOTH, size.value>(group, active, leaf, hits);
    });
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
        case LARGEST_GAP: return single ? screening_tests<LargestDifference>() : exact_tests<LargestDifference>(columns);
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
