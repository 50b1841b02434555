// Types and block-wide primitives. CUB's are not used: its headers add two seconds to every first call.
// The host defines THREADS and SHARED_BYTES for every module.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;
using u128 = unsigned __int128;

template <int Bytes> struct UnsignedOf;
template <> struct UnsignedOf<1> {
    using Type = u8;
};
template <> struct UnsignedOf<2> {
    using Type = u16;
};
template <> struct UnsignedOf<4> {
    using Type = u32;
};
template <> struct UnsignedOf<8> {
    using Type = u64;
};
template <> struct UnsignedOf<16> {
    using Type = u128;
};
template <int Bytes> using Unsigned = typename UnsignedOf<Bytes>::Type;

#define DEVICE __device__ __forceinline__
#ifdef __CUDACC__
extern __shared__ uint4 shared_memory[];
// Every kernel takes one struct of 64-bit fields, which the host packs in order. Its registers are
// limited so that `resident` threads fit a multiprocessor; sm_75 holds no more than 1024.
#if __CUDA_ARCH__ < 800
#define RESIDENT(threads) 1024
#else
#define RESIDENT(threads) (threads)
#endif
// From sm_90 on, a kernel is launched while the one before it runs, and must first wait for that to end.
DEVICE void take_turn() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
DEVICE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }
#define KERNEL_OF(resident, name, Parameters)                                           \
    DEVICE void name##_in_turn(const Parameters& p);                                    \
    extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT(resident) / THREADS) \
        name(const __grid_constant__ Parameters p) {                                    \
        take_turn(), name##_in_turn(p);                                                 \
    }                                                                                   \
    DEVICE void name##_in_turn(const Parameters& p)
#endif
#define KERNEL(name, Parameters) KERNEL_OF(1024, name, Parameters)

constexpr int WARPS = THREADS / 32;
constexpr u32 ALL_LANES = 0xffffffffu;

template <typename T> DEVICE T& shared() {
    static_assert(sizeof(T) <= SHARED_BYTES, "the host must ask for more shared memory");
    return *reinterpret_cast<T*>(shared_memory);
}

template <typename T> DEVICE T least(T a, T b) { return b < a ? b : a; }
template <typename T> DEVICE T greatest(T a, T b) { return a < b ? b : a; }

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return threadIdx.x / 32; }
DEVICE u32 lanes_below() { return (1u << lane()) - 1; }
DEVICE i64 grid_thread() { return i64(blockIdx.x) * THREADS + threadIdx.x; }
DEVICE i64 grid_threads() { return i64(gridDim.x) * THREADS; }

// The whole number of tiles that each of `parts` must take to cover `total`.
DEVICE i64 share_of(i64 total, i64 parts, i64 tile) { return (total + parts * tile - 1) / (parts * tile) * tile; }

// Streams past the L2 cache's other contents, such as a table.
template <typename T> DEVICE T load_once(const T* at) {
    if constexpr (sizeof(T) <= 8) return __ldcs(at);
    else return *at;
}

DEVICE int bit_length(u32 x) { return 32 - __clz(x); }
DEVICE int bit_length(u64 x) { return 64 - __clzll(x); }
DEVICE int bit_length(u128 x) { return x >> 64 ? 64 + bit_length(u64(x >> 64)) : bit_length(u64(x)); }

DEVICE u32 shuffle_xor(u32 x, int lanes) { return __shfl_xor_sync(ALL_LANES, x, lanes); }
DEVICE u64 shuffle_xor(u64 x, int lanes) { return __shfl_xor_sync(ALL_LANES, x, lanes); }
DEVICE u128 shuffle_xor(u128 x, int lanes) {
    const u64 high = shuffle_xor(u64(x >> 64), lanes);
    return u128(high) << 64 | shuffle_xor(u64(x), lanes);
}

// A bijection in which every input bit reaches the high bits.
DEVICE u64 mix_bits(u64 x) {
    x *= 0x9E3779B97F4A7C15ull;
    return (x ^ x >> 32) * 0xD6E8FEB86659FD93ull;
}

struct Divider {  // see fastsel/divider.pxi
    u64 radix, reciprocal, shift;

    // Removes the lowest digit of a number below 2^63, and returns it.
    DEVICE u64 take_digit(u64& number) const {
        const u64 whole = number;
        number = __umul64hi(2 * whole, reciprocal) >> shift;
        return whole - number * radix;
    }
};

struct Starts {  // of runs, in 32 bits where those will do
    void* data;
    i64 wide;

    DEVICE void set(i64 run, i64 start) const {
        if (wide) static_cast<i64*>(data)[run] = start;
        else static_cast<u32*>(data)[run] = start;
    }
    DEVICE i64 operator[](i64 run) const {
        return wide ? load_once(static_cast<i64*>(data) + run) : load_once(static_cast<u32*>(data) + run);
    }
};

