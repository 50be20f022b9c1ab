// Shortest paths from SOURCES nodes at once.

// Takes the `stale` nodes in the given order, forwards or backwards, and shortens their lengths by way of their
// neighbours, which then become stale. Returns whether any length changed.
bool relax(const Network* given, const int32_t* order, bool backwards, uint8_t* stale, double* lengths) {
    constexpr int N = LANES<double>, M = SOURCES / N;
    const Network network = *given;
    bool changed = false;
    for (Index i = 0; i < network.n; ++i) {
        const Index node = order[backwards ? network.n - 1 - i : i];
        if (!stale[node]) continue;
        stale[node] = 0;
        const int64_t first = network.starts[node], last = network.starts[node + 1];
        double* own = lengths + node * SOURCES;
        Doubles best[M];
        UNROLL for (int v = 0; v < M; ++v) best[v] = load<Doubles>(own + v * N);
        for (int64_t at = first; at < last; ++at) {
            const double* other = lengths + Index(network.targets[at]) * SOURCES;
            UNROLL for (int v = 0; v < M; ++v)
                best[v] = lesser(load<Doubles>(other + v * N) + network.lengths[at], best[v]);
        }
        Longs shorter = {};
        UNROLL for (int v = 0; v < M; ++v) shorter |= best[v] < load<Doubles>(own + v * N);
        if (!set_lanes(shorter)) continue;
        changed = true;
        UNROLL for (int v = 0; v < M; ++v) store(own + v * N, best[v]);
        for (int64_t at = first; at < last; ++at) stale[network.targets[at]] = 1;
    }
    return changed;
}
