ipcprof_module(ipdl_tap GUEST USES ipcprof_tap ipcprof_ipdl_common)
ipcprof_register(taps ipdl_tap ipcprof_ipdl_tap)
