find_package(GTest CONFIG QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest
    URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz SYSTEM)
  FetchContent_MakeAvailable(googletest)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(motes_tests ${sources})
motes_set_flags(motes_tests)
target_compile_options(motes_tests PRIVATE -O1)  # compiles in half the time
target_include_directories(motes_tests PRIVATE .)
target_link_libraries(motes_tests PRIVATE motes::motes GTest::gtest_main)

set(shards 5)  # not 4, or each would get one back end
foreach(shard RANGE 1 ${shards})
  math(EXPR index "${shard} - 1")
  add_test(NAME motes_tests_${shard} COMMAND motes_tests --gtest_brief=1)
  set_tests_properties(motes_tests_${shard} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${index}")
endforeach()

foreach(isa avx2 avx512)
  if(TARGET motes_${isa})
    add_test(NAME ${isa}_symbols_stay_private
      COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:motes_${isa}>"
        -P ${CMAKE_CURRENT_SOURCE_DIR}/check_leaf_symbols.cmake)
  endif()
endforeach()
