/* So many functions that a table of them shows in the memory used. */
    .text
    .rept 20000
    .cfi_startproc
    ret
    .cfi_endproc
    .endr

    .section .note.GNU-stack, "", @progbits
