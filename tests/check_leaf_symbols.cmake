# Fails if an object built for one instruction set defines code that others could link to by mistake.
execute_process(COMMAND ${NM} --demangle --defined-only --extern-only ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [TW] [^\n]+" functions "${listing}")
if(NOT functions)
  message(FATAL_ERROR "nm listed no functions")
endif()
list(FILTER functions EXCLUDE REGEX "::build<\\(motes::Isa\\)|__clang_call_terminate")
if(functions)
  list(JOIN functions "\n" functions)
  message(FATAL_ERROR "These would carry wide instructions to other callers:\n${functions}")
endif()
