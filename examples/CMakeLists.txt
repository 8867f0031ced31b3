file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(MOTES_WITH_CUDA)
  list(APPEND sources sph_density.cu)
endif()

foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE motes::motes)
  add_test(NAME example_${name} COMMAND example_${name})
endforeach()

# Each example prints what it found, and is held to that.
set_tests_properties(example_assign PROPERTIES PASS_REGULAR_EXPRESSION "total 5\n")
set_tests_properties(example_hough PROPERTIES PASS_REGULAR_EXPRESSION "10 votes: radius 2006")
set_tests_properties(example_mean_shift PROPERTIES PASS_REGULAR_EXPRESSION "3 points round \\(1, 1\\)")
set_tests_properties(example_neighbors PROPERTIES PASS_REGULAR_EXPRESSION "0: 1 2\n")
set_tests_properties(example_sum PROPERTIES PASS_REGULAR_EXPRESSION "motes 2\n")
