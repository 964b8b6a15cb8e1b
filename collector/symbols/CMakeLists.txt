pkg_check_modules(symbols_libraries REQUIRED QUIET IMPORTED_TARGET libdw libelf capstone zlib)
find_library(IBERTY iberty REQUIRED)

ipcprof_module(symbols USES ipcprof_base)
target_link_libraries(ipcprof_symbols PRIVATE PkgConfig::symbols_libraries ${IBERTY}
                      Threads::Threads)
