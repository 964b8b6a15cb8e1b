#include "lib/pt/opcodes.h"

#include <intel-pt.h>

enum {
    IMMEDIATE_MASK = 7, /* its size */
    KNOWN = 1 << 3,
    HAS_MODRM = 1 << 4,
    SPECIAL = 1 << 5, /* a branch, or its immediate depends on more than the opcode */
    PREFIX = 1 << 6,

    OPERAND_SIZE_PREFIX = 0x66,
    ESCAPE = 0x0f,
    REX_W = 0x48,
};

/* What follows an opcode. The digit is the size of the immediate. */
enum {
    XX = 0,
    PF = PREFIX,
    I0 = KNOWN,
    I1 = I0 | 1,
    I4 = I0 | 4,
    M0 = KNOWN | HAS_MODRM,
    M1 = M0 | 1,
    M4 = M0 | 4,
    S0 = I0 | SPECIAL,
    S1 = I1 | SPECIAL,
    S4 = I4 | SPECIAL,
    G0 = M0 | SPECIAL,
    G1 = M1 | SPECIAL,
    G4 = M4 | SPECIAL,
};

/* clang-format off */
static const uint8_t shapes[2][256] = {{
    M0, M0, M0, M0, I1, I4, XX, XX, M0, M0, M0, M0, I1, I4, XX, XX, /* 00 */
    M0, M0, M0, M0, I1, I4, XX, XX, M0, M0, M0, M0, I1, I4, XX, XX, /* 10 */
    M0, M0, M0, M0, I1, I4, XX, XX, M0, M0, M0, M0, I1, I4, PF, XX, /* 20 */
    M0, M0, M0, M0, I1, I4, XX, XX, M0, M0, M0, M0, I1, I4, PF, XX, /* 30 */
    XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, /* 40 */
    I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, /* 50 */
    XX, XX, XX, M0, PF, XX, PF, XX, I4, M4, I1, M1, XX, XX, XX, XX, /* 60 */
    S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, S1, /* 70 */
    M1, M4, XX, M1, M0, M0, M0, M0, M0, M0, M0, M0, XX, M0, XX, XX, /* 80 */
    I0, I0, I0, I0, I0, I0, I0, I0, I0, I0, XX, XX, XX, XX, XX, XX, /* 90 */
    XX, XX, XX, XX, I0, I0, I0, I0, I1, I4, I0, I0, I0, I0, I0, I0, /* a0 */
    I1, I1, I1, I1, I1, I1, I1, I1, S4, S4, S4, S4, S4, S4, S4, S4, /* b0 */
    M1, M1, XX, S0, XX, XX, G1, G4, XX, I0, XX, XX, XX, XX, XX, XX, /* c0 */
    M0, M0, M0, M0, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, /* d0 */
    XX, XX, XX, XX, XX, XX, XX, XX, S4, S4, XX, S1, XX, XX, XX, XX, /* e0 */
    PF, XX, PF, PF, XX, XX, G1, G4, XX, XX, XX, XX, XX, XX, M0, G0, /* f0 */
}, {
    XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, /* 0f 00 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, XX, XX, XX, XX, XX, M0, M0, /* 0f 10 */
    XX, XX, XX, XX, XX, XX, XX, XX, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f 20 */
    XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, XX, /* 0f 30 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f 40 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f 50 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f 60 */
    M1, M1, M1, M1, M0, M0, M0, XX, XX, XX, XX, XX, XX, XX, M0, M0, /* 0f 70 */
    S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, S4, /* 0f 80 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f 90 */
    XX, XX, XX, M0, M1, M0, XX, XX, XX, XX, XX, M0, M1, M0, XX, M0, /* 0f a0 */
    M0, M0, XX, M0, XX, XX, M0, M0, M0, XX, M1, M0, M0, M0, M0, M0, /* 0f b0 */
    M0, M0, M1, XX, M1, M1, M1, XX, I0, I0, I0, I0, I0, I0, I0, I0, /* 0f c0 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f d0 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, /* 0f e0 */
    M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, M0, XX, /* 0f f0 */
}};
/* clang-format on */

/* With its SIB byte and displacement. It is all arithmetic, as tests would be mispredicted. */
static unsigned modrm_size(const uint8_t *modrm)
{
    unsigned mod = *modrm >> 6;
    unsigned has_sib = (mod != 3) & ((*modrm & 7) == 4);
    unsigned is_long = (mod == 2) | ((mod == 0) & ((modrm[has_sib] & 7) == 5));

    return 1 + has_sib + (mod == 1) + 4 * is_long;
}

/* `form` has the size that the table gives. */
static struct opcode_form read_special(const uint8_t *opcode, bool is_wide, struct opcode_form form)
{
    static const uint8_t of_ff[] = {ptic_other, ptic_other, ptic_call,  ptic_error,
                                    ptic_jump,  ptic_error, ptic_other, ptic_error};
    unsigned reg = opcode[1] >> 3 & 7;

    switch (*opcode) {
    case 0xb8 ... 0xbf: /* mov */
        form.size = (uint8_t)(form.size + 4 * is_wide);
        return form;
    case 0xc6: /* of these two groups, only mov is common */
    case 0xc7:
        return reg ? (struct opcode_form){0} : form;
    case 0xf6: /* and of these, only test has an immediate */
    case 0xf7:
        if (reg >= 2)
            form.size = (uint8_t)(form.size - (shapes[0][*opcode] & IMMEDIATE_MASK));
        return form;
    case 0xc3:
        return (struct opcode_form){form.size, ptic_return};
    case 0xe8:
        return (struct opcode_form){form.size, ptic_call};
    case 0xe9:
    case 0xeb:
        return (struct opcode_form){form.size, ptic_jump};
    case 0xff:
        return (struct opcode_form){of_ff[reg] == ptic_error ? 0 : form.size, of_ff[reg]};
    default:
        return (struct opcode_form){form.size, ptic_cond_jump};
    }
}

struct opcode_form opcode_read_common(const uint8_t *bytes)
{
    const uint8_t *rex = bytes + (shapes[0][*bytes] == PREFIX);
    const uint8_t *escape = rex + ((*rex & 0xf0) == 0x40);
    const bool is_escaped = *escape == ESCAPE;
    const uint8_t *opcode = escape + is_escaped;
    const unsigned shape = shapes[is_escaped][*opcode];
    const unsigned immediate = shape & IMMEDIATE_MASK;
    const unsigned modrm = modrm_size(opcode + 1) & -(unsigned)((shape & HAS_MODRM) != 0);
    struct opcode_form form = {(uint8_t)((unsigned)(opcode + 1 - bytes) + modrm + immediate),
                               ptic_other};

    if (!(shape & KNOWN) || ((*bytes == OPERAND_SIZE_PREFIX) & (immediate == 4)))
        return (struct opcode_form){0};
    return shape & SPECIAL ? read_special(opcode, (*rex & 0xf8) == REX_W, form) : form;
}
