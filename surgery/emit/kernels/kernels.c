// The kernels in C99. Each works out its result's shape, and fails before it passes a capacity.

#include <math.h>
#include <stdint.h>
#include <string.h>

#define MAX_RANK 8

// begin kernels
typedef enum { OK, OVER_CAPACITY, BAD_VALUE } status;

// Booleans are the integers 0 and 1.
typedef union {
    float f;
    int32_t i;
} cell;

// Row-major. A tensor starts with rank 0, and one kernel call gives it a shape and values.
typedef struct {
    cell *data;
    int32_t capacity, size, rank, dims[MAX_RANK];
} tensor;

#define TRY(call) do { status failure = (call); if (failure != OK) return failure; } while (0)
#define REQUIRE(condition) do { if (!(condition)) return BAD_VALUE; } while (0)
#define FLOATS(...) (cell *)(const float[]){__VA_ARGS__}
#define INTS(...) (cell *)(const int32_t[]){__VA_ARGS__}
#define PARTS(...) (const tensor *[]){__VA_ARGS__, NULL}

static float float_in(const tensor *x) { return x->size ? x->data[0].f : 0; }
static int32_t int_in(const tensor *x) { return x->size ? x->data[0].i : 0; }

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value > high ? high : value < low ? low : value;
}

// Counts a negative index from the end, and says whether it is then in range.
static int wrap(int32_t *index, int32_t size) {
    if (*index < 0) *index += size;
    return *index >= 0 && *index < size;
}

// The product of the sizes of the axes `from` up to `to`.
static int32_t span(const tensor *x, int32_t from, int32_t to) {
    int32_t product = 1;
    while (from < to) product *= x->dims[from++];
    return product;
}

static void add_dim(tensor *out, int32_t size) {
    if (out->rank < MAX_RANK) out->dims[out->rank] = size;
    out->rank++;
}

static void add_dims(tensor *out, const tensor *x, int32_t from, int32_t to) {
    while (from < to) add_dim(out, x->dims[from++]);
}

// Checks that the shape which `out` has been given fits its buffer.
static status fit(tensor *out) {
    int64_t extent = 1;
    if (out->rank > MAX_RANK) return OVER_CAPACITY;
    for (int32_t axis = 0; axis < out->rank; axis++) {
        REQUIRE(out->dims[axis] >= 0);
        extent *= out->dims[axis] ? out->dims[axis] : 1;
        if (extent > INT32_MAX) return OVER_CAPACITY;
    }
    out->size = span(out, 0, out->rank);
    return out->size <= out->capacity ? OK : OVER_CAPACITY;
}

// Gives `out` the shape of `x`, with another size along one axis.
static status fit_like(tensor *out, const tensor *x, int32_t axis, int64_t size) {
    if (size > INT32_MAX) return OVER_CAPACITY;
    REQUIRE(size >= 0);
    add_dims(out, x, 0, x->rank);
    out->dims[axis] = (int32_t)size;
    return fit(out);
}

// Gives an input its shape. `declared` has -1 for each size that the caller chooses.
static status take_shape(tensor *out, int32_t rank, const int32_t *dims, const int32_t *declared) {
    for (int32_t axis = 0; axis < rank; axis++) {
        REQUIRE(declared[axis] < 0 || declared[axis] == dims[axis]);
        add_dim(out, dims[axis]);
    }
    return fit(out);
}

// Copies an input of doubles.
#define CONVERT_FLOATS(x, values) \
    for (int32_t entry = 0; entry < x.size; entry++) x.data[entry].f = (float)values[entry]

// Refuses an input that holds an integer beyond 32 bits.
#define REQUIRE_32_BITS(x, values) \
    for (int32_t entry = 0; entry < x.size; entry++) \
        REQUIRE((double)values[entry] >= INT32_MIN && (double)values[entry] <= INT32_MAX)

// Copies an input of booleans or of other integers. Those beyond 32 bits saturate.
#define CONVERT_INTS(x, values) \
    for (int32_t entry = 0; entry < x.size; entry++) \
        x.data[entry].i = (int32_t)clamp((int64_t)values[entry], INT32_MIN, INT32_MAX)

