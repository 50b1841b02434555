// Moves items: from any strides into C order, and by arrays of positions.
#include "keys.cuh"

constexpr int MOST_DIMS = 32;

struct Copy {
    const char* source;
    Item* target;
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
    constexpr int IN_FLIGHT = 4;
    for (i64 first = grid_thread(); first < p.size; first += IN_FLIGHT * grid_threads()) {
        Item items[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const i64 at = first + i * grid_threads();
            if (at >= p.size) continue;
            items[i] = *reinterpret_cast<const Item*>(p.source +
                                                      (p.size >> 32 ? offset_of(p, u64(at)) : offset_of(p, u32(at))));
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * grid_threads() < p.size) p.target[first + i * grid_threads()] = items[i];
    }
}

struct Gather {
    const char* source;
    const i64* index;
    Item* target;  // may be `index`
    i64 rows, columns, stride, column_stride, first;
    i64 last;     // positions that come from an input that was being written to may point anywhere
    Order order;  // if it is that of floats, zeros and NaNs come out alike
};

KERNEL(take_rows, Gather) {
    for (i64 i = grid_thread(); i < p.rows * p.columns; i += grid_threads()) {
        const i64 row = p.columns == 1 ? i : i / p.columns;
        const Item item = *reinterpret_cast<const Item*>(p.source + i64(least<u64>(p.index[row], p.last)) * p.stride +
                                                         (i - row * p.columns) * p.column_stride);
        p.target[i] = p.order.sign ? p.order.canonical_item(p.order.key(item)) : item;
    }
}

KERNEL(put_numbers, Gather) {
    for (i64 i = grid_thread(); i < p.rows; i += grid_threads()) p.target[p.index[i]] = p.first + i;
}
