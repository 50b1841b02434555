// Copies between pinned host memory and the device. A copy engine takes longer to start, and cannot report its end.
#include "common.cuh"

constexpr int IN_FLIGHT = 4;

struct Transfer {
    const char* source;
    char* target;
    i64 size, to_host;
    Report report;  // of one word, once the bytes have arrived
};

KERNEL(transfer_bytes, Transfer) {
    const int vectors = (u64(p.source) | u64(p.target)) % 16 ? 0 : p.size / 16, step = grid_threads();
    for (int first = grid_thread(); first < vectors; first += IN_FLIGHT * step) {
        uint4 held[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * step < vectors)
                held[i] = __ldcg(reinterpret_cast<const uint4*>(p.source) + first + i * step);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * step < vectors) reinterpret_cast<uint4*>(p.target)[first + i * step] = held[i];
    }
    for (int byte = 16 * vectors + grid_thread(); byte < p.size; byte += step) p.target[byte] = __ldcg(p.source + byte);
    __syncthreads();
    if (threadIdx.x) return;
    if (p.to_host) __threadfence_system();
    if (!p.report.arrives_last()) return;
    if (p.to_host && gridDim.x > 1) __threadfence_system();
    *p.report.host = 0;
}