// Writes an output's shape. Axes that a branch has squeezed away count as 1.
static void give_shape(int32_t *dims, int32_t rank, const tensor *x) {
    for (int32_t back = 1; back <= rank; back++)
        dims[rank - back] = back <= x->rank ? x->dims[x->rank - back] : 1;
}

// Steps through up to three tensors at once, a row at a time. Axis 0 is the row.
typedef struct {
    int32_t rank, at[3], dims[MAX_RANK + 1], index[MAX_RANK + 1], strides[MAX_RANK + 1][3];
} walk;

// Axes are added from the innermost outwards, and merged where memory is contiguous.
static void add_axis(walk *w, int32_t size, int32_t a, int32_t b, int32_t c) {
    const int32_t *inner = w->strides[w->rank];
    int64_t length = w->dims[w->rank];
    if (size == 1 || w->dims[0] == 0) return;
    if (size == 0) {
        w->rank = w->dims[0] = 0;
    } else if (a == inner[0] * length && b == inner[1] * length && c == inner[2] * length) {
        w->dims[w->rank] *= size;
    } else {
        if (length > 1) w->rank++;
        w->dims[w->rank] = size;
        w->strides[w->rank][0] = a;
        w->strides[w->rank][1] = b;
        w->strides[w->rank][2] = c;
    }
}

static int next_row(walk *w) {
    for (int32_t axis = 1; axis <= w->rank; axis++) {
        int more = ++w->index[axis] < w->dims[axis];
        int32_t steps = more ? 1 : 1 - w->dims[axis];
        for (int k = 0; k < 3; k++) w->at[k] += steps * w->strides[axis][k];
        if (more) return 1;
        w->index[axis] = 0;
    }
    return 0;
}

#define NEW_WALK {.dims = {1}}
#define EACH(w, i) for (int more = 1; more; more = next_row(&w)) for (int32_t i = 0; i < w.dims[0]; i++)
#define AT(w, k, i) (w.at[k] + i * w.strides[0][k])

static int32_t dim_from_end(const tensor *x, int32_t back) {
    return back <= x->rank ? x->dims[x->rank - back] : 1;
}

// Gives `out` the shape to which three tensors broadcast, less their last `skipped` axes.
static status broadcast_shape(tensor *out, int32_t skipped, const tensor *const x[3]) {
    int32_t rank = 0;
    for (int k = 0; k < 3; k++) rank = x[k]->rank > rank ? x[k]->rank : rank;
    for (int32_t back = rank; back > skipped; back--) {
        int32_t size = 1;
        for (int k = 0; k < 3; k++) {
            int32_t own = dim_from_end(x[k], back);
            REQUIRE(own == 1 || size == 1 || own == size);
            if (own != 1) size = own;
        }
        add_dim(out, size);
    }
    return OK;
}

static walk broadcast_walk(const tensor *out, int32_t skipped, const tensor *const x[3]) {
    walk w = NEW_WALK;
    int32_t passed[3] = {1, 1, 1}, strides[3];
    for (int32_t back = 1; back <= out->rank; back++) {
        for (int k = 0; k < 3; k++) {
            strides[k] = dim_from_end(x[k], back) == 1 ? 0 : passed[k];
            passed[k] *= dim_from_end(x[k], back);
        }
        if (back > skipped) add_axis(&w, dim_from_end(out, back), strides[0], strides[1], strides[2]);
    }
    return w;
}

static status broadcast(tensor *out, walk *w, const tensor *a, const tensor *b, const tensor *c) {
    const tensor *const operands[3] = {a, b, c};
    TRY(broadcast_shape(out, 0, operands));
    TRY(fit(out));
    *w = broadcast_walk(out, 0, operands);
    return OK;
}

// An elementwise function returns 0 if its result does not fit.
typedef int function(cell *y, cell a, cell b);

#define FLOAT_FUNCTION(name, member, formula) \
    static int name(cell *y, cell first, cell second) { \
        const float a = first.f, b = second.f; \
        (void)a, (void)b; \
        y->member = (formula); \
        return 1; \
    }

