/* Runs the tuned network on zeros, and prints the shape of each output and its first value.

     folder() { python -c "import importlib.util as u; print(*u.find_spec('$1').submodule_search_locations)"; }
     tvm=$(folder tvm) ffi=$(folder tvm_ffi)
     cc example.c -o example -I"$ffi/include" -L"$ffi/lib" -L"$tvm/lib" -Wl,-rpath,"$ffi/lib:$tvm/lib" \
         -Wl,--no-as-needed -ltvm_runtime -ltvm_runtime_extra -ltvm_ffi
     ./example ./$library
*/
#include "network.h"

/* The model's inputs, in order. */
static struct {
    size_t bytes;
    DLDataTypeCode type;
    int bits, axes;
    int64_t shape[32];
} wanted[] = {
    $inputs
};
enum { INPUTS = sizeof wanted / sizeof *wanted };

int main(int count, char **arguments) {
    Network network;
    DLTensor inputs[INPUTS];
    const DLTensor *output;
    if (count != 2) {
        fprintf(stderr, "usage: %s LIBRARY\n", arguments[0]);
        return 2;
    }
    for (int at = 0; at < INPUTS; at++) {
        void *data = calloc(wanted[at].bytes, 1);
        inputs[at] = network_tensor(data, wanted[at].type, wanted[at].bits, wanted[at].axes, wanted[at].shape);
    }
    int failed = network_open(&network, arguments[1]) || network_run(&network, inputs, INPUTS);
    if (failed) fprintf(stderr, "%s: %s\n", arguments[1], network.error);
    for (int at = 0; !failed && (output = network_output(&network, at)); at++) {
        printf("output %d has the shape", at);
        for (int axis = 0; axis < output->ndim; axis++) printf(" %lld", (long long)output->shape[axis]);
        int is_empty = 0;
        for (int axis = 0; axis < output->ndim; axis++) is_empty |= !output->shape[axis];
        if (!is_empty && output->dtype.code == kDLFloat && output->dtype.bits == 32)
            printf(", and begins with %g", *(float *)output->data);
        printf("\n");
    }
    network_close(&network);
    for (int at = 0; at < INPUTS; at++) free(inputs[at].data);
    return failed;
}
