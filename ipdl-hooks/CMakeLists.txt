ipcprof_add_folders(*)