#define INT_FUNCTION(name, formula) \
    static int name(cell *y, cell first, cell second) { \
        const int64_t a = first.i, b = second.i, exact = (formula); \
        (void)a, (void)b; \
        y->i = (int32_t)clamp(exact, INT32_MIN, INT32_MAX); \
        return y->i == exact; \
    }

FLOAT_FUNCTION(add_float, f, a + b)
FLOAT_FUNCTION(subtract_float, f, a - b)
FLOAT_FUNCTION(multiply_float, f, a * b)
FLOAT_FUNCTION(divide_float, f, a / b)
FLOAT_FUNCTION(c_remainder_float, f, fmodf(a, b))
FLOAT_FUNCTION(power_float, f, powf(a, b))
FLOAT_FUNCTION(minimum_float, f, a < b || isnan(a) ? a : b)
FLOAT_FUNCTION(maximum_float, f, a > b || isnan(a) ? a : b)
FLOAT_FUNCTION(replace_float, f, b)
FLOAT_FUNCTION(equal_float, i, a == b)
FLOAT_FUNCTION(less_float, i, a < b)
FLOAT_FUNCTION(less_or_equal_float, i, a <= b)
FLOAT_FUNCTION(greater_float, i, a > b)
FLOAT_FUNCTION(greater_or_equal_float, i, a >= b)
FLOAT_FUNCTION(absolute_float, f, fabsf(a))
FLOAT_FUNCTION(round_down_float, f, floorf(a))
FLOAT_FUNCTION(round_up_float, f, ceilf(a))
FLOAT_FUNCTION(round_even_float, f, rintf(a))
FLOAT_FUNCTION(square_root_float, f, sqrtf(a))
FLOAT_FUNCTION(exponential_float, f, expf(a))
FLOAT_FUNCTION(logarithm_float, f, logf(a))
FLOAT_FUNCTION(sine_float, f, sinf(a))
FLOAT_FUNCTION(cosine_float, f, cosf(a))
FLOAT_FUNCTION(arctangent_float, f, atanf(a))
FLOAT_FUNCTION(hyperbolic_tangent_float, f, tanhf(a))
FLOAT_FUNCTION(sigmoid_float, f, 1 / (1 + expf(-a)))
FLOAT_FUNCTION(error_function_float, f, erff(a))
FLOAT_FUNCTION(to_float_int, f, (float)first.i)
INT_FUNCTION(add_int, a + b)
INT_FUNCTION(subtract_int, a - b)
INT_FUNCTION(multiply_int, a * b)
INT_FUNCTION(divide_int, b ? a / b : INT64_MAX)
INT_FUNCTION(remainder_int, b ? (a % b + b) % b : INT64_MAX)
INT_FUNCTION(c_remainder_int, b ? a % b : INT64_MAX)
INT_FUNCTION(power_int, (int64_t)fmax(-1e18, fmin(pow((double)a, (double)b), 1e18)))
INT_FUNCTION(minimum_int, a < b ? a : b)
INT_FUNCTION(maximum_int, a > b ? a : b)
INT_FUNCTION(replace_int, b)
INT_FUNCTION(bit_and_int, a & b)
INT_FUNCTION(bit_or_int, a | b)
INT_FUNCTION(bit_xor_int, a ^ b)
INT_FUNCTION(equal_int, a == b)
INT_FUNCTION(less_int, a < b)
INT_FUNCTION(less_or_equal_int, a <= b)
INT_FUNCTION(greater_int, a > b)
INT_FUNCTION(greater_or_equal_int, a >= b)
INT_FUNCTION(absolute_int, a < 0 ? -a : a)
INT_FUNCTION(as_unsigned_int, a < 0 ? INT64_MAX : a)
INT_FUNCTION(to_int_float, fabsf(first.f) < 1e18f ? (int64_t)first.f : INT64_MAX)

// Integers are sorted as floats, which hold them exactly up to 2^24.
static int to_sort_key_int(cell *y, cell a, cell unused) {
    (void)unused;
    y->f = (float)a.i;
    return (int64_t)y->f == a.i;
}

