/* Functions with frame pointers, and with neither symbols nor unwind tables. */
.macro begin
        .balign 16, 0xcc
        push %rbp
        mov %rsp, %rbp
.endm

.macro return
        pop %rbp
        ret
.endm

.macro anchor text
        .pushsection .rodata
9:      .string "\text"
        .popsection
        lea 9b(%rip), %rsi
.endm

/* Ten bytes of instructions that are too short to be probed alone. */
.macro short_ones
        .rept 5
        xor %eax, %eax
        .endr
.endm

        .text
        begin
helper_user:
        test %edi, %edi
        je 1f
        call helper
1:      return

        .balign 16, 0xcc
helper: push %rbp
        add $8, %rdi
        mov %rsp, %rbp
        anchor "used in a helper"
        return

        begin
        test %edi, %edi
        je 1f
        call helper
1:      test %esi, %esi
        je 2f
        .byte 0x67, 0x0f, 0xb9, 0x40, 0x02 /* ud1 */
2:      return

        begin
        anchor "nothing calls this helper"
        return

        begin
        anchor "straight"
        short_ones
        call *%rdx
        return

        begin
        anchor "a loop into it"
        xor %eax, %eax
1:      short_ones
        call *%rdx
        dec %ebx
        jne 1b
        return

        begin
        anchor "a switch"
        short_ones
        call *%rdx
        add %rcx, %rax
        jmp *%rax
        return

        begin
        anchor "a cold part"
        short_ones
        call *%rdx
        jne helper_user
        return

        begin
        anchor "a leaf"
        short_ones
        return

        begin
        anchor "wide vectors"
        short_ones
        vmovups (%rdi), %ymm0
        call *%rdx
        return

        .section .rodata
        .balign 65536
        .skip 65536 - 5
        .asciz "astride a boundary"

        .section .note.GNU-stack, "", @progbits
