// Copies chosen dense rows into working coordinates, in the layouts that the distance loops read.

// The squared norm of each row of a panel.
template <class T>
INLINE void panel_norms(const T* panel, Index d, T* norms) {
    using V = Vector<T>;
    V total[2] = {};
    for (Index first = 0; first < d; first += RUN) {
        V run[2] = {};
        for (Index j = first; j < lesser(d, first + RUN); ++j)
            UNROLL for (int h = 0; h < 2; ++h) {
                const V value = load<V>(panel + j * PANEL<T> + h * LANES<T>);
                run[h] = mul_add(value, value, run[h]);
            }
        UNROLL for (int h = 0; h < 2; ++h) total[h] += run[h];
    }
    UNROLL for (int h = 0; h < 2; ++h) store(norms + h * LANES<T>, total[h]);
}

// How many leading columns, in fours, can be packed without going through float64: those of plain
// float32 rows whose origin is a float32 too. The result is the same either way.
INLINE Index single_columns(const RowView& view, Frame frame) {
    if (!view.single || view.column_stride != 4 || view.factors) return 0;
    int inexact = float(frame.scale) != frame.scale;
    for (Index j = 0; j < view.d; ++j) inexact |= float(frame.origin[j] * frame.scale) != frame.origin[j] * frame.scale;
    return inexact ? 0 : view.d / 4 * 4;
}

INLINE bool lies_in_columns(const RowView& view) { return view.row_stride == (view.single ? 4 : 8) && !view.factors; }

// How many of the first rows are consecutive.
INLINE Index leading_run(const Index* ids, Index count) {
    Index found = 0;
    while (found < count && ids[found] == ids[0] + found) ++found;
    return found;
}

// How many of the first rows, in whole steps, are side by side in each column.
INLINE Index adjacent_rows(const RowView& view, const Index* ids, Index count, Index step) {
    return lies_in_columns(view) ? leading_run(ids, count) / step * step : 0;
}

// Does the work of `pack` for whole panels of such rows.
template <class Source, class T>
FLATTEN void pack_adjacent(const RowView view, Index first, Index count, Frame frame, T* panels) {
    constexpr Index BAND = 64;  // rows whose panels are written together
    const Index ahead = view.d > 64 ? 16 * view.column_stride : BAND * sizeof(Source);
    for (Index start = 0; start < count; start += BAND)
        for (Index j = 0; j < view.d; ++j) {
            const Source* column = reinterpret_cast<const Source*>(view.data + j * view.column_stride) + first;
            const double origin = frame.origin[j];
            for (Index i = start; i < lesser(start + BAND, count); i += PANEL<T>) {
                __builtin_prefetch(reinterpret_cast<const char*>(column + i) + ahead);
                UNROLL for (int r = 0; r < PANEL<T>; r += 4) {
                    const Quad<double> values = (load_widened<4>(column + i + r) - origin) * frame.scale;
                    store(panels + i * view.d + j * PANEL<T> + r, __builtin_convertvector(values, Quad<T>));
                }
            }
        }
}

// Writes whole panels, repeating the last row as needed, and their norms unless `norms` is null.
template <class T>
FLATTEN void pack(const RowView* view, const Index* ids, Index count, Frame frame, T* panels, T* norms) {
    constexpr int N = sizeof(T) == 4 ? LANES<float> : 4;
    const Index d = view->d, padded = (count + PANEL<T> - 1) / PANEL<T> * PANEL<T>;
    const Index quick = sizeof(T) == 4 ? single_columns(*view, frame) : 0;
    const Index done = adjacent_rows(*view, ids, count, PANEL<T>);
    if (done) (view->single ? pack_adjacent<float, T> : pack_adjacent<double, T>)(*view, ids[0], done, frame, panels);
    with_reader(view, [=](auto reader) {
        for (Index i = done; i < padded; i += N) {
            typename decltype(reader)::Type rows[N];
            UNROLL for (int r = 0; r < N; ++r) rows[r] = reader[ids[lesser(i + r, count - 1)]];
            T* out = panels + (i - i % PANEL<T>) * d + i % PANEL<T>;
            if constexpr (sizeof(T) == 4)
                for (Index j = 0; j < quick; j += 4) {
                    Floats columns[4];
                    const Floats scale = splat<Floats>(float(frame.scale));
                    const auto origin = __builtin_convertvector(point(frame.origin).at(j) * -frame.scale, Quad<float>);
                    across_lanes(columns, [&](int r) { return load<Quad<float>>(rows[r].data + 4 * j); });
                    UNROLL for (int c = 0; c < 4; ++c)
                        store(out + (j + c) * PANEL<T>, mul_add(columns[c], scale, splat<Floats>(origin[c])));
                }
            for_quads(quick, d, [&](Index j, auto read) {
                const Quad<double> origin = read(point(frame.origin));
                typename VectorOf<T, N>::Type columns[4];
                across_lanes(columns, [&](int r) {
                    return __builtin_convertvector((read(rows[r]) - origin) * frame.scale, Quad<T>);
                });
                UNROLL for (int c = 0; c < 4; ++c)
                    if (j + c < d) store(out + (j + c) * PANEL<T>, columns[c]);
            });
        }
    });
    if (norms)
        for (Index i = 0; i < padded; i += PANEL<T>) panel_norms(panels + i * d, d, norms + i);
}

