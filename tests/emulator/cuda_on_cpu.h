// Enough of CUDA for fastsel's kernels. Blocks run one after another, and each thread is a
// coroutine that runs until its next barrier or warp operation.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define KERNEL_OF(resident, name, Parameters) extern "C" void name(const Parameters& p)

struct alignas(16) uint4 { unsigned x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static uint4 shared_memory[SHARED_BYTES / 16 + 1];

namespace emulator {

struct Barrier { int members, arrived; unsigned generation; };
static Barrier block, warps[THREADS / 32];
static void *stack_pointers[THREADS], *scheduler;
static bool finished[THREADS], progressed;
static void (*kernel)(const void*);
static const void* argument;

// Saves the callee-saved registers on one stack and resumes another.
__attribute__((naked, noipa)) static void switch_stack(void** from, void* to) {
    asm("push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");
}

static void yield() { switch_stack(&stack_pointers[threadIdx.x], scheduler); }

static void open_if_full(Barrier& barrier) {
    progressed = true;
    if (barrier.arrived == barrier.members) barrier.arrived = 0, barrier.generation++;
}

static unsigned wait(Barrier& barrier) {
    const unsigned generation = barrier.generation;
    barrier.arrived++;
    open_if_full(barrier);
    while (barrier.generation == generation) yield();
    return generation;
}

static void thread_main() {
    kernel(argument);
    finished[threadIdx.x] = true;
    block.members--, warps[threadIdx.x / 32].members--;
    open_if_full(block), open_if_full(warps[threadIdx.x / 32]);
    yield();
}

// Every lane's value. Two buffers alternate, because a lane may run ahead to the next exchange.
static const unsigned long long* exchange(unsigned long long value) {
    static unsigned long long values[2][THREADS];
    Barrier& warp = warps[threadIdx.x / 32];
    if (warp.members != 32) fputs("a warp operation is missing lanes\n", stderr), abort();
    values[warp.generation % 2][threadIdx.x] = value;
    return values[wait(warp) % 2] + threadIdx.x / 32 * 32;
}

extern "C" void run_grid(void (*function)(const void*), int blocks, const void* packed) {
    constexpr int STACK_WORDS = 2048 + 8;
    alignas(16) static void* stacks[THREADS][STACK_WORDS];
    kernel = function, argument = packed, gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        memset(shared_memory, 0xA5, sizeof shared_memory);
        block = {THREADS};
        for (int thread = 0; thread < THREADS; thread++) {
            warps[thread / 32] = {32};
            finished[thread] = false;
            stacks[thread][STACK_WORDS - 2] = (void*)thread_main;
            stack_pointers[thread] = &stacks[thread][STACK_WORDS - 8];
        }
        for (unsigned turn = 0; block.members; turn++) {
            progressed = false;
            for (int i = 0; i < THREADS; i++) {
                threadIdx.x = (i * 37 + turn * 101) % THREADS;  // a GPU keeps no order either
                if (!finished[threadIdx.x]) switch_stack(&scheduler, stack_pointers[threadIdx.x]);
            }
            if (!progressed) fputs("the block is deadlocked\n", stderr), abort();
        }
    }
}

}  // namespace emulator

static void prefetch(const void*) {}
template <typename T> T __ldcs(const T* at) { return *at; }
template <typename T> T __ldcg(const T* at) { return *at; }
template <typename T> T __ldg(const T* at) { return *at; }
template <typename T> void __stcs(T* at, T value) { *at = value; }

static void __threadfence() {}
static void __threadfence_system() {}
static void __syncthreads() { emulator::wait(emulator::block); }
static void __syncwarp() { emulator::exchange(0); }
static int __syncthreads_count(bool condition) {
    static int count;
    count += condition;
    __syncthreads();
    const int total = count;
    __syncthreads();
    count = 0;
    __syncthreads();
    return total;
}
static bool __syncthreads_or(bool condition) { return __syncthreads_count(condition); }

template <typename T> T __shfl_sync(unsigned, T x, int lane) { return emulator::exchange(x)[lane % 32]; }
template <typename T> T __shfl_xor_sync(unsigned, T x, int lanes) { return __shfl_sync(0, x, threadIdx.x ^ lanes); }
template <typename T> T __shfl_up_sync(unsigned, T x, int lanes) {
    return __shfl_sync(0, x, threadIdx.x % 32 < lanes ? threadIdx.x : threadIdx.x - lanes);
}
static unsigned __ballot_sync(unsigned, bool condition) {
    const unsigned long long* votes = emulator::exchange(condition);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}
static unsigned __match_any_sync(unsigned, unsigned value) {
    const unsigned long long* values = emulator::exchange(value);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= unsigned(values[lane] == value) << lane;
    return bits;
}
static bool __any_sync(unsigned, bool condition) { return __ballot_sync(0, condition); }

static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __ffs(unsigned x) { return __builtin_ffs(x); }
static int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

template <typename T> T atomicExch(T* at, T value) { const T old = *at; *at = value; return old; }
template <typename T> T atomicAdd(T* at, T value) { return atomicExch<T>(at, *at + value); }
template <typename T> T atomicInc(T* at, T last) { return atomicExch<T>(at, *at >= last ? 0 : *at + 1); }
template <typename T> T atomicOr(T* at, T value) { return atomicExch<T>(at, *at | value); }
template <typename T> T atomicMin(T* at, T value) { return atomicExch(at, value < *at ? value : *at); }
template <typename T> T atomicMax(T* at, T value) { return atomicExch(at, value > *at ? value : *at); }
template <typename T> T atomicCAS(T* at, T expected, T value) { return atomicExch(at, *at == expected ? value : *at); }
