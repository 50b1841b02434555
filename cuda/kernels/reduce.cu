// Reduces the rows of values in each run, with a thread for each run and column, and
// writes the coordinates that its key stands for.
//
// Aligned blocks of 32, 32^2, ... rows are reduced first, level by level. A long run takes those
// that lie inside it, so its thread makes few steps, in an order that does not depend on timing.
// ACCUMULATOR is 0 for integers, 1 for floats and 2 for complex numbers whose parts interact.
#include "common.cuh"

using Entry = Unsigned<ENTRY_BYTES>;
enum Reduction : i64 { SUM, MEAN, MIN, MAX, PROD, FIRST, LAST };
constexpr int MOST_LEVELS = 8, MOST_UNPACKED = 6, IN_FLIGHT = 4;
constexpr i64 NAT = -0x7fffffffffffffffll - 1;

template <typename To, typename From> DEVICE To bit_cast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

DEVICE double power_of_two(int exponent) { return bit_cast<double>(u64(1023 + exponent) << 52); }

DEVICE double widen_half(u32 bits, int fraction_bits) {
    const int top = 0x7fff >> fraction_bits, exponent = (bits & 0x7fff) >> fraction_bits;
    const u32 fraction = bits & ((1 << fraction_bits) - 1);
    double size =
        (fraction | u32(exponent > 0) << fraction_bits) * power_of_two(greatest(exponent, 1) - top / 2 - fraction_bits);
    if (exponent == top) size = bit_cast<double>(u64(0xffe | !!fraction) << 51);
    return bits >> 15 ? -size : size;
}

// Rounds once, to the nearest and ties to even.
DEVICE u16 narrow_to_half(double value, int fraction_bits) {
    const int top = 0x7fff >> fraction_bits, bias = top / 2;
    if (value != value) return (2 * top + 1) << (fraction_bits - 1);
    const double size = least(fabs(value), power_of_two(bias + 1));
    const int exponent = greatest(1 - bias, int(bit_cast<u64>(size) >> 52) - 1023);
    const int units = rint(size * power_of_two(fraction_bits - exponent));
    return (((exponent + bias - 1) << fraction_bits) + units) | bit_cast<u64>(value) >> 63 << 15;
}

// The kind is NumPy's i, u, f or m, or g for bfloat16.
template <char kind, int width> struct NumberType {
    template <typename T> DEVICE static T read(const char* at) { return *reinterpret_cast<const T*>(at); }
    template <typename T> DEVICE static void write(char* at, T value) { __stcs(reinterpret_cast<T*>(at), value); }

    DEVICE static void load(const char* at, i64& number) {
        const u64 bits = width == 8   ? read<u64>(at)
                         : width == 4 ? read<u32>(at)
                         : width == 2 ? read<u16>(at)
                                      : read<u8>(at);
        number = kind == 'u' ? i64(bits) : i64(bits << (64 - 8 * width)) >> (64 - 8 * width);
    }
    DEVICE static void load(const char* at, double& number) {
        if (kind == 'f' || kind == 'g') {
            number = width == 4   ? read<float>(at)
                     : width == 8 ? read<double>(at)
                                  : widen_half(read<u16>(at), kind == 'g' ? 7 : 10);
        } else {
            i64 integer;
            load(at, integer);
            number = kind == 'u' ? double(u64(integer)) : double(integer);
        }
    }
    DEVICE static void store(char* at, i64 number) {
        width == 8   ? write<u64>(at, number)
        : width == 4 ? write<u32>(at, number)
        : width == 2 ? write<u16>(at, number)
                     : write<u8>(at, number);
    }
    // Every NaN is stored as the default one.
    DEVICE static void store(char* at, double number) {
        if (width == 2) write(at, narrow_to_half(number, kind == 'g' ? 7 : 10));
        else if (width == 4) write(at, number != number ? 0x7fc00000u : bit_cast<u32>(float(number)));
        else write(at, number != number ? 0x7ff8ull << 48 : bit_cast<u64>(number));
    }
};

using Given = NumberType<GIVEN_KIND, GIVEN_BYTES>;
using Result = NumberType<RESULT_KIND, RESULT_BYTES>;
constexpr Reduction reduction = Reduction(REDUCTION);

#if ACCUMULATOR == 0
using Part = i64;
#else
using Part = double;
#endif
constexpr int PARTS = ACCUMULATOR == 2 ? 2 : 1;
struct Number {
    Part parts[PARTS];
};

struct Reduce {
    const char* values;
    const Entry* entries;  // null if the rows are in order
    const char* keys;      // then
    i64 key_bytes, index_bits, rows, columns, stride, part_stride;
    const u32* words;  // the marks of the runs; may be null
    Starts starts;
    const u64* word_groups;  // or else: each word of marks, below the number of groups before it
    i64 groups;
    char* out;
    i64 level;
    Number* blocks[MOST_LEVELS];  // (block, column) for levels 1, 2, ...
    i64* coordinates;             // (dimension, group)
    i64 dimensions;
    Divider sizes[MOST_UNPACKED];

    DEVICE u64 key(i64 row) const {
        if (entries) return load_once(entries + row) >> index_bits;
        return key_bytes == 4 ? reinterpret_cast<const u32*>(keys)[row] : reinterpret_cast<const u64*>(keys)[row];
    }

