/* The entry points of an exported library. They call the pipeline only on a processor that can run it.

   This file and Halide's runtime are compiled for the oldest processor of the architecture. The macros HEADER, NAME,
   PARAMETERS and ARGUMENTS describe the pipeline's function, and FEATURES has NEED(feature) for each that it uses.
   The C library's headers stay out, as NAME may be one of their names. */
#include "HalideRuntime.h"
#include HEADER

#define JOINED(one, other) one##other
#define NAMED(name, suffix) JOINED(name, suffix)
#define QUOTED(name) #name
#define TEXT(name) QUOTED(name)
#define NEED(feature) {halide_target_feature_##feature, " " #feature},

int NAMED(NAME, _tuned)(PARAMETERS);
int NAMED(NAME, _tuned_argv)(void **arguments);
const struct halide_filter_metadata_t *NAMED(NAME, _tuned_metadata)(void);

/* Halide's default error handler aborts, so the message is printed instead unless the caller has set a handler. */
static int refuse_processor(const char *missing) {
    static struct halide_mutex lock;
    char message[1024];
    const char *format = TEXT(NAME) " needs processor features that this machine lacks:%s\n";
    __builtin_snprintf(message, sizeof message, format, missing);
    halide_mutex_lock(&lock);
    halide_error_handler_t handler = halide_set_error_handler(halide_default_error);
    halide_set_error_handler(handler);
    halide_mutex_unlock(&lock);
    (handler == halide_default_error ? halide_print : halide_error)(NULL, message);
    return halide_error_code_generic_error;
}

static int check_processor(void) {
    static const struct { int feature; const char *name; } needed[] = {FEATURES{0, NULL}};
    static _Atomic int passed;
    if (passed) return 0;
    char missing[512] = "";
    for (int at = 0; needed[at].name; at++) {
        uint64_t mask[(halide_target_feature_end + 63) / 64] = {0};
        mask[needed[at].feature / 64] = (uint64_t)1 << needed[at].feature % 64;
        if (!halide_can_use_target_features(sizeof mask / sizeof *mask, mask))
            __builtin_strcat(missing, needed[at].name);
    }
    passed = !*missing;
    return *missing ? refuse_processor(missing) : 0;
}

int NAME(PARAMETERS) { return check_processor() ?: NAMED(NAME, _tuned)(ARGUMENTS); }

int NAMED(NAME, _argv)(void **arguments) { return check_processor() ?: NAMED(NAME, _tuned_argv)(arguments); }

const struct halide_filter_metadata_t *NAMED(NAME, _metadata)(void) { return NAMED(NAME, _tuned_metadata)(); }
