# What a tap builds against.
add_library(ipcprof_tap INTERFACE)
ipcprof_expose_headers(ipcprof_tap INTERFACE)
target_link_libraries(ipcprof_tap INTERFACE ipcprof_markers ipcprof)
