set(example ${PROJECT_SOURCE_DIR}/examples/browser)
ipcprof_test_program(export_traffic SOURCES traffic.c ${example}/ipc.c USES ipcprof)
target_include_directories(export_traffic PRIVATE ${example})
