/* Linked into every exported library. It is compiled for any processor of the architecture, as C or as C++.

   TVM's virtual machine looks for a function in the library before it looks in Python, so the `relax.run` functions
   here take the place of TVM's own, which are written with NumPy. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tvm/ffi/c_api.h>

#define DECLARE(function, name) \
    int function(void *self, const TVMFFIAny *arguments, int count, TVMFFIAny *result) __asm__("__tvm_ffi_" name)
#define DEFINE(function, name) \
    DECLARE(function, name);   \
    int function(void *self, const TVMFFIAny *arguments, int count, TVMFFIAny *result)
#define BODY(type, any) ((type *)((char *)(any).v_obj + sizeof(TVMFFIObject)))

static int fail(const char *kind, const char *message) {
    TVMFFIErrorSetRaisedFromCStr(kind, message);
    return -1;
}

static char lacking[512];

#ifdef __x86_64__
#include <cpuid.h>

/* `word` counts from EAX to EDX. `state` has the bits of the registers that the operating system must save. */
static void need(const char *name, unsigned leaf, unsigned subleaf, int word, int bit, unsigned state) {
    unsigned words[4] = {0}, saved = 0;
    __get_cpuid(1, words, words + 1, words + 2, words + 3);
    if (words[2] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    int known = __get_cpuid_count(leaf, subleaf, words, words + 1, words + 2, words + 3);
    if (known && words[word] >> bit & 1 && (saved & state) == state) return;
    strcat(lacking, *lacking ? ", " : "the library needs processor features that this machine lacks: ");
    strcat(lacking, name);
}
#endif

__attribute__((constructor)) static void check_processor(void) {
    $needs
}

/* Each compiled function is reached through one of these. */
#define CHECKED(number, name, compiled)                                                                     \
    DECLARE(compiled_##number, compiled);                                                                   \
    DEFINE(checked_##number, name) {                                                                        \
        return *lacking ? fail("RuntimeError", lacking) : compiled_##number(self, arguments, count, result); \
    }
$entries

static const DLTensor *tensor_of(TVMFFIAny any) {
    return any.type_index == kTVMFFITensor ? BODY(DLTensor, any) : (DLTensor *)any.v_ptr;
}

static int64_t product(const int64_t *sizes, int count) { return count ? *sizes * product(sizes + 1, count - 1) : 1; }

/* Return an element. Of a float16, only the order and the zeros are kept. */
static inline long double element(const DLTensor *tensor, int64_t at) {
    const char *data = (const char *)tensor->data + tensor->byte_offset;
    int bits = tensor->dtype.bits;
#define AS(type) ((long double)((const type *)data)[at])
    if (tensor->dtype.code == kDLInt)
        return bits == 64 ? AS(int64_t) : bits == 32 ? AS(int32_t) : bits == 16 ? AS(int16_t) : AS(int8_t);
    if (tensor->dtype.code != kDLFloat)
        return bits == 64 ? AS(uint64_t) : bits == 32 ? AS(uint32_t) : bits == 16 ? AS(uint16_t) : AS(uint8_t);
    return bits == 64 ? AS(double) : bits == 32 ? AS(float) : AS(int16_t) < 0 ? -32768 - AS(int16_t) : AS(int16_t);
}

/* Make `any` a new tensor of zeros, and return its data. It needs only `free`, so it may outlive the library. */
static void *new_tensor(TVMFFIAny *any, DLDataType type, int axes, const int64_t *shape) {
    size_t head = sizeof(DLManagedTensor) + axes * sizeof *shape + 64;
    DLManagedTensor *made = (DLManagedTensor *)calloc(head + product(shape, axes) * type.bits / 8 + 8, 1);
    if (!made) abort();
    void *data = (void *)(((uintptr_t)made + head) / 64 * 64);
    DLTensor tensor = {data, {kDLCPU, 0}, axes, type, (int64_t *)memcpy(made + 1, shape, axes * sizeof *shape), NULL, 0};
    made->dl_tensor = tensor;
    made->deleter = (void (*)(DLManagedTensor *))free;
    memset(any, 0, sizeof *any);
    any->type_index = kTVMFFITensor;
    TVMFFITensorFromDLPack(made, 0, 0, (TVMFFIObjectHandle *)&any->v_obj);
    return data;
}

static int64_t *new_integers(TVMFFIAny *any, int axes, const int64_t *shape) {
    DLDataType type = {kDLInt, 64, 1};
    return (int64_t *)new_tensor(any, type, axes, shape);
}

/* Copy a check's first argument, the values, to its last. Return how many they are. */
static int64_t pass_on(const TVMFFIAny *arguments, int count) {
    const DLTensor *values = tensor_of(arguments[0]);
    int64_t total = product(values->shape, values->ndim);
    memcpy(tensor_of(arguments[count - 1])->data, (char *)values->data + values->byte_offset, total * values->dtype.bits / 8);
    return total;
}

/* Fail with the name of a node, which is a tensor of characters, and a cause. */
static int fail_at(TVMFFIAny name, const char *kind, const char *cause) {
    char message[512];
    snprintf(message, sizeof message, "%.*s: %s", (int)tensor_of(name)->shape[0], (char *)tensor_of(name)->data, cause);
    return fail(kind, message);
}

/* Check what TVM does not. The arguments are an input, the least and the greatest size of each axis, and its name. */
DEFINE(check_input, "supersonic.check_input") {
    const DLTensor *x = tensor_of(arguments[0]);
    const int64_t *ends = (const int64_t *)tensor_of(arguments[1])->data;
    for (int axis = 0; axis < x->ndim; axis++) {
        long long size = x->shape[axis], low = ends[2 * axis], high = ends[2 * axis + 1];
        int64_t stride = product(x->shape + axis + 1, x->ndim - axis - 1);
        char cause[128];
        if (size < low || size > high) {
            snprintf(cause, sizeof cause, "the size %lld of axis %d is outside its range %lld..%lld", size, axis, low, high);
            return fail_at(arguments[2], "ValueError", cause);
        }
        if (x->strides && size > 1 && x->strides[axis] != stride && product(x->shape, x->ndim))
            return fail_at(arguments[2], "ValueError", "its values are not contiguous");
    }
    return 0;
}

/* Return the first argument, or a copy if it has the memory of another. */
DEFINE(owned, "supersonic.owned") {
    const DLTensor *x = tensor_of(arguments[0]);
    for (int at = 1; at < count; at++) {
        if (tensor_of(arguments[at])->data != x->data) continue;
        memcpy(new_tensor(result, x->dtype, x->ndim, x->shape), x->data, product(x->shape, x->ndim) * x->dtype.bits / 8);
        return 0;
    }
    return TVMFFIAnyViewToOwnedAny(arguments, result);
}

/* Copy a tensor, or fail if the copy has another shape. The arguments are the tensor, the node's name, and the copy. */
DEFINE(checked_shape, "supersonic.checked_shape") {
    const DLTensor *x = tensor_of(arguments[0]), *copy = tensor_of(arguments[2]);
    for (int axis = 0; axis < x->ndim; axis++) {
        long long size = x->shape[axis], wanted = copy->shape[axis];
        char cause[128];
        if (size == wanted) continue;
        snprintf(cause, sizeof cause, "an operand has the size %lld where %lld is needed", size, wanted);
        return fail_at(arguments[1], "ValueError", cause);
    }
    pass_on(arguments, count);
    return 0;
}

/* Copy divisors, or fail if one is zero. The arguments are the divisors, the node's name, and the copy. */
DEFINE(checked_divisors, "supersonic.checked_divisors") {
    for (int64_t at = pass_on(arguments, count); at--;)
        if (element(tensor_of(arguments[0]), at) == 0) return fail_at(arguments[1], "ValueError", "division by zero");
    return 0;
}

/* Copy indices, or fail if one is out of range. The arguments are the indices; the sizes of the axes that they index
   in turn, with -1 for a value that is no index; whether they may count from the end; the node's name; and the copy. */
DEFINE(checked_indices, "supersonic.checked_indices") {
    const DLTensor *indices = tensor_of(arguments[0]), *copy = tensor_of(arguments[4]);
    const TVMFFIShapeCell *sizes = BODY(TVMFFIShapeCell, arguments[1]);
    int64_t total = pass_on(arguments, count), from_end = arguments[2].v_int64;
    for (int64_t at = 0, axis = 0; at < total; at++, axis = axis + 1 < (int64_t)sizes->size ? axis + 1 : 0) {
        long long size = sizes->data[axis];
        long double index = element(indices, at);
        if (size < 0 || (index >= 0 && index < size)) continue;
        if (!(index < 0 && index >= -size * from_end)) {
            char cause[128];
            snprintf(cause, sizeof cause, "the index %.20Lg is out of range for a size of %lld", index, size);
            return fail_at(arguments[3], "IndexError", cause);
        }
        if (indices->dtype.bits == 64) ((int64_t *)copy->data)[at] += size;
        else ((int32_t *)copy->data)[at] += size;
    }
    return 0;
}

DEFINE(shape_to_tensor, "relax.run.shape_to_tensor") {
    const TVMFFIShapeCell *shape = BODY(TVMFFIShapeCell, arguments[0]);
    int64_t axes = shape->size;
    memcpy(new_integers(result, 1, &axes), shape->data, axes * sizeof axes);
    return 0;
}

DEFINE(nonzero, "relax.run.nonzero") {
    const DLTensor *x = tensor_of(arguments[0]);
    int64_t total = product(x->shape, x->ndim), shape[] = {x->ndim ? x->ndim : 1, 0};
    for (int64_t at = 0; at < total; at++) shape[1] += element(x, at) != 0;
    int64_t *places = new_integers(result, 2, shape);
    for (int64_t at = 0; at < total; at++) {
        if (element(x, at) == 0) continue;
        for (int64_t axis = x->ndim - 1, rest = at; axis >= 0; rest /= x->shape[axis--])
            places[axis * shape[1]] = rest % x->shape[axis];
        places++;
    }
    return 0;
}

/* Give a box's two lower and two upper edges. */
static void edges_of(const float *box, int centred, float *edges) {
    for (int at = 0; at < 2; at++) {
        float one = centred ? box[at] - box[at + 2] / 2 : box[at], other = centred ? box[at] + box[at + 2] / 2 : box[at + 2];
        int in_order = centred || one < other;
        edges[at] = in_order ? one : other;
        edges[at + 2] = in_order ? other : one;
    }
}

/* Return the area that two boxes share, over the area that they cover. */
static float overlap(const float *a, const float *b) {
    float shared = 1;
    for (int at = 0; at < 2; at++) {
        float length = (a[at + 2] < b[at + 2] ? a[at + 2] : b[at + 2]) - (a[at] > b[at] ? a[at] : b[at]);
        if (!(length > 0)) return 0;
        shared *= length;
    }
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}

static int by_score(const void *one, const void *other, void *scores) {
    int64_t a = *(const int64_t *)one, b = *(const int64_t *)other;
    float first = ((float *)scores)[a], second = ((float *)scores)[b];
    return first > second ? -1 : first < second ? 1 : (a > b) - (a < b);
}

/* ONNX's NonMaxSuppression. The arguments are its five inputs, and whether boxes are given by their centres. */
DEFINE(suppression, "supersonic.suppression") {
    const DLTensor *boxes = tensor_of(arguments[0]), *scores = tensor_of(arguments[1]);
    int64_t classes = scores->shape[1], total = scores->shape[2], most = element(tensor_of(arguments[2]), 0);
    float most_overlap = element(tensor_of(arguments[3]), 0), least_score = element(tensor_of(arguments[4]), 0);
    most = most < 0 ? 0 : most < total ? most : total;
    int64_t shape[] = {0, 3}, room = 3 * total + 3 * most * scores->shape[0] * classes;
    TVMFFIAny scratch;
    int64_t *order = new_integers(&scratch, 1, &room), *chosen = order + 3 * total;
    float *kept = (float *)(order + total);
    for (int64_t row = 0; row < scores->shape[0] * classes; row++) {
        float *own = (float *)scores->data + row * total, *corners = (float *)boxes->data + row / classes * total * 4;
        int64_t candidates = 0, taken = 0;
        for (int64_t at = 0; at < total; at++)
            if (own[at] > least_score) order[candidates++] = at;
        qsort_r(order, candidates, sizeof *order, by_score, own);
        for (int64_t at = 0; at < candidates && taken < most; at++) {
            int64_t other = 0, triple[] = {row / classes, row % classes, order[at]};
            edges_of(corners + 4 * order[at], arguments[5].v_int64, kept + 4 * taken);
            while (other < taken && !(overlap(kept + 4 * other, kept + 4 * taken) > most_overlap)) other++;
            if (other < taken) continue;
            memcpy(chosen + 3 * shape[0]++, triple, sizeof triple);
            taken++;
        }
    }
    memcpy(new_integers(result, 2, shape), chosen, 3 * shape[0] * sizeof *chosen);
    TVMFFIObjectDecRef(scratch.v_obj);
    return 0;
}

/* A tensor seen as `outer` by `count` by `inner`. A slice has one place along the middle axis. */
typedef struct {
    const DLTensor *x;
    int64_t outer, count, inner;
} Slices;

/* Order two slices by their elements, with NaN last. */
static int compare(const Slices *all, int64_t one, int64_t other) {
    for (int64_t at = 0; at < all->outer * all->inner; at++) {
        int64_t start = at / all->inner * all->count * all->inner + at % all->inner;
        long double a = element(all->x, start + one * all->inner), b = element(all->x, start + other * all->inner);
        if (a != b && (a == a || b == b)) return a < b || b != b ? -1 : 1;
    }
    return 0;
}

static int compare_stably(const void *one, const void *other, void *all) {
    int64_t a = *(const int64_t *)one, b = *(const int64_t *)other, order = compare((Slices *)all, a, b);
    return order ? order : (a > b) - (a < b);
}

/* The arguments are the tensor; whether to sort; whether to give the indices, the inverse, the counts; and any axis. */
DEFINE(unique, "relax.run.unique") {
    const DLTensor *x = tensor_of(arguments[0]);
    int axes = count > 5 ? x->ndim : 1, axis = count > 5 ? (arguments[5].v_int64 + axes) % axes : 0, given = 1;
    int64_t shape[axes], distinct = 0, made = 0, total = product(x->shape, x->ndim);
    memcpy(shape, count > 5 ? x->shape : &total, sizeof shape);
    Slices all = {x, product(shape, axis), shape[axis], product(shape + axis + 1, axes - axis - 1)};
    TVMFFIAny outputs[4], scratch;
    int64_t twice = 2 * all.count, *order = new_integers(&scratch, 1, &twice), *first = order + all.count;
    for (int64_t at = 0; at < all.count; at++) order[at] = at;
    qsort_r(order, all.count, sizeof *order, compare_stably, &all);
    for (int64_t at = 0; at < all.count; at++) {
        int repeats = at && !compare(&all, order[at - 1], order[at]);
        first[order[at]] = repeats ? first[order[at - 1]] : order[at];
        distinct += !repeats;
    }
    shape[axis] = distinct;
    char *values = (char *)new_tensor(outputs, x->dtype, axes, shape), *source = (char *)x->data + x->byte_offset;
    int64_t *indices = new_integers(outputs + 1, 1, &distinct), *inverse = new_integers(outputs + 2, 1, &all.count);
    int64_t *counts = new_integers(outputs + 3, 1, &distinct), bytes = all.inner * x->dtype.bits / 8;
    for (int64_t step = 0; step < all.count; step++) {
        int64_t at = arguments[1].v_int64 ? order[step] : step;
        counts[inverse[at] = first[at] == at ? made : inverse[first[at]]]++;
        if (first[at] != at) continue;
        for (int64_t row = 0; row < all.outer; row++)
            memcpy(values + (row * distinct + made) * bytes, source + (row * all.count + at) * bytes, bytes);
        indices[made++] = at;
    }
    TVMFFIObjectDecRef(scratch.v_obj);
    for (int at = 1; at < 4; at++) {
        if (arguments[at + 1].v_int64) outputs[given++] = outputs[at];
        else TVMFFIObjectDecRef(outputs[at].v_obj);
    }
    if (given == 1) {
        *result = outputs[0];
        return 0;
    }
    TVMFFIByteArray name = {"ffi.Array", strlen("ffi.Array")};
    TVMFFIObjectHandle array;
    int status = TVMFFIFunctionGetGlobal(&name, &array) || TVMFFIFunctionCall(array, outputs, given, result);
    TVMFFIObjectDecRef(array);
    while (given--) TVMFFIObjectDecRef(outputs[given].v_obj);
    return -status;
}
