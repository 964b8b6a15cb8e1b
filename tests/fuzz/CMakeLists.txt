# libFuzzer targets, as build-fuzz/fuzz/NAME. Any other build only compiles them, for the linters.
string(FIND "${CMAKE_C_FLAGS}" -fsanitize=fuzzer-no-link fuzzing)
add_custom_target(fuzzers)

# Coverage of these two would reward longer output, and other mutations.
add_library(fuzz_support STATIC fuzz.c mutator.c)
ipcprof_expose_headers(fuzz_support PUBLIC *.h)
target_link_libraries(fuzz_support PUBLIC ipcprof_pt ipcprof_recording_private ipcprof_test_support
                      Library::yajl)

# fuzz_target(NAME [SOURCES file...] [USES target...] [DEFINES macro...]): NAME.c by default.
function(fuzz_target name)
    cmake_parse_arguments(arg "" "" "SOURCES;USES;DEFINES" ${ARGN})
    if(NOT arg_SOURCES)
        set(arg_SOURCES ${name}.c)
    endif()
    if(fuzzing EQUAL -1)
        add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${arg_SOURCES})
    else()
        add_executable(fuzz_${name} ${arg_SOURCES})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
        set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
    endif()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${arg_USES})
    target_compile_definitions(fuzz_${name} PRIVATE ${arg_DEFINES})
    add_dependencies(fuzzers fuzz_${name})
endfunction()

if(NOT fuzzing EQUAL -1)
    target_compile_options(fuzz_support PRIVATE -fno-sanitize=fuzzer-no-link)
endif()
set_target_properties(fuzz_support PROPERTIES EXCLUDE_FROM_ALL ON)

# The command, as a library.
add_library(fuzz_cli STATIC EXCLUDE_FROM_ALL readers.c)
if(NOT fuzzing EQUAL -1)
    get_target_property(sources ipcprof_cli SOURCES)
    target_sources(fuzz_cli PRIVATE ${sources})
endif()
get_target_property(modules ipcprof_cli LINK_LIBRARIES)
target_link_libraries(fuzz_cli PUBLIC fuzz_support ipcprof_cli_private ${modules})
target_compile_definitions(fuzz_cli PRIVATE main=ipcprof_main
                           $<TARGET_PROPERTY:ipcprof_cli,COMPILE_DEFINITIONS>)

fuzz_target(file)
fuzz_target(packed)
fuzz_target(recording USES fuzz_cli)
fuzz_target(waits USES fuzz_cli)
fuzz_target(arguments USES fuzz_cli -Wl,--wrap=exit)
fuzz_target(ring USES ipcprof_capture_private)
fuzz_target(connections USES ipcprof_capture_private)
get_property(frameworks GLOBAL PROPERTY ipcprof_frameworks)
foreach(framework api ${frameworks})
    string(TOUPPER FRAMEWORK_${framework} number)
    fuzz_target(link_${framework} SOURCES link.c USES fuzz_cli DEFINES FRAMEWORK=${number})
endforeach()

# The preload without what takes the place of libc's functions.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/agent/preload/*.[cS])
list(FILTER sources EXCLUDE REGEX "/interpose[^/]*$")
add_library(fuzz_preload OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz_preload PUBLIC ipcprof_tap_private ipcprof_taps)
get_property(wire_frameworks GLOBAL PROPERTY ipcprof_wire_frameworks)
foreach(framework IN LISTS wire_frameworks)
    fuzz_target(tap_${framework} SOURCES tap.c DEFINES TAP=${framework}_tap
                USES fuzz_preload -Wl,--wrap=tap_drop)
endforeach()
# For seeds.py.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/frameworks.txt
     CONTENT "api;${frameworks}\n${wire_frameworks}\n")
fuzz_target(filter SOURCES filter.c ${PROJECT_SOURCE_DIR}/agent/filter.c
            ${PROJECT_SOURCE_DIR}/agent/filter_table.c USES ipcprof_private)
fuzz_target(prologue USES fuzz_preload)

set(mock MOCK_LIBXUL="$<TARGET_FILE:mock_libxul>")
fuzz_target(ipdl_capture USES ipcprof_ipdl_capture ipcprof_capture_private DEFINES ${mock})
fuzz_target(call_stacks USES ipcprof_capture_private -Wl,--wrap=jit_names_frame DEFINES ${mock})
fuzz_target(symbol_api USES ipcprof_viewer_export_private DEFINES ${mock})
add_dependencies(fuzzers mock_libxul)

fuzz_target(libxul USES ipcprof_ipdl_libxul ipcprof_ipdl_labels)
fuzz_target(elf USES ipcprof_capture_private)
fuzz_target(breakpad USES ipcprof_symbols_private)
fuzz_target(jit)
fuzz_target(notes)
fuzz_target(perf_data USES ipcprof_perfdata)
fuzz_target(gecko_profile USES ipcprof_ipdl_import)
fuzz_target(mojo_trace USES ipcprof_mojo_import)
fuzz_target(mojo_locate USES ipcprof_mojo_locate)
fuzz_target(webkit_locate USES ipcprof_webkit_locate)
fuzz_target(mojom USES ipcprof_mojom)
fuzz_target(redact USES ipcprof_redact)
fuzz_target(pt)
fuzz_target(cutter USES ipcprof_soft_tracer_private ipcprof_tracers_common_private)
fuzz_target(perf_records USES ipcprof_capture_private ipcprof_pt_tracer)
set(sources cache.c guard.c instruction.c translate.c)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/agent/soft/)
fuzz_target(translate SOURCES translate.c ${sources} USES Library::Zydis)
target_include_directories(fuzz_translate PRIVATE
                           $<TARGET_PROPERTY:ipcprof-soft,INCLUDE_DIRECTORIES>)
fuzz_target(control SOURCES control.c fake_endpoint.c USES ipcprof_control_private)
fuzz_target(delivery SOURCES delivery.c fake_endpoint.c USES ipcprof_control_private)
fuzz_target(patch USES ipcprof_ipdl_source_private)
