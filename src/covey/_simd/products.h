// The register tile of a matrix product.

template <class T, int ROWS, int VECTORS, class MulAdd>
INLINE void add_product_tile(const Product& product, Index row, Index lane, MulAdd multiply_add) {
    using V = Vector<T>;
    const T* factors[ROWS];
    UNROLL for (int m = 0; m < ROWS; ++m) {
        const Index group = (row + m) >> product.group_bits, member = row + m - (group << product.group_bits);
        factors[m] = opaque(static_cast<const T*>(product.left) + group * product.group_stride + member);
    }
    const T* line = static_cast<const T*>(product.right) + lane;
    const Index step = product.left_step, stride = product.right_stride;
    const T* const end = line + product.depth * stride;
    V sums[ROWS][VECTORS] = {};
    UNROLL for (int m = 0; m < ROWS; ++m)
        UNROLL for (int i = 0; i < VECTORS * LANES<T>; i += 8)
            __builtin_prefetch(product.out + (row + m) * product.out_stride + lane + i);
    Index at = 0;
    do {
        // Wide panels overflow the first cache, and the hardware does not see this stride coming.
        if (VECTOR_BYTES == 64 && VECTORS > 1) __builtin_prefetch(factors[ROWS - 1] + at + 8 * step);
        V values[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; ++v) values[v] = in_register(load<V>(line + v * LANES<T>));
        UNROLL for (int m = 0; m < ROWS; ++m)
            UNROLL for (int v = 0; v < VECTORS; ++v)
                sums[m][v] = multiply_add(values[v], splat<V>(factors[m][at]), sums[m][v]);
        at = opaque(at + step);
    } while ((line += stride) != end);
    UNROLL for (int m = 0; m < ROWS; ++m)
        UNROLL for (int v = 0; v < VECTORS; ++v)
            UNROLL for (int i = 0; i < LANES<T>; i += LANES<double>) {
                double* to = product.out + (row + m) * product.out_stride + lane + v * LANES<T> + i;
                store(to, load<Doubles>(to) + widened(sums[m][v], i));
            }
}

template <class T>
FLATTEN void add_product_of(const Product product) {
    const auto multiply_add = [](Vector<T> a, Vector<T> b, Vector<T> c) { return mul_add(a, b, c); };
    const auto strip = [&](Index first, auto width) __attribute__((always_inline)) {
        constexpr int VECTORS = decltype(width)::value;
        in_steps<(VECTOR_BYTES == 64 ? 8 : VECTORS == 3 ? 4 : 6)>(0, product.n_rows, [&](Index row, auto height) {
            add_product_tile<T, decltype(height)::value, VECTORS>(product, row, first * LANES<T>, multiply_add);
        });
    };
    const Index vectors = (product.n_lanes + LANES<T> - 1) / LANES<T>;
    const Index threes = vectors % 3 == 1 && vectors > 1 ? vectors - 4 : vectors;  // one alone would wait on its sums
    in_steps<3>(0, threes, strip);
    in_steps<2>(threes, vectors, strip);
}

// Adds left @ right to `out`, in whole vectors of lanes. The sum over the depth is in the operands' type.
void add_product(const Product* product, bool single) {
    (single ? add_product_of<float> : add_product_of<double>)(*product);
}

template <class T, int A, int B>
INLINE void add_dots_tile(const Dots dots, Index first_a, Index first_b) {
    using V = Vector<T>;
    const T* a = static_cast<const T*>(dots.a) + first_a * dots.a_stride;
    const T* b = static_cast<const T*>(dots.b) + first_b * dots.b_stride;
    V sums[A][B] = {};
    const auto take = [&](Index at, auto keep) {
        V values[B];
        UNROLL for (int j = 0; j < B; ++j) values[j] = in_register(keep(load<V>(b + j * dots.b_stride + at)));
        UNROLL for (int i = 0; i < A; ++i) {
            const V value = in_register(load<V>(a + i * dots.a_stride + at));
            UNROLL for (int j = 0; j < B; ++j) sums[i][j] = mul_add(value, values[j], sums[i][j]);
        }
    };
    const Index last = dots.length - LANES<T>;
    Index at = 0;
    for (; at < last; at += LANES<T>) take(at, [](V v) { return v; });
    V places;  // the last vector ends with the rows, so it may repeat some columns
    UNROLL for (int i = 0; i < LANES<T>; ++i) places[i] = i;
    take(last, [&](V v) { return places >= T(at - last) ? v : V{}; });
    UNROLL for (int j = 0; j < B; ++j) {
        Quad<T> parts[4] = {};
        UNROLL for (int i = 0; i < A; ++i) parts[i] = fold(sums[i][j]);
        const Quad<T> totals = sum_each(parts);
        UNROLL for (int i = 0; i < A; ++i) dots.out[(first_a + i) * dots.out_stride + first_b + j] += totals[i];
    }
}