static status unary(tensor *out, function *f, const tensor *x) {
    add_dims(out, x, 0, x->rank);
    TRY(fit(out));
    for (int32_t i = 0; i < out->size; i++) REQUIRE(f(out->data + i, x->data[i], x->data[i]));
    return OK;
}

static status binary(tensor *out, function *f, const tensor *a, const tensor *b) {
    cell *y = out->data;
    walk w;
    TRY(broadcast(out, &w, a, b, b));
    EACH(w, i) REQUIRE(f(y++, a->data[AT(w, 0, i)], b->data[AT(w, 1, i)]));
    return OK;
}

static status where(tensor *out, const tensor *condition, const tensor *a, const tensor *b) {
    cell *y = out->data;
    walk w;
    TRY(broadcast(out, &w, condition, a, b));
    EACH(w, i) *y++ = condition->data[AT(w, 0, i)].i ? a->data[AT(w, 1, i)] : b->data[AT(w, 2, i)];
    return OK;
}

static status reduce(tensor *out, function *f, const tensor *x, int32_t axis, const tensor *initial) {
    REQUIRE(wrap(&axis, x->rank));
    TRY(fit_like(out, x, axis, 1));
    const int32_t inner = span(x, axis + 1, x->rank);
    const cell *next = x->data;
    for (int32_t i = 0; i < out->size; i++) out->data[i] = initial->data[0];
    for (cell *y = out->data; y < out->data + out->size; y += inner)
        for (int32_t step = 0; step < x->dims[axis]; step++)
            for (int32_t i = 0; i < inner; i++) REQUIRE(f(y + i, y[i], *next++));
    return OK;
}

static status copy(tensor *out, const tensor *x) {
    add_dims(out, x, 0, x->rank);
    TRY(fit(out));
    for (int32_t i = 0; i < out->size; i++) out->data[i] = x->data[i];
    return OK;
}

static status accumulate(tensor *out, function *f, const tensor *x, int32_t axis) {
    REQUIRE(wrap(&axis, x->rank));
    TRY(copy(out, x));
    const int32_t inner = span(x, axis + 1, x->rank), block = span(x, axis, x->rank);
    for (cell *y = out->data; y < out->data + out->size; y += block)
        for (int32_t i = inner; i < block; i++) REQUIRE(f(y + i, y[i - inner], y[i]));
    return OK;
}

static status matmul(tensor *out, const tensor *a, const tensor *b) {
    const tensor *const operands[3] = {a, b, b};
    const int32_t rows = dim_from_end(a, 2), depth = dim_from_end(a, 1), columns = dim_from_end(b, 1);
    REQUIRE(a->rank >= 2 && b->rank >= 2 && depth == dim_from_end(b, 2));
    TRY(broadcast_shape(out, 2, operands));
    add_dim(out, rows);
    add_dim(out, columns);
    TRY(fit(out));
    walk w = broadcast_walk(out, 2, operands);
    cell *y = out->data;
    EACH(w, i) for (int32_t row = 0; row < rows; row++, y += columns) {
        const cell *left = a->data + AT(w, 0, i) + row * depth, *right = b->data + AT(w, 1, i);
        for (int32_t column = 0; column < columns; column++) y[column].f = 0;
        for (int32_t k = 0; k < depth; k++, right += columns)
            for (int32_t column = 0; column < columns; column++) y[column].f += left[k].f * right[column].f;
    }
    return OK;
}

static status shape_of(tensor *out, const tensor *x) {
    add_dim(out, x->rank);
    TRY(fit(out));
    for (int32_t axis = 0; axis < x->rank; axis++) out->data[axis].i = x->dims[axis];
    return OK;
}

static status count_to(tensor *out, int32_t count) {
    add_dim(out, count > 0 ? count : 0);
    TRY(fit(out));
    for (int32_t i = 0; i < out->size; i++) out->data[i].i = i;
    return OK;
}

// Makes `out`, which has been given a shape, share the memory of `x`.
static status view(tensor *out, const tensor *x) {
    out->data = x->data;
    out->capacity = INT32_MAX;
    TRY(fit(out));
    return out->size == x->size ? OK : BAD_VALUE;
}

