# The same host with wick's source inside its build: cmake -B build -DWICK_SOURCE=path/to/wick && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(host LANGUAGES C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(lua REQUIRED IMPORTED_TARGET luajit)

set(WICK_LUA PkgConfig::lua)
add_subdirectory(${WICK_SOURCE} wick)

add_executable(host host.c)
target_link_libraries(host PRIVATE wick::wick)
