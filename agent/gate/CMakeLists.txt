add_library(ipcprof-gate MODULE gate.c)
target_link_libraries(ipcprof-gate PRIVATE ipcprof)
target_link_options(ipcprof-gate PRIVATE LINKER:-z,now,-z,nodelete)
set_target_properties(ipcprof-gate PROPERTIES C_VISIBILITY_PRESET hidden)