static status reshape(tensor *out, const tensor *x, const tensor *shape, int zero_keeps_size) {
    int32_t open = -1, rest = 1, empty = 0;
    if (shape->size > MAX_RANK) return OVER_CAPACITY;
    for (int32_t axis = 0; axis < shape->size; axis++) {
        int32_t size = shape->data[axis].i;
        if (size == 0 && zero_keeps_size && axis < x->rank) size = x->dims[axis];
        if (size == -1 && open < 0) open = axis;
        empty |= size == 0;
        add_dim(out, size);
    }
    if (open >= 0) {
        // An empty result does not settle the -1, so the empty axes are set aside.
        for (int32_t axis = 0; axis < x->rank; axis++) rest *= empty && !x->dims[axis] ? 1 : x->dims[axis];
        for (int32_t axis = 0; axis < out->rank; axis++) rest /= out->dims[axis] > 0 ? out->dims[axis] : 1;
        out->dims[open] = rest;
    }
    return view(out, x);
}

static status squeeze(tensor *out, const tensor *x, int32_t axis) {
    REQUIRE(wrap(&axis, x->rank) && x->dims[axis] == 1);
    add_dims(out, x, 0, axis);
    add_dims(out, x, axis + 1, x->rank);
    return view(out, x);
}

static status squeeze_all(tensor *out, const tensor *x) {
    for (int32_t axis = 0; axis < x->rank; axis++)
        if (x->dims[axis] != 1) add_dim(out, x->dims[axis]);
    return view(out, x);
}

static status unsqueeze(tensor *out, const tensor *x, int32_t axis) {
    REQUIRE(wrap(&axis, x->rank + 1));
    add_dims(out, x, 0, axis);
    add_dim(out, 1);
    add_dims(out, x, axis, x->rank);
    return view(out, x);
}

static status transpose(tensor *out, const tensor *x, const tensor *order) {
    REQUIRE(order->size == x->rank);
    for (int32_t axis = 0; axis < x->rank; axis++) add_dim(out, x->dims[order->data[axis].i]);
    TRY(fit(out));
    walk w = NEW_WALK;
    for (int32_t axis = x->rank; axis-- > 0;)
        add_axis(&w, out->dims[axis], span(x, order->data[axis].i + 1, x->rank), 0, 0);
    cell *y = out->data;
    EACH(w, i) *y++ = x->data[AT(w, 0, i)];
    return OK;
}

static status expand(tensor *out, const tensor *x, const tensor *shape) {
    tensor wanted = {.capacity = INT32_MAX};
    cell *y = out->data;
    walk w;
    for (int32_t axis = 0; axis < shape->size; axis++) add_dim(&wanted, shape->data[axis].i);
    TRY(fit(&wanted));
    TRY(broadcast(out, &w, x, &wanted, x));
    EACH(w, i) *y++ = x->data[AT(w, 0, i)];
    return OK;
}

// Copies `count` entries along an axis: from `from` on, `step` apart, to `to` on.
static void copy_along(tensor *out, const tensor *x, int32_t axis, int32_t to, int32_t from, int32_t step,
                       int32_t count) {
    if (count <= 0 || x->size == 0) return;
    const int32_t inner = span(x, axis + 1, x->rank);
    walk w = {.dims = {1}, .at = {to * inner, from * inner}};
    add_axis(&w, inner, 1, 1, 0);
    add_axis(&w, count, inner, count > 1 ? step * inner : 0, 0);
    add_axis(&w, span(x, 0, axis), out->dims[axis] * inner, x->dims[axis] * inner, 0);
    EACH(w, i) out->data[AT(w, 0, i)] = x->data[AT(w, 1, i)];
}

static status slice_axis(tensor *out, const tensor *x, int32_t axis, int64_t start, int64_t end, int32_t step) {
    REQUIRE(wrap(&axis, x->rank) && step != 0);
    const int32_t size = x->dims[axis], backwards = step < 0;
    start = clamp(start < 0 ? start + size : start, 0, size - backwards);
    end = clamp(end < 0 ? end + size : end, -backwards, size - backwards);
    TRY(fit_like(out, x, axis, clamp((end - start + step + (backwards ? 1 : -1)) / step, 0, size)));
    copy_along(out, x, axis, 0, (int32_t)start, step, out->dims[axis]);
    return OK;
}

