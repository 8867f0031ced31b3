find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_motes NOSTRIP STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
motes_set_flags(_motes)
target_link_libraries(_motes PRIVATE motes::motes)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Other extensions in the process bring CUDA runtimes of their own, and older C++ ones.
  target_link_options(_motes PRIVATE LINKER:--exclude-libs,ALL -static-libstdc++)
endif()
install(TARGETS _motes LIBRARY DESTINATION motes COMPONENT python)
