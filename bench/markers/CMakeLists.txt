pkg_check_modules(lttng REQUIRED QUIET IMPORTED_TARGET lttng-ust)
ipcprof_test_program(marker_cost SOURCES marker_cost.c USES ipcprof PkgConfig::lttng)
target_include_directories(marker_cost PRIVATE .)
ipcprof_test_program(marker_rate SOURCES marker_rate.c USES ipcprof)
