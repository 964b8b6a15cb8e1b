# `ipcprof demo` runs this program. cmake/layout.cmake says where it finds it.
file(GLOB sources CONFIGURE_DEPENDS browser/*.c)
add_executable(ipcprof_example_browser ${sources})
set_target_properties(ipcprof_example_browser PROPERTIES OUTPUT_NAME example-browser
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/ipcprof)
# Little optimisation, so that each function of the source is a frame of the profile.
target_compile_options(ipcprof_example_browser PRIVATE -Og -g -fno-inline)
# Binding symbols at start-up keeps the dynamic linker out of the traced call trees.
target_link_options(ipcprof_example_browser PRIVATE LINKER:-z,now)
target_link_libraries(ipcprof_example_browser PRIVATE ipcprof Threads::Threads)
