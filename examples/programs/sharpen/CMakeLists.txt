cmake_minimum_required(VERSION 3.28)
project(sharpen C CXX)

find_package(Halide REQUIRED)
find_package(SuperSonic REQUIRED)

add_halide_generator(generator SOURCES generator.cpp)
add_supersonic_library(sharpen FROM generator THREADS 2)

add_executable(check check.c)
target_link_libraries(check PRIVATE sharpen)
