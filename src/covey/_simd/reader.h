// Reads the rows of a dense RowView as float64, whatever their type and strides.

#if defined(__AVX2__)
INLINE Quad<double> load_first(const double* from, Index count) {
    return _mm256_maskload_pd(from, (__m256i)(Quad<int64_t>{0, 1, 2, 3} < count));
}
INLINE Quad<double> load_first(const float* from, Index count) {
    return _mm256_cvtps_pd(_mm_maskload_ps(from, (__m128i)(Quad<int32_t>{0, 1, 2, 3} < int32_t(count))));
}
#endif

template <class T, bool CONTIGUOUS, bool SCALED>
struct Row {
    const char* data;
    Index stride;
    double factor;

    INLINE const char* address(Index j) const { return data + j * (CONTIGUOUS ? Index(sizeof(T)) : stride); }
    INLINE double raw(Index j) const { return load<T>(address(j)); }

    template <int N = 4>
    INLINE auto at(Index j) const {
        typename VectorOf<double, N>::Type v;
        if constexpr (CONTIGUOUS) v = load_widened<N>(reinterpret_cast<const T*>(data) + j);
        else UNROLL for (int i = 0; i < N; ++i) v[i] = raw(j + i);
        return SCALED ? v * factor : v;
    }

    // The last one to three columns, padded with zeros.
    INLINE Quad<double> tail(Index j, Index count) const {
#if defined(__AVX2__)
        if constexpr (CONTIGUOUS) {
            const Quad<double> v = load_first(reinterpret_cast<const T*>(data) + j, count);
            return SCALED ? v * factor : v;
        }
#endif
        const Quad<double> v = count == 1   ? Quad<double>{raw(j), 0, 0, 0}
                               : count == 2 ? Quad<double>{raw(j), raw(j + 1), 0, 0}
                                            : Quad<double>{raw(j), raw(j + 1), raw(j + 2), 0};
        return SCALED ? v * factor : v;
    }
};

using Point = Row<double, true, false>;
INLINE Point point(const double* values) { return {reinterpret_cast<const char*>(values), 0, 1}; }

template <class T, bool CONTIGUOUS, bool SCALED>
struct Reader {
    using Type = Row<T, CONTIGUOUS, SCALED>;
    RowView view;

    INLINE Type operator[](Index i) const {
        const double factor = SCALED && view.factors ? view.factors[i] : 1.0;
        return {view.data + i * view.row_stride, view.column_stride, factor};
    }
};

// Rows picked by index defeat the hardware's prefetcher.
INLINE void prefetch_row(const RowView& view, Index row) {
    const char* start = view.data + row * view.row_stride;
    __builtin_prefetch(start);
    __builtin_prefetch(start + (view.d - 1) * view.column_stride);
}

// Asks for the rows that come next a few at a time, so that they arrive during other work.
struct Prefetcher {
    const RowView* view;
    const Index* ids;
    Index count;

    INLINE Prefetcher(const RowView* view, const Index* ids, Index count) : view(view), ids(ids), count(count) {
        const bool close_together = count && (ids[count - 1] - ids[0]) * view->row_stride < 64 * count;
        if (close_together && ids[count - 1] >= ids[0]) this->count = 0;  // the hardware sees those coming
    }

    INLINE void fetch(Index rows) {
        const Index bytes = view->column_stride <= 8 ? view->d * view->column_stride : 0;
        for (; rows && count; --rows, --count, ++ids) {
            prefetch_row(*view, *ids);
            const char* start = view->data + *ids * view->row_stride;
            for (Index at = 64; at < bytes - 16; at += 64) __builtin_prefetch(start + at);
        }
    }
};

template <class T, class Body>
INLINE void with_typed_reader(const RowView& view, Body body) {
    if (view.column_stride != sizeof(T)) body(Reader<T, false, true>{view});
    else if (view.factors) body(Reader<T, true, true>{view});
    else body(Reader<T, true, false>{view});
}

// Calls `body(reader)` with the reader that suits `view`.
template <class Body>
INLINE void with_reader(const RowView* view, Body body) {
    if (view->single) with_typed_reader<float>(*view, body);
    else with_typed_reader<double>(*view, body);
}

// Calls `body(j, read)` for each four columns; `read(row)` gives them, padded with zeros.
template <class Body>
INLINE void for_quads(Index first, Index d, Body body) {
    Index j = first;
    for (; j + 4 <= d; j += 4) body(j, [j](auto row) { return row.at(j); });
    if (j < d) body(j, [j, d](auto row) { return row.tail(j, d - j); });
}

INLINE double sparse_value(const RowView& view, int64_t position) {
    return view.single ? load<float>(view.data + 4 * position) : load<double>(view.data + 8 * position);
}
