# The package that find_package(motes) finds.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/motes)

install(TARGETS motes EXPORT motes-targets ARCHIVE COMPONENT library)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE COMPONENT library)
install(EXPORT motes-targets NAMESPACE motes:: DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(motes-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/motes-config.cmake ${PROJECT_BINARY_DIR}/motes-config-version.cmake
  DESTINATION ${package_folder} COMPONENT library)
