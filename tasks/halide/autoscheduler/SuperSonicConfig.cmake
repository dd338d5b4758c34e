# Found by find_package(SuperSonic). It defines the autoscheduler Halide::SuperSonic, and add_supersonic_library.
include(CMakeFindDependencyMacro)
if (NOT COMMAND add_halide_library)
    find_dependency(HalideHelpers)
endif ()

if (NOT HalideHelpers_VERSION VERSION_EQUAL 21.0.0)
    message(FATAL_ERROR "SuperSonic schedules for Halide 21.0.0, and this project has Halide ${HalideHelpers_VERSION}.")
endif ()

if (NOT TARGET Halide::SuperSonic)
    find_program(SuperSonic_COMMAND supersonic-halide HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin"
                 REQUIRED NO_CMAKE_FIND_ROOT_PATH)
    execute_process(COMMAND "${SuperSonic_COMMAND}" OUTPUT_VARIABLE SuperSonic_PLUGIN
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    add_library(Halide::SuperSonic UNKNOWN IMPORTED)
    set_target_properties(Halide::SuperSonic PROPERTIES IMPORTED_LOCATION "${SuperSonic_PLUGIN}")
endif ()

# It takes THREADS, and all the arguments of add_halide_library. It is a macro, since those may name variables to set.
macro(add_supersonic_library name)
    cmake_parse_arguments(_SuperSonic "" THREADS "" ${ARGN})
    if (DEFINED _SuperSonic_THREADS)
        list(APPEND _SuperSonic_UNPARSED_ARGUMENTS PARAMS "autoscheduler.parallelism=${_SuperSonic_THREADS}")
    endif ()
    add_halide_library(${name} ${_SuperSonic_UNPARSED_ARGUMENTS} AUTOSCHEDULER Halide::SuperSonic)
endmacro()