    DEVICE Number at(int level, i64 block, i64 column) const {
        if (level) return blocks[level - 1][block * columns + column];
        const i64 row = entries ? u64(load_once(entries + block)) & ((1ull << index_bits) - 1) : block;
        Number number;
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            Given::load(values + row * stride + (column * PARTS + part) * part_stride, number.parts[part]);
        return number;
    }

    // A block that a run begins inside is never read. Above the first level it is computed all the same.
    DEVICE bool needs(i64 block) const { return level > 1 || !words || words[block] == 0; }

    DEVICE Number combine(Number first, Number second) const {
        if (reduction == FIRST || reduction == LAST) return reduction == FIRST ? first : second;
        const Part *a = first.parts, *b = second.parts;
#if ACCUMULATOR == 0
        if (GIVEN_KIND == 'm' && least(*a, *b) == NAT) return {NAT};
        const i64 bias = GIVEN_KIND == 'u' ? NAT : 0;
        if (reduction == MIN || reduction == MAX)
            return ((*b ^ bias) < (*a ^ bias)) == (reduction == MIN) ? second : first;
        return {i64(reduction == PROD ? u64(*a) * u64(*b) : u64(*a) + u64(*b))};
#else
        constexpr int last = PARTS - 1;
        if (reduction == MIN || reduction == MAX) {
            const Part x = *a == *b ? a[last] : *a, y = *a == *b ? b[last] : *b;
            const bool takes_second = (reduction == MIN ? y < x : y > x) || *b != *b || b[last] != b[last];
            return takes_second && *a == *a && a[last] == a[last] ? second : first;
        }
#if ACCUMULATOR == 1
        return {reduction == PROD ? *a * *b : *a + *b};
#else
        return {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
#endif
#endif
    }

    DEVICE Number fold(Number total, int level, i64 first, int count, i64 column) const {
        for (int done = 0; done < count; done += IN_FLIGHT) {
            Number numbers[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) numbers[i] = at(level, first + least(done + i, count - 1), column);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (done + i < count) total = combine(total, numbers[i]);
        }
        return total;
    }
};

KERNEL(reduce_blocks, Reduce) {
    for (i64 i = grid_thread(); i < (p.rows >> 5 * p.level) * p.columns; i += grid_threads()) {
        const i64 block = i / p.columns, column = i - block * p.columns;
        Number total = {};
        if (p.needs(block))
            total = p.fold(p.at(p.level - 1, 32 * block, column), p.level - 1, 32 * block + 1, 31, column);
        p.blocks[p.level - 1][i] = total;
    }
}

// The same for one column, where a warp reads each block and combines it as a tree.
KERNEL(reduce_lanes, Reduce) {
    const i64 blocks = p.rows >> 5 * p.level;
    for (i64 first = grid_thread() / 32 * IN_FLIGHT; first < blocks; first += grid_threads() / 32 * IN_FLIGHT) {
        Number totals[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i < blocks && p.needs(first + i)) totals[i] = p.at(p.level - 1, 32 * (first + i) + lane(), 0);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            for (int lanes = 1; lanes < 32; lanes *= 2) {
                Number later;
                for (int part = 0; part < PARTS; part++)
                    later.parts[part] = bit_cast<Part>(shuffle_xor(bit_cast<u64>(totals[i].parts[part]), lanes));
                totals[i] = p.combine(totals[i], later);
            }
            if (lane() == 0 && first + i < blocks) p.blocks[p.level - 1][first + i] = totals[i];
        }
    }
}

DEVICE void reduce_run(const Reduce& p, i64 group, i64 column, i64 start, i64 stop) {
    u64 key = p.key(start);
    Number total = p.at(0, start, column);
    for (int dimension = column ? 0 : p.dimensions; dimension--;)
        __stcs(p.coordinates + dimension * p.groups + group, i64(p.sizes[dimension].take_digit(key)));
    for (i64 row = start + 1; row < stop;) {
        const int level = (bit_length(u64(least(row & -row, stop - row))) - 1) / 5;
        const int steps = least<i64>((stop - row) >> 5 * level, 32 - (row >> 5 * level) % 32);
        total = p.fold(total, level, row >> 5 * level, steps, column);
        row += i64(steps) << 5 * level;
    }
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        if (reduction == MEAN && (ACCUMULATOR || total.parts[part] != NAT)) total.parts[part] /= stop - start;
        Result::store(p.out + ((group * p.columns + column) * PARTS + part) * RESULT_BYTES, total.parts[part]);
    }
}

KERNEL_OF(1536, reduce_runs, Reduce) {
    const i64 i = grid_thread(), group = p.columns == 1 ? i : i / p.columns;
    if (group < p.groups) reduce_run(p, group, i - group * p.columns, p.starts[group], p.starts[group + 1]);
}

// For one column, where most rows begin a run and every word has a mark: a thread for each row needs no starts.
KERNEL_OF(1536, reduce_marked, Reduce) {
    const i64 row = grid_thread();
    if (row >= p.rows) return;
    const u64 word = p.word_groups[row / 32], next = row / 32 < (p.rows - 1) / 32 ? p.word_groups[row / 32 + 1] : 0;
    const u64 marks = (next << 32 | u32(word)) >> lane(), later = marks >> 1;
    if (marks & 1)
        reduce_run(p, (word >> 32) + __popc(word & lanes_below()), 0, row,
                   later ? row + bit_length(later & -later) : p.rows);
}
