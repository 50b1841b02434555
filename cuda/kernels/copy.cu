// Copies an array of any strides into C order.
#include "common.cuh"

constexpr int MOST_DIMS = 32;

struct Copy {
    const char* source;
    Unsigned<ITEM_BYTES>* target;
    i64 size, ndim;
    i64 shape[MOST_DIMS], strides[MOST_DIMS];
};

template <typename Index> DEVICE i64 offset_of(const Copy& p, Index index) {
    i64 offset = 0;
    for (int dim = p.ndim - 1; dim > 0; dim--) {
        const Index quotient = index / Index(p.shape[dim]);
        offset += i64(index - quotient * Index(p.shape[dim])) * p.strides[dim];
        index = quotient;
    }
    return offset + i64(index) * p.strides[0];
}

KERNEL(copy_to_c_order, Copy) {
    for (i64 i = grid_thread(); i < p.size; i += grid_threads()) {
        const i64 offset = p.size >> 32 ? offset_of(p, u64(i)) : offset_of(p, u32(i));
        p.target[i] = *reinterpret_cast<const Unsigned<ITEM_BYTES>*>(p.source + offset);
    }
}