// The same pseudo-random position below `count` for the same seed.
DEVICE i64 random_below(u64 seed, i64 count) { return __umul64hi(mix_bits(seed + 1), count); }

// A random position in each of `draws` equal stretches. No two draws meet, if there are enough positions.
struct Strata {
    i64 length, stretch, longer;

    DEVICE Strata(i64 length, i64 draws) : length(length), stretch(length / draws), longer(length - stretch * draws) {}
    DEVICE i64 position(i64 draw) const {
        return least(draw * stretch + least(draw, longer) + random_below(draw, stretch), length - 1);
    }
};

template <typename T> DEVICE T warp_least(T x) {
#pragma unroll
    for (int lanes = 16; lanes; lanes /= 2) x = least(x, shuffle_xor(x, lanes));
    return x;
}

template <typename T> DEVICE T warp_inclusive_sum(T x) {
#pragma unroll
    for (int lanes = 1; lanes < 32; lanes *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, x, lanes);
        if (lane() >= lanes) x += below;
    }
    return x;
}

// A barrier must separate two calls with the same `warp_sums`; the same holds for `block_extremes`.
template <typename T> DEVICE T block_exclusive_sum(T x, T* warp_sums, T& total) {
    const T inclusive = warp_inclusive_sum(x);
    if (lane() == 31) warp_sums[warp()] = inclusive;
    __syncthreads();
    const T own = lane() < WARPS ? warp_sums[lane()] : 0, sums = warp_inclusive_sum(own);
    total = __shfl_sync(ALL_LANES, sums, 31);
    return __shfl_sync(ALL_LANES, sums - own, warp()) + inclusive - x;
}

// Turns each thread's pairs of 16-bit counts into where their bins start, and returns where its first does.
// Each pair also gains `mark(first, second)`.
template <int Count, typename Mark> DEVICE u32 scan_pairs(u32 (&pairs)[Count], u32* warp_sums, u32& total, Mark mark) {
    u32 sum = 0;
#pragma unroll
    for (u32& pair : pairs) {
        const u32 first = pair & 0xffff, second = pair >> 16;
        pair = sum * 0x10001 + (first << 16) + mark(first, second), sum += first + second;
    }
    const u32 start = block_exclusive_sum(sum, warp_sums, total);
#pragma unroll
    for (u32& pair : pairs) pair += start * 0x10001;
    return start;
}

template <typename T> DEVICE void block_extremes(T& low, T& high, T (*warp_extremes)[2]) {
    low = warp_least(low);
    high = warp_least<T>(~high);
    if (lane() == 0) warp_extremes[warp()][0] = low, warp_extremes[warp()][1] = high;
    __syncthreads();
    low = warp_least(warp_extremes[lane() % WARPS][0]);
    high = ~warp_least(warp_extremes[lane() % WARPS][1]);
}

// A block sorts any count, in shared or global memory. All comparisons point one way, so no padding is needed.
template <typename T, typename Count, typename Below>
DEVICE void bitonic_sort_by(T* entries, Count count, Below below) {
    for (Count half = 1; half < count; half *= 2) {
        for (Count distance = half; distance; distance /= 2) {
            for (Count pair = threadIdx.x;; pair += THREADS) {
                const Count low = 2 * pair - (pair & (distance - 1));
                if (low >= count) break;
                const Count high = distance == half ? low ^ (2 * half - 1) : low + distance;
                if (high >= count) continue;
                const T a = entries[low], b = entries[high];
                if (below(b, a)) entries[low] = b, entries[high] = a;
            }
            __syncthreads();
        }
    }
}

// True in the one block that calls this last, which then sees what the others wrote before.
DEVICE bool is_last_block(u64* arrivals, i64 blocks) {
    __threadfence();
    __syncthreads();
    const bool last = __syncthreads_or(threadIdx.x == 0 && atomicAdd(arrivals, 1ull) == u64(blocks - 1));
    __threadfence();
    return last;
}

// What a kernel tells the host, which polls mapped memory until every word has arrived. That saves a
// fill and a copy, and is seen sooner than the end of the kernel.
struct Report {
    u64* words;  // zero before and after each kernel; the first counts the blocks that have finished
    volatile u64* host;

    // For one thread of each block: true in the last to come. It orders no memory, so it takes less time.
    DEVICE bool arrives_last() const {
        return gridDim.x == 1 || atomicInc(reinterpret_cast<u32*>(words), gridDim.x - 1) == gridDim.x - 1;
    }
    DEVICE bool is_complete() const { return gridDim.x == 1 || is_last_block(words, gridDim.x); }
    // For the block that found it complete.
    DEVICE void send(int count) const {
        __syncthreads();
        for (int i = threadIdx.x; i < count; i += THREADS) host[i] = atomicExch(&words[i], 0ull);
    }
    DEVICE void finish(int count) const {
        if (is_complete()) send(count);
    }
};
