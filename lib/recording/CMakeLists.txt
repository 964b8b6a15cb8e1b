ipcprof_module(recording USES ipcprof_base ipcprof_markers ipcprof_redact
               HEADERS catalog.h chunk.h file_sink.h late_symbols.h recent.h recording.h records.h
                       redaction.h relay.h sink.h summary.h syscall_table.h syscalls.h
                       trigger_sink.h wait_event.h writer.h)
target_link_libraries(ipcprof_recording PRIVATE Library::zstd Library::zlib)
ipcprof_add_proto(ipcprof_recording recording.proto)
