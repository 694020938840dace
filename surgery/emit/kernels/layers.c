// What the C of a whole model needs beside kernels.c.

#include "kernels.c"

// begin kernels
// A tensor whose shape is fixed, for a kernel to read, and room for one to write.
#define FIXED(data, size, rank, ...) &(const tensor){(cell *)(data), 0, size, rank, {__VA_ARGS__}}
#define ROOM(data, capacity) &(tensor){(cell *)(data), capacity, 0, 0, {0}}

// Makes a tensor ready to be written.
static tensor *renewed(tensor *out, const void *data, int32_t capacity) {
    *out = (tensor){(cell *)data, capacity, 0, 0, {0}};
    return out;
}

// Compilers would make a plain loop a call of memcpy, which newlib-nano does a byte at a time.
static void copy_floats(float *to, const float *from, int32_t count) {
    for (; count >= 4; count -= 4, to += 4, from += 4) {
        const float a = from[0], b = from[1], c = from[2], d = from[3];
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
    }
    if (count > 0) to[0] = from[0];
    if (count > 1) to[1] = from[1];
    if (count > 2) to[2] = from[2];
}

// Compilers would make a plain loop a call of memset, which newlib-nano does a byte at a time.
static void fill_floats(float *to, float value, int32_t count) {
    for (; count >= 4; count -= 4, to += 4) to[0] = to[1] = to[2] = to[3] = value;
    if (count > 0) to[0] = value;
    if (count > 1) to[1] = value;
    if (count > 2) to[2] = value;
}

// How many of a window's taps are less than `distance` from its start.
static inline int32_t taps_within(int32_t distance, int32_t dilation, int32_t taps) {
    const int32_t count = (distance + dilation - 1) / dilation;
    return count < 0 ? 0 : count > taps ? taps : count;
}

// exp(x) is power * (even + rest) / (even - rest), to about 1e-7 of itself.
typedef struct {
    float power, even, rest;
} exponential_parts;

// For |x| < 87. `rest` is x less a multiple of log 2, and `even` is rest * coth(rest / 2).
static inline exponential_parts split_exponential(float x) {
    const int32_t exponent = (int32_t)(x * 1.44269504f + 127.5f);
    const union {
        int32_t bits;
        float value;
    } power = {exponent << 23};
    const float doublings = (float)(exponent - 127);
    const float rest = x - doublings * 0.693359375f + doublings * 2.12194440e-4f, square = rest * rest;
    return (exponential_parts){power.value, 2 + square * (0.166666667f - square * 2.7703e-3f), rest};
}

static inline float sigmoid(float x) {
    if (!(fabsf(x) < 87)) return x > 0 ? 1 : x < 0 ? 0 : x;
    const exponential_parts e = split_exponential(-x);
    const float below = e.even - e.rest;
    return below / (below + e.power * (e.even + e.rest));
}

static inline float hyperbolic_tangent(float x) {
    if (!(fabsf(x) < 10)) return x > 0 ? 1 : x < 0 ? -1 : x;
    const exponential_parts e = split_exponential(2 * x);
    const float less = e.power - 1, more = e.power + 1;
    return (less * e.even + more * e.rest) / (more * e.even + less * e.rest);
}
// end kernels
