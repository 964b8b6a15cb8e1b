ipcprof_module(index USES ipcprof_link ipcprof_findings HEADERS index.h part.h)
target_link_libraries(ipcprof_index PRIVATE ipcprof_model_private)
