ipcprof_module(capture USES ipcprof_store ipcprof_symbols Threads::Threads)
target_compile_definitions(ipcprof_capture PRIVATE
                           IPCPROF_LIBRARY_FOLDER="${ipcprof_bin_to_libraries}")
