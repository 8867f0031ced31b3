# Decides MOTES_WITH_CUDA, and enables the language if so.
set(MOTES_WITH_CUDA ${MOTES_CUDA})
if(MOTES_CUDA STREQUAL "AUTO")
  # Any nvcc counts. One that refuses the host compiler then says so, and is not passed over.
  find_program(MOTES_NVCC nvcc HINTS ENV CUDA_PATH PATH_SUFFIXES bin)
  if(MOTES_NVCC OR CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(MOTES_WITH_CUDA ON)
  else()
    set(MOTES_WITH_CUDA OFF)
  endif()
endif()

if(MOTES_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for Turing to Hopper, and PTX that the driver compiles for later GPUs.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # Keeps only the toolkit's folders: an older host compiler's would hide the C++ runtime that we need.
  set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
  find_package(CUDAToolkit 12 REQUIRED)
  set(CMAKE_CUDA_STANDARD 20)  # the newest that CUDA 13.0 has
endif()
message(STATUS "motes: CUDA back ends ${MOTES_WITH_CUDA}")
