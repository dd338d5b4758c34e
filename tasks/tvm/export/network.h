/* Calls a tuned network from C or C++. It needs TVM's runtime libraries, and no Python. See example.c.

   Each function that can fail returns 0 if it did not, and else leaves the cause in `error`.
   One thread at a time may use a Network. Set TVM_NUM_THREADS before the first run. */
#ifndef SUPERSONIC_NETWORK_H
#define SUPERSONIC_NETWORK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tvm/ffi/c_api.h>

typedef struct {
    TVMFFIAny library, machine, main, result;
    char error[512];
} Network;

static inline TVMFFIAny network_integer_(int64_t value) {
    TVMFFIAny any;
    memset(&any, 0, sizeof any);
    any.type_index = kTVMFFIInt;
    any.v_int64 = value;
    return any;
}

static inline TVMFFIAny network_pointer_(int32_t type, const void *value) {
    TVMFFIAny any = network_integer_(0);
    any.type_index = type;
    any.v_ptr = (void *)value;
    return any;
}

static inline void network_release_(TVMFFIAny *any) {
    if (any->type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(any->v_obj);
    memset(any, 0, sizeof *any);
}

/* The part of an object that follows its header. */
static inline void *network_body_(void *object) { return (char *)object + sizeof(TVMFFIObject); }

static inline int network_call_(Network *network, void *function, TVMFFIAny *arguments, int count, TVMFFIAny *result) {
    TVMFFIObjectHandle raised = NULL;
    if (!function) {
        snprintf(network->error, sizeof network->error, "it is no tuned network, or libtvm_runtime is not linked");
        return -1;
    }
    if (!TVMFFIFunctionCall(function, arguments, count, result)) return 0;
    TVMFFIErrorMoveFromRaised(&raised);
    TVMFFIByteArray message = ((TVMFFIErrorCell *)network_body_(raised))->message;
    snprintf(network->error, sizeof network->error, "%.*s", (int)message.size, message.data);
    TVMFFIObjectDecRef(raised);
    return -1;
}

static inline int network_global_(Network *network, const char *name, TVMFFIAny *arguments, int count, TVMFFIAny *result) {
    TVMFFIByteArray text = {name, strlen(name)};
    TVMFFIObjectHandle function = NULL;
    TVMFFIFunctionGetGlobal(&text, &function);
    int status = network_call_(network, function, arguments, count, result);
    if (function) TVMFFIObjectDecRef(function);
    return status;
}

static inline int network_find_(Network *network, TVMFFIAny module, const char *name, TVMFFIAny *function) {
    TVMFFIAny arguments[] = {module, network_pointer_(kTVMFFIRawStr, name), network_pointer_(kTVMFFIBool, NULL)};
    return network_global_(network, "ffi.ModuleGetFunction", arguments, 3, function);
}

static inline int network_method_(Network *network, TVMFFIAny module, const char *name, TVMFFIAny *arguments, int count,
                                  TVMFFIAny *result) {
    TVMFFIAny function = network_pointer_(kTVMFFINone, NULL);
    int status = network_find_(network, module, name, &function) ||
                 network_call_(network, function.v_obj, arguments, count, result);
    network_release_(&function);
    return status;
}

/* Load a library. Call network_close afterwards, even if this fails. */
static inline int network_open(Network *network, const char *path) {
    const int pooled = 2; /* TVM's allocator that keeps memory from run to run. */
    TVMFFIAny file = network_pointer_(kTVMFFIRawStr, path);
    TVMFFIAny device[] = {network_integer_(kDLCPU), network_integer_(0), network_integer_(pooled)};
    memset(network, 0, sizeof *network);
    return network_global_(network, "ffi.ModuleLoadFromFile", &file, 1, &network->library) ||
           network_method_(network, network->library, "vm_load_executable", NULL, 0, &network->machine) ||
           network_method_(network, network->machine, "vm_initialization", device, 3, &network->result) ||
           network_find_(network, network->machine, "main", &network->main);
}

/* Describe a contiguous array, such as network_tensor(pixels, kDLFloat, 32, 4, shape). It is not copied. */
static inline DLTensor network_tensor(void *data, DLDataTypeCode type, int bits, int axes, int64_t *shape) {
    DLTensor tensor = {data, {kDLCPU, 0}, axes, {(uint8_t)type, (uint8_t)bits, 1}, shape, NULL, 0};
    return tensor;
}

static inline void network_forget_(DLManagedTensor *lent) { free(lent); }

/* Make a tensor of TVM's that reads the caller's memory. */
static inline int network_lend_(const DLTensor *input, TVMFFIAny *tensor) {
    DLManagedTensor *lent = (DLManagedTensor *)calloc(1, sizeof *lent);
    if (!lent) return -1;
    lent->dl_tensor = *input;
    lent->dl_tensor.data = (char *)input->data + input->byte_offset;
    lent->dl_tensor.byte_offset = 0;
    lent->deleter = network_forget_;
    if (TVMFFITensorFromDLPack(lent, 0, 0, (TVMFFIObjectHandle *)&tensor->v_obj)) return -1;
    tensor->type_index = kTVMFFITensor;
    return 0;
}

/* Run the network on its inputs, in the model's order. They need no alignment, and may be outputs of the last run. */
static inline int network_run(Network *network, const DLTensor *inputs, int count) {
    TVMFFIAny last = network->result, *arguments = (TVMFFIAny *)calloc((size_t)count + 1, sizeof *arguments);
    int status = arguments ? 0 : -1;
    for (int at = 0; !status && at < count; at++) status = network_lend_(&inputs[at], &arguments[at]);
    memset(&network->result, 0, sizeof network->result);
    if (status) snprintf(network->error, sizeof network->error, "out of memory");
    else status = network_call_(network, network->main.v_obj, arguments, count, &network->result);
    for (int at = 0; arguments && at < count; at++) network_release_(&arguments[at]);
    network_release_(&last);
    free(arguments);
    return status;
}

/* Return an output of the last run, which lasts until the next, or NULL if there is none of that number. */
static inline const DLTensor *network_output(Network *network, int number) {
    TVMFFIAny item = network_pointer_(kTVMFFINone, NULL), arguments[] = {network->result, network_integer_(number)};
    if (network->result.type_index == kTVMFFITensor)
        return number ? NULL : (const DLTensor *)network_body_(network->result.v_obj);
    if (number < 0 || network_global_(network, "ffi.ArrayGetItem", arguments, 2, &item)) return NULL;
    const DLTensor *tensor = item.type_index == kTVMFFITensor ? (const DLTensor *)network_body_(item.v_obj) : NULL;
    network_release_(&item); /* The result still holds it. */
    return tensor;
}

static inline void network_close(Network *network) {
    network_release_(&network->result);
    network_release_(&network->main);
    network_release_(&network->machine);
    network_release_(&network->library);
}

#endif
