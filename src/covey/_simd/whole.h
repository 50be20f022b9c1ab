// Exact products among columns of small whole numbers, such as pixels or counts. Each 32-bit lane of a
// panel holds the 16-bit values of two rows, which x86 multiplies and adds in one instruction.

[[maybe_unused]] constexpr double LARGEST_WHOLE = 2047;  // 512 products of two such numbers fit in 32 bits

// Like `add_product`, for one such panel. The depth counts pairs of rows.
FLATTEN void add_whole_product(const Product* given) {
    const Product product = *given;
    const auto run = [&](auto multiply_add) {
        in_steps<(VECTOR_BYTES == 64 ? 8 : 6)>(0, product.n_rows, [&](Index row, auto height) {
            add_product_tile<int32_t, decltype(height)::value, 2>(product, row, 0, multiply_add);
        });
    };
#if defined(__AVX512F__)
    if (HAS_VNNI)  // written out, as the intrinsic would need a build of its own
        return run([](Ints a, Ints b, Ints sum) {
            __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
            return sum;
        });
#endif
    run([](Ints a, Ints b, Ints sum) { return in_register(add_products(sum, (Shorts)a, (Shorts)b)); });
}

// Like `pack_columns`, about a whole origin. Returns false if a value is not whole, or not within
// LARGEST_WHOLE of the origin, or if the processor gains nothing by such panels.
#if !defined(X86)
bool pack_whole_columns(const RowView*, Index, Index, const double*, void*, Index) { return false; }
#else
FLATTEN bool pack_whole_columns(const RowView* view, Index first, Index count, const double* origin, void* panels,
                                Index panel_size) {
    constexpr int N = LANES<double> > 4 ? LANES<double> : 4;
    constexpr double ROUND = 0x1.8p52;  // adding it leaves the nearest integer in the last bits
    const Index d = view->d, whole = d - d % N;
    bool fits = true;
    with_reader(view, [&](auto reader) {
        // Packs some columns of up to 16 rows, few enough for the hardware to follow.
        const auto take = [&](Index start, Index j, auto read) {
            using V = decltype(read(point(origin)));
            using Bits = decltype(V{} < V{});
            const V centre = read(point(origin)), raised_centre = ROUND - centre;
            Bits faults = {};
            const auto shorts = [&](Index i) {
                const auto row = reader[first + i];
                __builtin_prefetch(row.data + 16 * reader.view.row_stride + j * row.stride);
                const V value = read(row), raised = value + raised_centre;
                faults |= (raised - raised_centre != value) | (absolute(value - centre) > LARGEST_WHOLE);
                return (Bits)raised & 0xffff;
            };
            int32_t* out = static_cast<int32_t*>(panels) + j / PANEL<float> * panel_size + j % PANEL<float>;
            for (Index i = start; i < lesser(start + 16, count); i += 2) {
                const Bits pair = shorts(i) | (i + 1 < count ? shorts(i + 1) << 16 : Bits{});
                using Pairs = typename VectorOf<int32_t, sizeof(V) / 8>::Type;
                store(out + i / 2 * PANEL<float>, __builtin_convertvector(pair, Pairs));
            }
            fits &= sum_lanes(faults) == 0;
        };
        for (Index start = 0; start < count && fits; start += 16) {
            for (Index j = 0; j < whole; j += N) take(start, j, [=](auto row) { return row.template at<N>(j); });
            for_quads(whole, d, [&](Index j, auto read) { take(start, j, read); });
        }
    });
    return fits;
}
#endif
