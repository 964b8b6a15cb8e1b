ipcprof_module(analysis USES ipcprof_store m)
