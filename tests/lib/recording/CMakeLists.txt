ipcprof_unit_test(recording USES ipcprof_recording)
ipcprof_unit_test(cut USES ipcprof_recording)
ipcprof_unit_test(recent USES ipcprof_recording)
ipcprof_unit_test(summary USES ipcprof_recording)