template <class T>
FLATTEN void add_dots_of(const Dots dots) {
    in_steps<3>(0, dots.n_b, [=](Index j, auto width) {
        in_steps<4>(0, dots.n_a, [=](Index i, auto height) {
            add_dots_tile<T, decltype(height)::value, decltype(width)::value>(dots, i, j);
        });
    });
}

// Adds a @ b.T to `out`, with the columns across the lanes. It needs no packing, so it suits a side of very few rows.
void add_dots(const Dots* dots, bool single) { (single ? add_dots_of<float> : add_dots_of<double>)(*dots); }

// Adds to `out` what a band of a symmetric matrix, and its mirror image, give to the product with a vector.
// The band starts with its whole square on the diagonal, and `width` is a multiple of its height.
FLATTEN void add_band_product(const double* band, Index stride, Index width, const double* vector, double* out) {
    for (Index first = 0; first < SYMMETRIC_BAND; first += 4) {
        const double* rows = band + first * stride;
        Doubles dots[4] = {}, factors[4];
        UNROLL for (int m = 0; m < 4; ++m) factors[m] = splat<Doubles>(vector[first + m]);
        const auto take = [&](Index j, bool mirrored) {
            const Doubles values = in_register(load<Doubles>(vector + j));
            Doubles sum = load<Doubles>(out + j);
            UNROLL for (int m = 0; m < 4; ++m) {
                const Doubles entries = in_register(load<Doubles>(rows + m * stride + j));
                dots[m] = mul_add(entries, values, dots[m]);
                sum = mul_add(entries, factors[m], sum);
            }
            if (mirrored) store(out + j, sum);
        };
        UNROLL for (Index j = 0; j < SYMMETRIC_BAND; j += LANES<double>) take(j, false);
        for (Index j = SYMMETRIC_BAND; j < width; j += LANES<double>) take(j, true);
        Quad<double> parts[4];
        UNROLL for (int m = 0; m < 4; ++m) parts[m] = fold(dots[m]);
        store(out + first, load<Quad<double>>(out + first) + sum_each(parts));
    }
}

// For up to four rows. Their second reading comes from the cache.
template <int K, class T>
INLINE void add_trip_of_four(const T* start, Index count, Index row_stride, Index d, const double* origin,
                             const double* right, Index stride, double* out) {
    constexpr int N = LANES<double>;
    const Index whole = d - d % N;
    const T* rows[4];
    UNROLL for (int m = 0; m < 4; ++m) rows[m] = start + lesser<Index>(m, count - 1) * row_stride;
    const auto gaps = [&](int m, Index j) { return load_widened<N>(rows[m] + j) - load<Doubles>(origin + j); };
    Doubles dots[K][4] = {};
    for (Index j = 0; j < whole; j += N)
        UNROLL for (int m = 0; m < 4; ++m)
            UNROLL for (int c = 0; c < K; ++c)
                dots[c][m] = mul_add(gaps(m, j), load<Doubles>(right + c * stride + j), dots[c][m]);
    double images[K][4] = {};
    UNROLL for (int c = 0; c < K; ++c)
        UNROLL for (int m = 0; m < 4; ++m) {
            if (m >= count) continue;
            images[c][m] = sum_lanes(dots[c][m]);
            for (Index j = whole; j < d; ++j) images[c][m] += (rows[m][j] - origin[j]) * right[c * stride + j];
            for (Index j = whole; j < d; ++j) out[c * stride + j] += (rows[m][j] - origin[j]) * images[c][m];
        }
    for (Index j = 0; j < whole; j += N) {
        Doubles sums[K];
        UNROLL for (int c = 0; c < K; ++c) sums[c] = load<Doubles>(out + c * stride + j);
        UNROLL for (int m = 0; m < 4; ++m)
            UNROLL for (int c = 0; c < K; ++c) sums[c] = mul_add(gaps(m, j), splat<Doubles>(images[c][m]), sums[c]);
        UNROLL for (int c = 0; c < K; ++c) store(out + c * stride + j, sums[c]);
    }
}

