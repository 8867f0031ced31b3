file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
file(GLOB leaf_sources CONFIGURE_DEPENDS */cpu_*leaves.cpp)
list(REMOVE_ITEM sources ${leaf_sources})

add_library(motes STATIC ${sources})
add_library(motes::motes ALIAS motes)
motes_set_flags(motes)
motes_add_leaves(motes ${leaf_sources})
target_compile_features(motes INTERFACE cxx_std_20)  # so that users' CUDA files can include the headers
target_include_directories(motes PRIVATE .
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

find_package(Threads REQUIRED)
target_link_libraries(motes PRIVATE Threads::Threads)

if(MOTES_WITH_CUDA)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
  target_sources(motes PRIVATE ${cuda_sources})
  # The runtime is installed beside the library, so that its users need no toolkit.
  get_target_property(cuda_runtime CUDA::cudart_static IMPORTED_LOCATION)
  file(REAL_PATH ${cuda_runtime} cuda_runtime)
  install(FILES ${cuda_runtime} DESTINATION ${CMAKE_INSTALL_LIBDIR}/motes COMPONENT library)
  target_link_libraries(motes PRIVATE $<BUILD_INTERFACE:${cuda_runtime}>
    $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/motes/libcudart_static.a> ${CMAKE_DL_LIBS} rt)
else()
  target_sources(motes PRIVATE core/cuda/absent.cpp)
endif()