// A negative amount removes entries.
static status pad(tensor *out, const tensor *x, int32_t axis, int64_t before, int64_t after, const tensor *value) {
    REQUIRE(wrap(&axis, x->rank) && value->size == 1);
    const int32_t size = x->dims[axis];
    const int32_t from = (int32_t)clamp(-before, 0, size), end = (int32_t)clamp(size + after, 0, size);
    TRY(fit_like(out, x, axis, size + before + after));
    for (int32_t i = 0; i < out->size; i++) out->data[i] = value->data[0];
    copy_along(out, x, axis, before > 0 ? (int32_t)before : 0, from, 1, end - from);
    return OK;
}

// Beside a part with values, an empty one may have any shape.
static status concat(tensor *out, int32_t axis, const tensor **parts) {
    const tensor *like = parts[0];
    int64_t total = 0;
    int32_t done = 0;
    for (int k = 0; parts[k]; k++)
        if (like->size == 0 && parts[k]->size) like = parts[k];
    REQUIRE(wrap(&axis, like->rank));
    for (int k = 0; parts[k]; k++) {
        if (like->size && parts[k]->size == 0) continue;
        REQUIRE(parts[k]->rank == like->rank);
        for (int32_t i = 0; i < like->rank; i++) REQUIRE(i == axis || parts[k]->dims[i] == like->dims[i]);
        total += parts[k]->dims[axis];
    }
    TRY(fit_like(out, like, axis, total));
    for (int k = 0; parts[k]; k++) {
        if (parts[k]->size == 0) continue;
        copy_along(out, parts[k], axis, done, 0, 1, parts[k]->dims[axis]);
        done += parts[k]->dims[axis];
    }
    return OK;
}

static status gather(tensor *out, const tensor *x, const tensor *indices, int32_t axis) {
    REQUIRE(wrap(&axis, x->rank));
    add_dims(out, x, 0, axis);
    add_dims(out, indices, 0, indices->rank);
    add_dims(out, x, axis + 1, x->rank);
    TRY(fit(out));
    const int32_t outer = span(x, 0, axis), size = x->dims[axis], inner = span(x, axis + 1, x->rank);
    cell *y = out->data;
    for (int32_t block = 0; block < outer; block++)
        for (int32_t k = 0; k < indices->size; k++) {
            int32_t index = indices->data[k].i;
            REQUIRE(wrap(&index, size));
            for (int32_t i = 0; i < inner; i++) *y++ = x->data[(block * size + index) * inner + i];
        }
    return OK;
}

// Walks `x` in step with `indices`, but stands still along `axis`.
static status element_walk(walk *w, const tensor *x, const tensor *indices, int32_t axis) {
    REQUIRE(indices->rank == x->rank);
    for (int32_t i = x->rank; i-- > 0;) {
        REQUIRE(i == axis || indices->dims[i] <= x->dims[i]);
        add_axis(w, indices->dims[i], i == axis ? 0 : span(x, i + 1, x->rank), span(indices, i + 1, x->rank), 0);
    }
    return OK;
}

static status gather_elements(tensor *out, const tensor *x, const tensor *indices, int32_t axis) {
    walk w = NEW_WALK;
    REQUIRE(wrap(&axis, x->rank));
    TRY(element_walk(&w, x, indices, axis));
    add_dims(out, indices, 0, indices->rank);
    TRY(fit(out));
    const int32_t stride = span(x, axis + 1, x->rank);
    EACH(w, i) {
        int32_t index = indices->data[AT(w, 1, i)].i;
        REQUIRE(wrap(&index, x->dims[axis]));
        out->data[AT(w, 1, i)] = x->data[AT(w, 0, i) + index * stride];
    }
    return OK;
}

