# The code under test is built several ways, as libraries that the tests load.
function(symbols_subject name)
    cmake_parse_arguments(arg "" "" "SOURCES;FLAGS;LINK" ${ARGN})
    add_library(symbols_${name} MODULE ${arg_SOURCES})
    set_target_properties(symbols_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_options(symbols_${name} PRIVATE -g -fno-sanitize=all ${arg_FLAGS})
    target_link_options(symbols_${name} PRIVATE ${arg_LINK})
    set(subjects ${subjects} symbols_${name} PARENT_SCOPE)
endfunction()

set(subjects)
symbols_subject(frames_o0 SOURCES frames.c FLAGS -O0)
symbols_subject(frames_o2 SOURCES frames.c FLAGS -O2 -fomit-frame-pointer)
symbols_subject(frames_o2_fp SOURCES frames.c FLAGS -O2 -fno-omit-frame-pointer)
symbols_subject(frames_hardened SOURCES frames.c LINK -s -Wl,-z,ibtplt
                FLAGS -O2 -fno-omit-frame-pointer -fstack-clash-protection -fcf-protection
                      -fstack-protector-strong)
symbols_subject(frames_no_tables SOURCES frames.c LINK -Wl,--no-ld-generated-unwind-info
                FLAGS -O2 -fno-asynchronous-unwind-tables)
symbols_subject(frames_only_fp SOURCES frames.c LINK -s
                FLAGS -O2 -fno-omit-frame-pointer -fno-asynchronous-unwind-tables)
symbols_subject(frames_by_gold SOURCES crowd.S frames.c FLAGS -O2 LINK -fuse-ld=gold)
symbols_subject(frames_by_ld SOURCES crowd.S frames.c FLAGS -O2)
symbols_subject(names SOURCES names.cc FLAGS -O2)

ipcprof_unit_test(unwind USES ipcprof_binary Threads::Threads ${CMAKE_DL_LIBS})
ipcprof_unit_test(space USES ipcprof_binary)
ipcprof_unit_test(jit_code USES ipcprof_binary)
ipcprof_unit_test(notes USES ipcprof_binary)
ipcprof_unit_test(demangle USES ipcprof_binary_private)
foreach(test unwind_test space_test)
    target_compile_definitions(${test} PRIVATE SUBJECTS="${CMAKE_CURRENT_BINARY_DIR}")
    add_dependencies(${test} ${subjects})
endforeach()

ipcprof_test_program(symbolize SOURCES symbolize.c USES ipcprof_symbols)
ipcprof_test_program(count_stacks SOURCES count_stacks.c USES ipcprof_recording)

add_subdirectory(search)
