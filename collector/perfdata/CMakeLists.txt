ipcprof_module(perfdata USES ipcprof_trace)