static status scatter_elements(tensor *out, function *f, const tensor *x, const tensor *indices,
                               const tensor *updates, int32_t axis) {
    walk w = NEW_WALK;
    REQUIRE(wrap(&axis, x->rank) && updates->size == indices->size);
    TRY(element_walk(&w, x, indices, axis));
    TRY(copy(out, x));
    const int32_t stride = span(x, axis + 1, x->rank);
    EACH(w, i) {
        int32_t index = indices->data[AT(w, 1, i)].i;
        REQUIRE(wrap(&index, x->dims[axis]));
        cell *y = out->data + AT(w, 0, i) + index * stride;
        REQUIRE(f(y, *y, updates->data[AT(w, 1, i)]));
    }
    return OK;
}

// Extends the flat position `at` by one row of `indices`, which addresses the axes from `axis` on.
static status locate(int32_t *at, const tensor *x, int32_t axis, const tensor *indices, int32_t row) {
    const int32_t depth = dim_from_end(indices, 1);
    for (int32_t k = 0; k < depth; k++) {
        int32_t index = indices->data[row * depth + k].i;
        REQUIRE(wrap(&index, x->dims[axis + k]));
        *at = *at * x->dims[axis + k] + index;
    }
    return OK;
}

static status gather_nd(tensor *out, const tensor *x, const tensor *indices, int32_t batch_axes) {
    REQUIRE(indices->rank > batch_axes && dim_from_end(indices, 1) <= x->rank - batch_axes);
    REQUIRE(span(indices, 0, batch_axes) == span(x, 0, batch_axes));
    const int32_t used = batch_axes + dim_from_end(indices, 1), inner = span(x, used, x->rank);
    const int32_t rows = span(indices, 0, indices->rank - 1);
    const int32_t rows_per_batch = span(indices, batch_axes, indices->rank - 1);
    add_dims(out, indices, 0, indices->rank - 1);
    add_dims(out, x, used, x->rank);
    TRY(fit(out));
    for (int32_t row = 0; row < rows; row++) {
        int32_t at = row / rows_per_batch;
        TRY(locate(&at, x, batch_axes, indices, row));
        for (int32_t i = 0; i < inner; i++) out->data[row * inner + i] = x->data[at * inner + i];
    }
    return OK;
}

static status scatter_nd(tensor *out, function *f, const tensor *x, const tensor *indices, const tensor *updates) {
    REQUIRE(indices->rank > 0 && dim_from_end(indices, 1) <= x->rank);
    const int32_t rows = span(indices, 0, indices->rank - 1), inner = span(x, dim_from_end(indices, 1), x->rank);
    REQUIRE(updates->size == (int64_t)rows * inner);
    TRY(copy(out, x));
    for (int32_t row = 0; row < rows; row++) {
        int32_t at = 0;
        TRY(locate(&at, x, 0, indices, row));
        cell *y = out->data + at * inner;
        for (int32_t i = 0; i < inner; i++) REQUIRE(f(y + i, y[i], updates->data[row * inner + i]));
    }
    return OK;
}

static status nonzero(tensor *out, const tensor *x) {
    int32_t count = 0, found = 0;
    for (int32_t i = 0; i < x->size; i++) count += x->data[i].i != 0;
    add_dim(out, x->rank ? x->rank : 1);
    add_dim(out, count);
    TRY(fit(out));
    for (int32_t i = 0; found < count; i++) {
        if (!x->data[i].i) continue;
        int32_t rest = i;
        for (int32_t axis = x->rank - 1; axis > 0; rest /= x->dims[axis--])
            out->data[axis * count + found].i = rest % x->dims[axis];
        out->data[found++].i = rest;
    }
    return OK;
}

// Positions in `scores`, with the best on top. Of equal scores the earlier is better. NaN is worst.
typedef struct {
    cell *items;
    const cell *scores;
    int32_t size;
} heap;

static int outranks(const heap *h, int32_t a, int32_t b) {
    const float first = h->scores[a].f, second = h->scores[b].f;
    if (isnan(second)) return !isnan(first) || a < b;
    return first > second || (first == second && a < b);
}

static void sink(heap *h, int32_t at, int32_t item) {
    for (int32_t child; (child = 2 * at + 1) < h->size; at = child) {
        if (child + 1 < h->size && outranks(h, h->items[child + 1].i, h->items[child].i)) child++;
        if (!outranks(h, h->items[child].i, item)) break;
        h->items[at] = h->items[child];
    }
    h->items[at].i = item;
}

