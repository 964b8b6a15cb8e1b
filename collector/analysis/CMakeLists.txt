ipcprof_module(analysis USES ipcprof_store ipcprof_trace m)
