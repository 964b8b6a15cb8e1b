ipcprof_test_program(soft_workload SOURCES workload.c exceptions.cc instructions.S
                     FLAGS -fno-builtin -fno-sanitize=all USES ipcprof z -Wl,-z,now)

add_library(soft_whole_run MODULE whole_run.c)
target_link_libraries(soft_whole_run PRIVATE ipcprof)
set_target_properties(soft_whole_run PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
