ipcprof_unit_test(store USES ipcprof_store)
