ipcprof_test_program(bench_soft SOURCES soft.c FLAGS -fno-builtin USES ipcprof z)