// Adds right @ (rows - origin).T @ (rows - origin) to `out`, for contiguous rows that have no factors.
// `right` and `out` have one or two rows, `stride` apart.
FLATTEN void add_thin_trip(const RowView* view, Index first, Index count, const double* origin, const double* right,
                           Index k, Index stride, double* out) {
    const auto run = [=](const auto* rows) {
        const Index down = view->row_stride / Index(sizeof *rows);
        with_size<2>(k, [&](auto size) {
            for (Index i = 0; i < count; i += 4)
                add_trip_of_four<size.value>(rows + (first + i) * down, count - i, down, view->d, origin, right, stride,
                                             out);
        });
    };
    view->single ? run(reinterpret_cast<const float*>(view->data)) : run(reinterpret_cast<const double*>(view->data));
}

// Eight lanes. Where no register holds them, GCC would keep a vector of that size in memory.
struct Octet {
    Quad<double> low, high;

    INLINE Octet operator+(Octet other) const { return {low + other.low, high + other.high}; }
    INLINE Octet operator*(double factor) const { return {low * factor, high * factor}; }
};

template <>
INLINE Octet load(const void* from) {
    return {load<Quad<double>>(from), load<Quad<double>>(static_cast<const double*>(from) + 4)};
}

INLINE void store(void* to, Octet v) { store(to, v.low), store(static_cast<double*>(to) + 4, v.high); }

