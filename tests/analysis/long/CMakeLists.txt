ipcprof_test_program(made_up_traffic SOURCES traffic.c markers.c scheduled.c tangled.c
                     USES ipcprof_recording ipcprof_ipdl)
ipcprof_test_program(steady_calls SOURCES steady_calls.c USES ipcprof)
