ipcprof_test_program(hosts SOURCES hosts.c USES ipcprof)
ipcprof_test_program(guards SOURCES guards.cc USES ipcprof)