// One sparse row times the columns of a matrix that fit in V.
template <class V, class T>
INLINE V thin_dot(const RowView& view, const T* values, Index row, const double* right, Index stride) {
    const auto term = [&](int64_t at) { return load<V>(right + stride * view.indices[at]) * double(values[at]); };
    V sums[4] = {};
    int64_t at = view.indptr[row], end = view.indptr[row + 1];
    for (; at + 4 <= end; at += 4) UNROLL for (int i = 0; i < 4; ++i) sums[i] = sums[i] + term(at + i);
    for (; at < end; ++at) sums[0] = sums[0] + term(at);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Gives `body` the stored values, and the longest vector of 1, 2, 4 or 8 lanes that divides the width.
template <class Body>
INLINE void with_thin_vector(const RowView& view, Index width, Body body) {
    const auto run = [&](const auto* values) {
        if (width == 1) body(values, double{});
        else if (width == 2) body(values, VectorOf<double, 2>::Type{});
        else if (width % 8) body(values, Quad<double>{});
        else body(values, Octet{});
    };
    view.single ? run(reinterpret_cast<const float*>(view.data)) : run(reinterpret_cast<const double*>(view.data));
}

// Consecutive sparse rows times a matrix of 1, 2 or 4 columns, for which `sparse_dots` would wait on its one sum.
FLATTEN void thin_sparse_dots(const RowView* rows, Index first, Index count, const double* right, Index width,
                              double* out) {
    const RowView view = *rows;
    with_thin_vector(view, width, [=](const auto* values, auto zero) {
        constexpr Index WIDTH = sizeof zero / sizeof(double);
        for (Index i = 0; i < count; ++i) {
            const double factor = view.factors ? view.factors[first + i] : 1;
            store(out + i * WIDTH, thin_dot<decltype(zero)>(view, values, first + i, right, WIDTH) * factor);
        }
    });
}

// Adds rows.T @ (rows @ right + offset) to `out`, for consecutive sparse rows that have no factors.
// The width is 1, 2 or a multiple of 4.
FLATTEN void add_sparse_trip(const RowView* rows, Index first, Index count, const double* right, Index width,
                             const double* offset, double* out) {
    const RowView view = *rows;
    with_thin_vector(view, width, [=](const auto* values, auto zero) {
        using V = decltype(zero);
        for (Index row = first; row < first + count; ++row)
            for (Index lane = 0; lane < width; lane += sizeof(V) / sizeof(double)) {
                const V image = thin_dot<V>(view, values, row, right + lane, width) + load<V>(offset + lane);
                for (int64_t at = view.indptr[row], end = view.indptr[row + 1]; at < end; ++at) {
                    double* to = out + width * view.indices[at] + lane;
                    store(to, load<V>(to) + image * double(values[at]));
                }
            }
    });
}

// With both sizes known, the compiler puts the rows across the lanes. It rounds as the float64 tile does.
template <int D, int K, class T>
INLINE void tiny_product_of(const T* __restrict rows, Index down, Index across, Index count,
                            const double* __restrict origin, const double* __restrict right,
                            const double* __restrict offset, T* __restrict out) {
    for (Index i = 0; i < count; ++i)
        UNROLL for (int c = 0; c < K; ++c) {
            double sum = 0;
            UNROLL for (int j = 0; j < D; ++j)
                sum = mul_add(rows[i * down + j * across] - origin[j], right[j * K + c], sum);
            out[i * K + c] = T(sum + offset[c]);
        }
}

// Writes (rows - origin) @ right + offset in the type of the rows, which are in C or Fortran order.
FLATTEN void tiny_product(const RowView* view, Index first, Index count, const double* origin, const double* right,
                          Index k, const double* offset, void* out) {
    const auto run = [&](auto* result) {
        constexpr Index SIZE = sizeof *result;
        const auto rows = (decltype(result))(view->data + first * view->row_stride);
        const Index across = view->column_stride / SIZE;
        with_size<TINY>(view->d, [&](auto depth) {
            with_size<TINY>(k, [&](auto width) {
                constexpr int D = decltype(depth)::value, K = decltype(width)::value;
                if (across == 1) tiny_product_of<D, K>(rows, D, 1, count, origin, right, offset, result);
                else tiny_product_of<D, K>(rows, 1, across, count, origin, right, offset, result);
            });
        });
    };
    view->single ? run(static_cast<float*>(out)) : run(static_cast<double*>(out));
}

// Writes the squares of some dense rows, and fetches the next ones. `stride` is a multiple of four.
FLATTEN void square_rows(const RowView* view, Index first, Index count, double* out, Index stride) {
    const Index d = view->d;
    with_reader(view, [=](auto reader) {
        for (Index i = 0; i < count; ++i) {
            const auto row = reader[first + i], next = reader[lesser(first + i + 2, reader.view.n - 1)];
            for_quads(0, d, [&](Index j, auto read) {
                __builtin_prefetch(next.data + j * next.stride);
                store(out + i * stride + j, read(row) * read(row));
            });
        }
    });
}

template <class T>
INLINE void pack_columns_of(const RowView& view, Index first, Index count, const double* origin, T* panels,
                            Index panel_size) {
    using V = Vector<T>;
    const Index done = lies_in_columns(view) ? count / 4 * 4 : 0;
    for (Index j = 0; done && j < view.d; j += PANEL<T>) {
        RowView part = view;
        part.data += j * view.column_stride, part.d = lesser(Index(PANEL<T>), view.d - j);
        shift_columns(part, first, done, {origin + j, 1}, panels + j / PANEL<T> * panel_size, PANEL<T>);
    }
    const bool plain = view.column_stride == sizeof(T) && view.single == (sizeof(T) == 4);
    const Index d = view.d, whole = plain ? d - d % PANEL<T> : 0;
    for (Index start = 0; start < count; start += 8)  // few enough rows for the hardware to follow
        for (Index j = 0; j < whole; j += LANES<T>) {
            V centre;
            UNROLL for (int c = 0; c < LANES<T>; ++c) centre[c] = T(origin[j + c]);
            T* out = panels + j / PANEL<T> * panel_size + j % PANEL<T>;
            for (Index i = start; i < lesser(start + 8, count); ++i) {
                const char* at = view.data + (first + i) * view.row_stride + j * sizeof(T);
                __builtin_prefetch(at + 8 * view.row_stride);
                store(out + i * PANEL<T>, load<V>(at) - centre);
            }
        }
    with_reader(&view, [=](auto reader) {
        for (Index start = done; start < count; start += 16)
            for_quads(whole, d, [&](Index j, auto read) {
                T* out = panels + j / PANEL<T> * panel_size + j % PANEL<T>;
                for (Index i = start; i < lesser(start + 16, count); ++i)
                    store(out + i * PANEL<T>,
                          __builtin_convertvector(read(reader[first + i]) - read(point(origin)), Quad<T>));
            });
    });
}

// Copies dense rows, less the origin, into panels of columns, which are `panel_size` apart and stored row by row.
// For float32 panels, the origin is a float32.
FLATTEN void pack_columns(const RowView* view, Index first, Index count, const double* origin, bool single,
                          void* panels, Index panel_size) {
    if (single) pack_columns_of(RowView(*view), first, count, origin, static_cast<float*>(panels), panel_size);
    else pack_columns_of(RowView(*view), first, count, origin, static_cast<double*>(panels), panel_size);
}