static void heapify(heap *h) {
    for (int32_t at = h->size / 2; at-- > 0;) sink(h, at, h->items[at].i);
}

static int32_t take_best(heap *h) {
    const int32_t best = h->items[0].i;
    h->size--;
    sink(h, 0, h->items[h->size].i);
    return best;
}

// The positions of the k largest values, largest first.
static status top_k(tensor *out, tensor *scratch, const tensor *x, int32_t axis, int32_t k) {
    REQUIRE(wrap(&axis, x->rank) && k <= x->dims[axis]);
    TRY(fit_like(out, x, axis, k));
    const int32_t size = x->dims[axis], inner = span(x, axis + 1, x->rank);
    if (size > scratch->capacity) return OVER_CAPACITY;
    for (int32_t lane = 0; lane * k < out->size; lane++) {
        heap h = {scratch->data, x->data + lane / inner * size * inner + lane % inner, size};
        cell *y = out->data + lane / inner * k * inner + lane % inner;
        for (int32_t i = 0; i < size; i++) h.items[i].i = i * inner;
        heapify(&h);
        for (int32_t i = 0; i < k; i++) y[i * inner].i = take_best(&h) / inner;
    }
    return OK;
}

typedef struct {
    float low[2], high[2];
} rectangle;

static rectangle corners(const cell *box, int centred) {
    rectangle r;
    for (int side = 0; side < 2; side++) {
        const float a = box[side].f, b = box[side + 2].f;
        r.low[side] = centred ? a - b / 2 : a < b ? a : b;
        r.high[side] = centred ? a + b / 2 : a < b ? b : a;
    }
    return r;
}

// Intersection over union.
static float overlap(rectangle a, rectangle b) {
    float shared = 1, area_a = 1, area_b = 1;
    for (int side = 0; side < 2; side++) {
        const float low = a.low[side] > b.low[side] ? a.low[side] : b.low[side];
        const float high = a.high[side] < b.high[side] ? a.high[side] : b.high[side];
        if (high <= low) return 0;
        shared *= high - low;
        area_a *= a.high[side] - a.low[side];
        area_b *= b.high[side] - b.low[side];
    }
    return shared / (area_a + area_b - shared);
}

// Rows of (image, class, box), best first within a class. A NaN `least_score` admits all.
static status non_max_suppression(tensor *out, tensor *scratch, const tensor *boxes, const tensor *scores,
                                  int32_t limit, float most_overlap, float least_score, int centred) {
    REQUIRE(boxes->rank == 3 && scores->rank == 3 && most_overlap >= 0 && most_overlap <= 1);
    const int32_t images = scores->dims[0], classes = scores->dims[1], count = scores->dims[2];
    REQUIRE(boxes->dims[0] == images && boxes->dims[1] == count && boxes->dims[2] == 4);
    if (count > scratch->capacity) return OVER_CAPACITY;
    int32_t rows = 0;
    for (int32_t group = 0; group < images * classes; group++) {
        const cell *own = boxes->data + group / classes * count * 4;
        heap h = {scratch->data, scores->data + group * count, 0};
        for (int32_t i = 0; i < count; i++)
            if (h.scores[i].f > least_score || isnan(least_score)) h.items[h.size++].i = i;
        heapify(&h);
        for (const int32_t first = rows; h.size > 0 && rows - first < limit;) {
            const int32_t best = take_best(&h);
            const rectangle box = corners(own + best * 4, centred);
            int32_t kept = first;
            while (kept < rows && !(overlap(box, corners(own + out->data[kept * 3 + 2].i * 4, centred)) > most_overlap))
                kept++;
            if (kept < rows) continue;
            if (rows >= out->capacity / 3) return OVER_CAPACITY;
            out->data[rows * 3].i = group / classes;
            out->data[rows * 3 + 1].i = group % classes;
            out->data[rows++ * 3 + 2].i = best;
        }
    }
    add_dim(out, rows);
    add_dim(out, 3);
    return fit(out);
}
// end kernels
