# Each benchmark is a folder with a bench.py. Its programs are built with ipcprof_test_program().
ipcprof_add_folders(*)
