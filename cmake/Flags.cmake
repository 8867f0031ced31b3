# The flags of all of the project's own code. Results repeat across instruction sets and devices
# only because no compiler may fuse a multiplication with an addition.
function(motes_set_flags target)
  target_compile_definitions(${target} PRIVATE MOTES_WITH_CUDA=$<BOOL:${MOTES_WITH_CUDA}>)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-Xcompiler=-ffp-contract=off>")
  if(MOTES_DEVELOP)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
      "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-lineinfo>")
  endif()
endfunction()
