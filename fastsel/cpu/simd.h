/* Vector primitives for AVX-512, AVX2, SSE4.2, and 16-byte vectors on any other processor.
 *
 * Lanes are signed integers of `width` bytes. Every caller passes a constant width, so each
 * switch folds to one instruction. */
#ifndef FASTSEL_SIMD_H
#define FASTSEL_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE4_2__
#include <immintrin.h>
#endif

#if defined(__AVX512BW__)
#define VEC_BYTES 64
#define X86(op) _mm512_##op
typedef __m512i vec;
#elif defined(__AVX2__)
#define VEC_BYTES 32
#define X86(op) _mm256_##op
typedef __m256i vec;
#elif defined(__SSE4_2__)
#define VEC_BYTES 16
#define X86(op) _mm_##op
typedef __m128i vec;
#else
#define VEC_BYTES 16
typedef long long vec __attribute__((vector_size(16)));
#endif

#define PRIMITIVE static inline __attribute__((always_inline))
#define VECTOR_OF(type, bytes) __typeof__(type __attribute__((vector_size(bytes))))
typedef VECTOR_OF(float, VEC_BYTES) Floats;
typedef VECTOR_OF(double, VEC_BYTES) Doubles;

/* Runs `body` with T as the lane type, and V and U as vectors of signed and unsigned lanes. */
#define WITH_LANES(bits, body)                                          \
    {                                                                   \
        typedef int##bits##_t T;                                        \
        typedef VECTOR_OF(T, VEC_BYTES) V __attribute__((unused));      \
        typedef VECTOR_OF(uint##bits##_t, VEC_BYTES) U __attribute__((unused)); \
        body;                                                           \
    }
#define BY_WIDTH(body)                 \
    switch (width) {                   \
        case 1: WITH_LANES(8, body)    \
        case 2: WITH_LANES(16, body)   \
        case 4: WITH_LANES(32, body)   \
        default: WITH_LANES(64, body)  \
    }

PRIMITIVE vec vec_load(const void *from) { vec v; memcpy(&v, from, sizeof v); return v; }
PRIMITIVE void vec_store(void *to, vec v) { memcpy(to, &v, sizeof v); }
PRIMITIVE vec vec_splat(int64_t x, int width) { BY_WIDTH(return (vec)((V){0} + (T)x)) }
PRIMITIVE vec vec_xor(vec a, vec b) { return a ^ b; }
PRIMITIVE vec vec_add(vec a, vec b, int width) { BY_WIDTH(return (vec)((U)a + (U)b)) }
PRIMITIVE vec vec_sub(vec a, vec b, int width) { BY_WIDTH(return (vec)((U)a - (U)b)) }

/* All ones in the lanes where a > b, and where a == b. */
PRIMITIVE vec vec_greater(vec a, vec b, int width) { BY_WIDTH(return (vec)((V)a > (V)b)) }
PRIMITIVE vec vec_equal(vec a, vec b, int width) { BY_WIDTH(return (vec)((V)a == (V)b)) }

/* One bit for each lane where a > b, and where a == b. */
#if VEC_BYTES == 64
/* The empty asm keeps GCC from fusing the comparison with the widening of its mask. Version 12
 * spills the fused form as one byte and reloads eight. */
#define MASK_OF(Mask, comparison) { Mask m = comparison; __asm__("" : "+k"(m)); return m; }
#define COMPARE(op, lanes)                                                    \
    if (width == 1) return _mm512_cmp##op##_epi8_mask(a, b);                  \
    if (width == 2) MASK_OF(__mmask32, _mm512_cmp##op##_epi16_mask(a, b))     \
    if (width == 4) MASK_OF(__mmask16, _mm512_cmp##op##_epi32_mask(a, b))     \
    MASK_OF(__mmask8, _mm512_cmp##op##_epi64_mask(a, b))
#else
#define COMPARE(op, lanes) return lane_bits(lanes(a, b, width), width);
PRIMITIVE uint64_t lane_bits(vec m, int width) {
#if VEC_BYTES == 32
    return (uint32_t)(width == 1   ? _mm256_movemask_epi8(m)
                      : width == 2 ? _mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(m),
                                                                       _mm256_extracti128_si256(m, 1)))
                      : width == 4 ? _mm256_movemask_ps((__m256)m)
                                   : _mm256_movemask_pd((__m256d)m));
#elif defined(X86)
    return (uint32_t)(width == 1   ? _mm_movemask_epi8(m)
                      : width == 2 ? _mm_movemask_epi8(_mm_packs_epi16(m, _mm_setzero_si128()))
                      : width == 4 ? _mm_movemask_ps((__m128)m)
                                   : _mm_movemask_pd((__m128d)m));
#else
    uint64_t bits = 0;
    BY_WIDTH(for (int i = 0; i < (int)(16 / sizeof(T)); i++) bits |= (uint64_t)(((V)m)[i] & 1) << i; return bits)
#endif
}
#endif
PRIMITIVE uint64_t vec_greater_bits(vec a, vec b, int width) { COMPARE(gt, vec_greater) }
PRIMITIVE uint64_t vec_equal_bits(vec a, vec b, int width) { COMPARE(eq, vec_equal) }

/* a > b ? yes : no, lane by lane. */
PRIMITIVE vec vec_where_greater(vec a, vec b, vec yes, vec no, int width) {
#if VEC_BYTES == 64
    uint64_t m = vec_greater_bits(a, b, width);
    return width == 1   ? _mm512_mask_blend_epi8(m, no, yes)
           : width == 2 ? _mm512_mask_blend_epi16(m, no, yes)
           : width == 4 ? _mm512_mask_blend_epi32(m, no, yes)
                        : _mm512_mask_blend_epi64(m, no, yes);
#elif defined(X86)
    vec m = vec_greater(a, b, width); /* GCC compares it again for a blend of other lanes than its own */
    return width < 4    ? X86(blendv_epi8)(no, yes, m)
           : width == 4 ? (vec)X86(blendv_ps)((Floats)no, (Floats)yes, (Floats)m)
                        : (vec)X86(blendv_pd)((Doubles)no, (Doubles)yes, (Doubles)m);
#else
    return no ^ ((yes ^ no) & vec_greater(a, b, width));
#endif
}

#ifdef X86
#define EXTREME(op, compare, wide) \
    return width == 1 ? X86(op##_epi8)(a, b) : width == 2 ? X86(op##_epi16)(a, b) : width == 4 ? X86(op##_epi32)(a, b) : wide;
#else
/* Compilers turn this loop into one instruction, but not a blend. */
#define EXTREME(op, compare, wide)                                                       \
    BY_WIDTH(V x = (V)a; V y = (V)b; for (int i = 0; i < (int)(16 / sizeof(T)); i++)     \
             x[i] = x[i] compare y[i] ? x[i] : y[i]; return (vec)x)
#endif
#if VEC_BYTES == 64
PRIMITIVE vec vec_min(vec a, vec b, int width) { EXTREME(min, <, _mm512_min_epi64(a, b)) }
PRIMITIVE vec vec_max(vec a, vec b, int width) { EXTREME(max, >, _mm512_max_epi64(a, b)) }
#else
PRIMITIVE vec vec_min(vec a, vec b, int width) { EXTREME(min, <, vec_where_greater(a, b, b, a, 8)) }
PRIMITIVE vec vec_max(vec a, vec b, int width) { EXTREME(max, >, vec_where_greater(a, b, a, b, 8)) }
#endif

/* Lanes 2i and 2i + 1 in ascending order, for lanes of 4 or 8 bytes. */
PRIMITIVE vec vec_order_pairs(vec v, int width) {
#ifdef X86
    vec other = width == 4 ? X86(shuffle_epi32)(v, 0xb1) : X86(shuffle_epi32)(v, 0x4e);
#else
    typedef VECTOR_OF(uint64_t, 16) Words;
    vec other = width == 4 ? (vec)((Words)v << 32 | (Words)v >> 32) : (vec){v[1], v[0]};
#endif
#if VEC_BYTES == 64
    return width == 4 ? _mm512_mask_max_epi32(vec_min(v, other, 4), 0xaaaa, v, other)
                      : _mm512_mask_max_epi64(vec_min(v, other, 8), 0xaa, v, other);
#elif VEC_BYTES == 32
    if (width == 4) return _mm256_blend_epi32(vec_min(v, other, 4), vec_max(v, other, 4), 0xaa);
    __m256d swapped = _mm256_xor_pd((__m256d)_mm256_cmpgt_epi64(v, other), (__m256d){0.0, -0.0, 0.0, -0.0});
    return (vec)_mm256_blendv_pd((__m256d)v, (__m256d)other, swapped);
#else
#ifdef X86
    if (width == 4) return _mm_blend_epi16(vec_min(v, other, 4), vec_max(v, other, 4), 0xcc);
#endif
    vec odd_lanes = width == 4 ? vec_splat(-((int64_t)1 << 32), 8) : (vec){0, -1};
    return v ^ ((v ^ other) & (vec_greater(v, other, width) ^ odd_lanes));
#endif
}

/* The least lane. */
PRIMITIVE int64_t vec_least(vec v, int width) {
    typedef VECTOR_OF(uint64_t, VEC_BYTES) Words;
    typedef VECTOR_OF(uint32_t, VEC_BYTES) Halves;
    typedef VECTOR_OF(uint16_t, VEC_BYTES) Quarters;
#if VEC_BYTES == 64
    v = vec_min(v, _mm512_shuffle_i64x2(v, v, 0x4e), width);
    v = vec_min(v, _mm512_permutex_epi64(v, 0x4e), width);
    v = vec_min(v, _mm512_unpackhi_epi64(v, v), width);
#elif VEC_BYTES == 32
    v = vec_min(v, _mm256_permute4x64_epi64(v, 0x4e), width);
    v = vec_min(v, _mm256_unpackhi_epi64(v, v), width);
#else
    v = vec_min(v, (vec){v[1], v[0]}, width);
#endif
    if (width < 8) v = vec_min(v, (vec)((Words)v >> 32), width);
    if (width < 4) v = vec_min(v, (vec)((Halves)v >> 16), width);
    if (width < 2) v = vec_min(v, (vec)((Quarters)v >> 8), width);
    BY_WIDTH(return ((V)v)[0])
}

/* From sign and magnitude, as floats store them, to two's complement. */
PRIMITIVE vec vec_signed_magnitude(vec x, int width) {
    vec sign = vec_splat(INT64_MIN >> (64 - 8 * width), width);
#if defined(X86) && VEC_BYTES < 64
    if (width == 2) return X86(sign_epi16)(x & ~sign, x);
    if (width == 4) return X86(sign_epi32)(x & ~sign, x);
    if (width == 8) return (vec)X86(blendv_pd)((Doubles)x, (Doubles)vec_sub(sign, x, 8), (Doubles)x);
#endif
    return vec_where_greater((vec){0}, x, vec_sub(sign, x, width), x, width);
}

/* Loads items of `width` bytes into the high end of lanes that are at least 4 bytes wide. */
#define LOAD_HIGH(type)                                                                       \
    {                                                                                         \
        VECTOR_OF(type, VEC_BYTES / 4 * sizeof(type)) items;                                  \
        memcpy(&items, from, sizeof items);                                                   \
        return (vec)(__builtin_convertvector(items, VECTOR_OF(uint32_t, VEC_BYTES))           \
                     << (32 - 8 * sizeof(type)));                                             \
    }
PRIMITIVE vec vec_load_high(const void *from, int width) {
#if VEC_BYTES == 64
    if (width == 1) return _mm512_slli_epi32(_mm512_cvtepu8_epi32(_mm_loadu_si128(from)), 24);
    if (width == 2) return _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)), 16);
#elif VEC_BYTES == 32
    if (width == 1) return _mm256_slli_epi32(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from)), 24);
    if (width == 2) return _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(from)), 16);
