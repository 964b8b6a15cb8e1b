ipcprof_module(base)
