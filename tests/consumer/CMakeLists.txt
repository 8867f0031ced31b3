# A separate project, which knows nothing of CUDA or Python. With MOTES_SOURCE it builds motes itself.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(MOTES_SOURCE)
  add_subdirectory(${MOTES_SOURCE} motes)
else()
  find_package(motes 0.1 REQUIRED)
endif()
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE motes::motes)