template <class Source, class T>
INLINE void shift_columns_of(const RowView view, Index first, Index count, Frame frame, T* out, Index stride) {
    for (Index j = 0; j < view.d; j += 4) {
        const Source* columns[4];
        double origins[4], scales[4];
        UNROLL for (int c = 0; c < 4; ++c) {
            const Index column = lesser(j + c, view.d - 1);
            columns[c] = reinterpret_cast<const Source*>(view.data + column * view.column_stride) + first;
            origins[c] = frame.origin[column], scales[c] = j + c < view.d ? frame.scale : 0;
        }
        for (Index i = 0; i < count; i += 4) {
            Quad<T> square[4];
            UNROLL for (int c = 0; c < 4; ++c) {
                __builtin_prefetch(reinterpret_cast<const char*>(columns[c] + i) + 16 * view.column_stride);
                const Quad<double> values = (load_widened<4>(columns[c] + i) - origins[c]) * scales[c];
                square[c] = __builtin_convertvector(values, Quad<T>);
            }
            transpose(square);
            UNROLL for (int r = 0; r < 4; ++r) store(out + (i + r) * stride + j, square[r]);
        }
    }
}

// Does the work of `shift` for a multiple of four consecutive rows that lie in columns, by transposing squares.
template <class T>
INLINE void shift_columns(const RowView& view, Index first, Index count, Frame frame, T* out, Index stride) {
    if (view.single) shift_columns_of<float>(view, first, count, frame, out, stride);
    else shift_columns_of<double>(view, first, count, frame, out, stride);
}

// Returns the squared norm of one row. With MOVED, it is that in the frame, and the row is written too.
template <bool MOVED, class Row, class T>
INLINE double shift_row(Row row, Row next, Index d, Frame frame, T* to) {
    constexpr int N = LANES<double> > 4 ? LANES<double> : 4;
    const Point origin = point(frame.origin);
    typename VectorOf<double, N>::Type sums[2] = {};
    Index j = 0;
    for (; j + 2 * N <= d; j += 2 * N) {
        __builtin_prefetch(next.data + j * next.stride);
        UNROLL for (int h = 0; h < 2; ++h) {
            const Index at = j + h * N;
            auto v = row.template at<N>(at);
            if constexpr (MOVED) v = (v - origin.at<N>(at)) * frame.scale;
            if constexpr (MOVED) store(to + at, __builtin_convertvector(v, typename VectorOf<T, N>::Type));
            sums[h] += v * v;
        }
    }
    Quad<double> rest = {};
    for_quads(j, d, [&](Index at, auto read) {
        const Quad<double> v = MOVED ? (read(row) - read(origin)) * frame.scale : read(row);
        if constexpr (MOVED) store(to + at, __builtin_convertvector(v, Quad<T>));
        rest += v * v;
    });
    return sum_lanes(sums[0] + sums[1]) + sum_lanes(rest);
}

// Does the work of `shift` four columns at a time, for short rows, whose own loops would be mostly overhead.
template <class Rows, class T>
INLINE void shift_short(Rows rows, Index first, Index count, Frame frame, T* out, Index stride) {
    for_quads(0, rows.view.d, [&](Index j, auto read) {
        const Quad<double> origin = read(point(frame.origin));
        for (Index i = 0; i < count; ++i) {
            const auto row = rows[first + i];
            __builtin_prefetch(row.data + count * rows.view.row_stride + j * row.stride);
            store(out + i * stride + j, __builtin_convertvector((read(row) - origin) * frame.scale, Quad<T>));
        }
    });
}

// Writes rows one after another, and their squared norms unless `norms` is null. `stride` is at
// least d rounded up to four; the columns past that are left alone.
template <class T>
FLATTEN void shift(const RowView* view, const Index* ids, Index count, Frame frame, T* out, Index stride, T* norms) {
    const Index d = view->d;
    const bool rounds_norms = norms && sizeof(T) == 4;  // if they were taken from `out`
    const Index done = rounds_norms ? 0 : adjacent_rows(*view, ids, count, 4);
    if (done) shift_columns(*view, ids[0], done, frame, out, stride);
    if constexpr (sizeof(T) == 8)
        for (Index i = 0; norms && i < done; ++i) {
            const Point row = point(out + i * stride);
            norms[i] = shift_row<false>(row, row, d, frame, out);
        }
    if (!norms && count && !done && d <= NARROW && leading_run(ids, count) == count)
        return with_reader(view, [=](auto reader) { shift_short(reader, ids[0], count, frame, out, stride); });
    for (Index i = done; i < count; ++i) prefetch_row(*view, ids[i]);
    with_reader(view, [=](auto reader) {
        for (Index i = done; i < count; ++i) {
            const auto next = reader[ids[lesser(i + 1, count - 1)]];
            const double norm = shift_row<true>(reader[ids[i]], next, d, frame, out + i * stride);
            if (norms) norms[i] = T(norm);
        }
    });
}
