# wick as a static library in a host's own build:
#
#   set(WICK_LUA lua)         # a target that gives Lua's headers; leave it out for the C API alone
#   add_subdirectory(wick)
#   target_link_libraries(game PRIVATE wick::wick)
cmake_minimum_required(VERSION 3.16)
project(wick LANGUAGES C)

option(WICK_SLIM "Build the small form of wick" OFF)

if(MSVC OR NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "wick needs gcc or clang. On Windows, build it with mingw-w64")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
if(NOT WICK_LUA)
  file(GLOB binding src/lua/*.c)
  list(REMOVE_ITEM sources ${binding})
endif()

add_library(wick STATIC ${sources})
add_library(wick::wick ALIAS wick)
set_target_properties(wick PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden
                                      POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
target_include_directories(wick PUBLIC include PRIVATE src lua)
target_compile_definitions(wick PRIVATE $<$<BOOL:${WICK_SLIM}>:WK_SLIM>)
# Kernels rely on IEEE arithmetic, whatever the host's own flags are, and are optimised unless the build is for debugging.
target_compile_options(wick PRIVATE -fno-fast-math -fwrapv -fopenmp-simd -fno-math-errno -fno-trapping-math
                                    -ffp-contract=fast $<$<NOT:$<CONFIG:Debug>>:-O2>)
if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  target_compile_options(wick PRIVATE -Wa,-muse-unaligned-vector-move)
endif()

find_package(Threads REQUIRED)
target_link_libraries(wick PRIVATE Threads::Threads m ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Windows>:bcrypt>)

# wick's threads, and what it leaves for the host's threads to run as they end, outlive a plug-in that is unloaded.
target_link_options(wick INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)

# The assembler takes files in. The compiler's own record of dependencies misses them, and link-time optimisation would
# look for them without the include path.
set_source_files_properties(src/cuda/source.c src/lua/built_in.c PROPERTIES COMPILE_OPTIONS -fno-lto)
file(GLOB kernels CONFIGURE_DEPENDS src/core/scalar/*.h src/cuda/kernels/*)
set_source_files_properties(src/cuda/source.c PROPERTIES OBJECT_DEPENDS "${kernels}")

if(WICK_LUA)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/lua lua/*.lua)
  list(TRANSFORM scripts REPLACE ".+" "WK_LUA_FILE(\\0)" OUTPUT_VARIABLE entries)
  list(JOIN entries " " entries)
  list(TRANSFORM scripts PREPEND ${PROJECT_SOURCE_DIR}/lua/)
  set_source_files_properties(src/lua/built_in.c PROPERTIES COMPILE_DEFINITIONS "WK_LUA_FILES=${entries}"
                                                            OBJECT_DEPENDS "${scripts}")
  target_link_libraries(wick PUBLIC ${WICK_LUA})
endif()
