/* libipt has the last word, since it takes over wherever the graph fails. But its length decoder is
 * not public, and reaching it takes a trace which says "tracing is on at this address". That is
 * slow, so the instructions about which there is no doubt are read without it: the commonest by a
 * table, and others by Zydis. */
#include "lib/pt/instruction.h"

#include <Zydis/Zydis.h>

#include "lib/pt/opcodes.h"
#include "lib/pt/packets.h"

enum {
    WINDOW_SIZE = 60
};

struct instruction_reader {
    struct code_source *source;
    ZydisDecoder zydis;
    struct pt_insn_decoder *libipt;
    uint8_t trace[64];

    /* The code that was read last, with room for a look beyond it. */
    uint64_t window_address;
    size_t window_size;
    uint8_t window[WINDOW_SIZE + pt_max_insn_size];
};

int code_source_read_for_libipt(uint8_t *buffer, size_t size, const struct pt_asid *asid,
                                uint64_t address, void *source)
{
    struct code_source *code = source;
    size_t got = code->read(code, address, buffer, size);

    (void)asid;
    return got ? (int)got : -pte_nomap;
}

struct instruction_reader *instruction_reader_create(struct code_source *source)
{
    struct instruction_reader *reader = memory_new(1, sizeof(*reader));
    struct pt_config config = packets_config(NULL, reader->trace, sizeof(reader->trace));

    reader->source = source;
    ZydisDecoderInit(&reader->zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&reader->zydis, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    reader->libipt = memory_check(pt_insn_alloc_decoder(&config));
    pt_image_set_callback(pt_insn_get_image(reader->libipt), code_source_read_for_libipt, source);
    return reader;
}

void instruction_reader_destroy(struct instruction_reader *reader)
{
    pt_insn_free_decoder(reader->libipt);
    free(reader);
}

/* False for an indirect branch. A direct one ends in its displacement. */
static bool direct_target(const struct pt_insn *branch, uint64_t *target)
{
    size_t at = 0;

    while (at + 1 < branch->size && opcode_is_prefix(branch->raw[at]))
        at++;
    if (branch->raw[at] == 0xff)
        return false;
    at += branch->raw[at] == 0x0f ? 2 : 1;

    uint64_t displacement = branch->raw[branch->size - 1] & 0x80 ? UINT64_MAX : 0;

    for (size_t i = branch->size; i > at; i--)
        displacement = displacement << 8 | branch->raw[i - 1];
    *target = branch->ip + branch->size + displacement;
    return true;
}

static enum block_kind classify(const struct pt_insn *instruction, uint64_t *target)
{
    uint64_t end = instruction->ip + instruction->size;

    *target = end;
    switch (instruction->iclass) {
    case ptic_cond_jump:
        direct_target(instruction, target);
        return BLOCK_CONDITIONAL;
    case ptic_jump:
        return direct_target(instruction, target) ? BLOCK_JUMP : BLOCK_INDIRECT_JUMP;
    case ptic_call:
        if (!direct_target(instruction, target))
            return BLOCK_INDIRECT_CALL;
        /* A call to the next instruction only reads its address, as the processor knows too. */
        return *target == end ? BLOCK_JUMP : BLOCK_CALL;
    case ptic_return:
        return BLOCK_RETURN;
    case ptic_far_call:
    case ptic_far_return:
    case ptic_far_jump:
        return BLOCK_FAR;
    default:
        return BLOCK_PLAIN;
    }
}

static struct instruction describe(const struct pt_insn *decoded)
{
    struct instruction instruction = {.size = decoded->size};

    instruction.kind = (uint8_t)classify(decoded, &instruction.target);
    return instruction;
}

bool instruction_read_with_libipt(struct instruction_reader *reader, uint64_t address, uint8_t mode,
                                  struct instruction *instruction)
{
    struct pt_insn decoded = {.iclass = ptic_error};
    struct pt_event event;

    packet_put_psbend(
        packet_put_ip(packet_put_mode(packet_put_psb(reader->trace), mode), OPCODE_FUP, address));

    int status = pt_insn_sync_set(reader->libipt, 0);

    while (status >= 0 && (status & pts_event_pending))
        status = pt_insn_event(reader->libipt, &event, sizeof(event));
    /* A branch fails for want of packets, but only after it has been decoded. */
    if (status >= 0)
        pt_insn_next(reader->libipt, &decoded, sizeof(decoded));
    if (decoded.iclass == ptic_error || !decoded.size)
        return false;
    *instruction = describe(&decoded);
    return true;
}

/* False for branches and for opcodes that are not Intel's. */
static bool is_plain(const ZydisDecodedInstruction *decoded)
{
    static const uint8_t rare[] = {0x9a, 0xc2, 0xc3, 0xca, 0xcb, 0xcc,
                                   0xcd, 0xce, 0xcf, 0xea, 0xf1, 0xff};
    static const uint8_t rare_after_0f[] = {0x01, 0x05, 0x07, 0x34, 0x35, 0xa6, 0xa7, 0xb9, 0xff};

    if (decoded->raw.imm[0].is_relative)
        return false;
    if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
               decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F)
        return !memchr(rare_after_0f, decoded->opcode, sizeof(rare_after_0f));
    return decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT ||
           !memchr(rare, decoded->opcode, sizeof(rare));
}

static bool read_with_zydis(struct instruction_reader *reader, const uint8_t *bytes,
                            size_t available, struct opcode_form *form)
{
    ZydisDecodedInstruction zydis;

    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&reader->zydis, NULL, bytes, available, &zydis)) ||
        !is_plain(&zydis))
        return false;
    *form = (struct opcode_form){zydis.length, ptic_other};
    return true;
}

/* Returns how many bytes there are from `*bytes` on. */
static size_t read_bytes(struct instruction_reader *reader, uint64_t address, const uint8_t **bytes)
{
    struct code_source *source = reader->source;
    uint64_t offset = address - reader->window_address;

    if (!source->may_read_ahead || offset > reader->window_size ||
        reader->window_size - offset < pt_max_insn_size) {
        offset = 0;
        reader->window_address = address;
        reader->window_size = source->read(source, address, reader->window,
                                           source->may_read_ahead ? WINDOW_SIZE : pt_max_insn_size);
    }
    *bytes = reader->window + offset;
    return reader->window_size - offset;
}

bool instruction_read(struct instruction_reader *reader, uint64_t address, uint8_t mode,
                      struct instruction *instruction)
{
    const uint8_t *bytes;
    size_t available = read_bytes(reader, address, &bytes);
    struct opcode_form form = opcode_read_common(bytes);

    if (!available)
        return false;
    if (mode != ptem_64bit || ((!form.size || form.size > available) &&
                               !read_with_zydis(reader, bytes, available, &form)))
        return instruction_read_with_libipt(reader, address, mode, instruction);
    if (form.class == ptic_other) {
        *instruction = (struct instruction){address + form.size, form.size, BLOCK_PLAIN};
        return true;
    }

    struct pt_insn branch = {.ip = address, .iclass = form.class, .size = form.size};

    memcpy(branch.raw, bytes, sizeof(branch.raw));
    *instruction = describe(&branch);
    return true;
}