#elif defined(X86)
    typedef int32_t Unaligned __attribute__((aligned(1)));
    if (width == 1) return _mm_slli_epi32(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(*(const Unaligned *)from)), 24);
    if (width == 2) return _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64(from));
#else
    if (width == 1) LOAD_HIGH(uint8_t)
    if (width == 2) LOAD_HIGH(uint16_t)
#endif
    return vec_load(from);
}

/* Transposes a square of 16-byte lines, and stores the first `kept` of the result. Strides are in bytes. */
PRIMITIVE void transpose_square(const char *from, ptrdiff_t from_stride, char *to, ptrdiff_t to_stride, int kept, int width) {
    const int side = 16 / width;
#ifdef X86
#define ZIP(half, a, b)                                                                   \
    (width == 1 ? _mm_unpack##half##_epi8(a, b) : width == 2 ? _mm_unpack##half##_epi16(a, b) \
     : width == 4 ? _mm_unpack##half##_epi32(a, b) : _mm_unpack##half##_epi64(a, b))
    __m128i lines[16], zipped[16];
    for (int i = 0; i < side; i++) lines[i] = _mm_loadu_si128((const __m128i *)(from + i * from_stride));
    for (int round = 1; round < side; round *= 2) {
        for (int i = 0; i < side / 2; i++)
            zipped[2 * i] = ZIP(lo, lines[i], lines[i + side / 2]), zipped[2 * i + 1] = ZIP(hi, lines[i], lines[i + side / 2]);
        for (int i = 0; i < side; i++) lines[i] = zipped[i];
    }
    for (int i = 0; i < side; i++)
        if (i < kept) _mm_storeu_si128((__m128i *)(to + i * to_stride), lines[i]);
#else
    for (int i = 0; i < kept; i++)
        for (int j = 0; j < side; j++) memcpy(to + i * to_stride + j * width, from + j * from_stride + i * width, width);
#endif
}

PRIMITIVE int count_bits(uint64_t x) { return __builtin_popcountll(x); }
PRIMITIVE int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }
/* The position of the lowest set bit; unspecified for zero. */
#ifdef __BMI__
PRIMITIVE int lowest_bit(uint64_t x) { return (int)_tzcnt_u64(x); }
#else
PRIMITIVE int lowest_bit(uint64_t x) { return __builtin_ctzll(x | (uint64_t)1 << 63); }
#endif
PRIMITIVE uint64_t multiply_high(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
PRIMITIVE ptrdiff_t fetch_and_add(ptrdiff_t *at, ptrdiff_t x) { return __atomic_fetch_add(at, x, __ATOMIC_RELAXED); }
PRIMITIVE ptrdiff_t peek(const ptrdiff_t *at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
#define rarely(condition) __builtin_expect(condition, 0)
PRIMITIVE void prefetch(const void *at) { __builtin_prefetch(at); }
PRIMITIVE void prefetch_to_l2(const void *at) { __builtin_prefetch(at, 0, 2); }

#endif
