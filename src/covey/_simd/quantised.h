// Screening of wide rows in 16-bit integers: half the bytes of float32, and twice the products
// an instruction. The integer products are exact, so the error is that of rounding the rows.

using Shorts = Vector<int16_t>;

// Lane i gains a[2i] b[2i] + a[2i+1] b[2i+1], or on Arm two other products.
INLINE Ints add_products(Ints sum, Shorts a, Shorts b) {
#if defined(X86)
    using Raw = Vector<long long>;
    return sum + (Ints)X86(madd_epi16)((Raw)a, (Raw)b);
#elif defined(__aarch64__)
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(a), vget_low_s16(b)), a, b);
#else
    UNROLL for (int i = 0; i < LANES<float>; ++i) sum[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
    return sum;
#endif
}

// Rounds the rows of a table, whose stride is a multiple of 32 padded with zeros, to integers of
// length 32,000. By Cauchy-Schwarz no dot product of two such rows overflows, for d below 2^28.
void quantise(const Table* table, Index count, int16_t* out, Rounding* roundings) {
    constexpr int N = LANES<float>;
    constexpr float ROUND = 0x1.8p23f;  // adding it leaves the nearest integer in the last bits
    const Index stride = table->stride;
    for (Index i = 0; i < count; ++i, out += stride) {
        const float* row = table->values + i * stride;
        const float norm = table->norms[i], length = __builtin_sqrtf(norm + UNDERFLOW);
        if (!(norm < TOO_LARGE)) {
            __builtin_memset(out, 0, stride * sizeof *out);
            roundings[i] = {0, 0, INFINITE};
            continue;
        }
        const float unit = length / 32000, factor = 1 / unit;
        Floats lost[2] = {};
        for (Index j = 0; j < stride; j += 2 * N)
            UNROLL for (int h = 0; h < 2; ++h) {
                const Floats exact = load<Floats>(row + j + h * N) * factor, raised = exact + ROUND;
                const Floats dropped = exact - (raised - ROUND);
                lost[h] = mul_add(dropped, dropped, lost[h]);
                store(out + j + h * N, __builtin_convertvector((Ints)raised, VectorOf<int16_t, N>::Type));
            }
        Ints squares = {};
        for (Index j = 0; j < stride; j += 2 * N)
            squares = add_products(squares, load<Shorts>(out + j), load<Shorts>(out + j));
        const float error = __builtin_sqrtf(sum_lanes(lost[0] + lost[1])) * (1 + stride * ROUNDOFF);
        roundings[i] = {unit, float(sum_lanes(squares) * unit * unit), error * unit + 6 * ROUNDOFF * length};
    }
}

// The dot products of M rows with four consecutive centres, with columns across the lanes.
template <int M>
INLINE void dots_with_four(const int16_t* const (&rows)[M], const int16_t* centres, Index stride,
                           Quad<int32_t>* out) {
    Ints sums[M][4] = {};
    Index j = 0;
    do {
        Shorts values[M];
        UNROLL for (int m = 0; m < M; ++m) values[m] = in_register(load<Shorts>(rows[m] + j));
        UNROLL for (int c = 0; c < 4; ++c) {
            const Shorts centre = in_register(load<Shorts>(centres + c * stride + j));
            UNROLL for (int m = 0; m < M; ++m) sums[m][c] = add_products(sums[m][c], values[m], centre);
        }
    } while ((j += LANES<int16_t>) < stride);
    UNROLL for (int m = 0; m < M; ++m) {
        Quad<int32_t> folded[4] = {fold(sums[m][0]), fold(sums[m][1]), fold(sums[m][2]), fold(sums[m][3])};
        out[m] = sum_each(folded);
    }
}

// For rows[ids]: the member of a group that seems nearest, with bounds on the distances. The
// group is `size` consecutive centres from `first`, a multiple of four of them.
void nearest_in_group(const Quantised* rows, const int32_t* ids, Index count, const Quantised* centres,
                      Index first, Index size, GroupHit* hits) {
    using Q = Quad<float>;
    using Keys = Quad<int32_t>;
    const Index stride = rows->stride;
    const Rounding* members = centres->roundings + first;
    float largest_error = 0;
    for (Index c = 0; c < size; ++c) largest_error = greater(largest_error, members[c].error);
    const ErrorModel model = error_model(false, 4, TOO_LARGE);

    for (Index start = 0; start < count; start += 4) {
        const Index n = lesser<Index>(4, count - start);
        const int16_t* from[4];
        Q unit, norm, error;
        UNROLL for (int r = 0; r < 4; ++r) {
            const Index id = ids[lesser(start + r, count - 1)];
            from[r] = rows->values + id * stride;
            unit[r] = 2 * rows->roundings[id].unit, norm[r] = rows->roundings[id].norm;
            error[r] = rows->roundings[id].error + largest_error;
        }
        BestTwo<Q> found;
        Keys member = {};
        for (Index c = 0; c < size; c += 4) {
            Keys dots[4] = {};
            in_steps<2>(0, n, [&](Index r, auto height) {
                const int16_t* some[height.value];
                UNROLL for (int m = 0; m < height.value; ++m) some[m] = from[r + m];
                dots_with_four(some, centres->values + (first + c) * stride, stride, dots + r);
            });
            transpose(dots);
            UNROLL for (int q = 0; q < 4; ++q) {
                const Q product = __builtin_convertvector(dots[q], Q) * unit * members[c + q].unit;
                const Q key = (norm + members[c + q].norm) - product;
                member = key < found.best ? splat<Keys>(int32_t(c + q)) : member;
                found.offer(key);
            }
        }
        const Q best = greater(found.best, Q{}), second = greater(found.second, Q{});
        Q fields[4] = {(Q)member, model.upper(best, norm, error), model.lower(best, norm, error),
                       model.lower(second, norm, error)};
        transpose(fields);
        UNROLL for (int r = 0; r < 4; ++r) store(hits + start + r, fields[r]);
    }
}

// For each of `lanes`, writes `unit` times the squared distance between rounded rows: `query` and ids[lane].
void rounded_squares(const Quantised* queries, Index query, const Quantised* points, const int32_t* ids, Lanes lanes,
                     double unit, double* out) {
    constexpr int N = LANES<int16_t>, M = 32 / N;
    const Index stride = points->stride;
    const int16_t* from = queries->values + query * stride;
    const Rounding own = queries->roundings[query];
    for (; lanes; lanes &= lanes - 1) {
        const int32_t id = ids[__builtin_ctz(lanes)];
        const Lanes rest = lanes & (lanes - 1);
        const int16_t* next = points->values + ids[__builtin_ctz(rest ? rest : lanes)] * stride;
        const int16_t* to = points->values + id * stride;
        Ints sums[M] = {};
        for (Index j = 0; j < stride; j += M * N) {
            __builtin_prefetch(next + j);
            UNROLL for (int m = 0; m < M; ++m)
                sums[m] = add_products(sums[m], load<Shorts>(from + j + m * N), load<Shorts>(to + j + m * N));
        }
        UNROLL for (int m = 1; m < M; ++m) sums[0] += sums[m];
        const Quad<int32_t> quad = fold(sums[0]);
        const Rounding other = points->roundings[id];
        const double product = double((quad[0] + quad[1]) + (quad[2] + quad[3])) * own.unit * other.unit;
        out[__builtin_ctz(lanes)] = greater(double(own.norm) + other.norm - 2 * product, 0.0) * unit;
    }
}
