# Compiles leaf loops once for each instruction set, into `target`. See src/core/dispatch.hpp.
function(motes_add_leaves target)
  set(instruction_sets baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND instruction_sets avx2 avx512)
  endif()
  set(baseline_flags -DMOTES_LEAF_BYTES=16)
  set(avx2_features -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  set(avx2_flags -DMOTES_LEAF_BYTES=32 ${avx2_features})
  set(avx512_flags -DMOTES_LEAF_BYTES=64 ${avx2_features} -mavx512f -mavx512vl -mavx512dq -mavx512bw)

  foreach(isa IN LISTS instruction_sets)
    add_library(${target}_${isa} OBJECT ${ARGN})
    motes_set_flags(${target}_${isa})
    target_include_directories(${target}_${isa} PRIVATE
      ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    # Optimised even in debug builds: a shared function left out of line could be linked into
    # baseline callers. tests/check_leaf_symbols.cmake makes sure that none is.
    target_compile_options(${target}_${isa} PRIVATE -O3 -fno-trapping-math ${${isa}_flags})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
  endforeach()
endfunction()
