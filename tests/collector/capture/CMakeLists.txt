ipcprof_test_program(caller SOURCES caller.c USES ipcprof)
ipcprof_test_program(family SOURCES family.c)
ipcprof_test_program(without_perf SOURCES without_perf.c)
ipcprof_test_program(static_program SOURCES static_program.c FLAGS -fno-sanitize=all
                     USES -static -fno-sanitize=all)
ipcprof_unit_test(ring_reader USES ipcprof_capture_private)

ipcprof_test_program(sleeper_static SOURCES sleeper.c FLAGS -fno-sanitize=all
                     USES -static -fno-sanitize=all)
ipcprof_test_program(sleeper_i386 SOURCES sleeper.c FLAGS -m32 -fno-sanitize=all
                     USES -m32 -nostdlib -static -fno-sanitize=all)
add_library(slow_loader MODULE slow_loader.c)
target_compile_options(slow_loader PRIVATE -fno-sanitize=all -fno-stack-protector)
target_link_options(slow_loader PRIVATE -nostdlib -fno-sanitize=all)
set_target_properties(slow_loader PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

ipcprof_test_program(stormy SOURCES stormy.c USES ipcprof)
ipcprof_unit_test(storms USES ipcprof_capture_private 
                  -Wl,--wrap=perf_events_set_sampling,--wrap=feed_time)
