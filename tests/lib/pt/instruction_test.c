/* The quick reading of instructions against libipt's, at every byte of some real code. */
#include "lib/pt/instruction.h"

#include <link.h>

#include "lib/pt/packets.h"
#include "tests/support/unit.h"

enum {
    MOST_BYTES = 300 << 10
};

struct memory {
    struct code_source source;
    const uint8_t *start;
    const uint8_t *end;
};

static size_t read_memory(struct code_source *source, uint64_t address, uint8_t *bytes, size_t size)
{
    const struct memory *memory = (const struct memory *)source;

    size = MIN(size, (uintptr_t)memory->end - address);
    memcpy(bytes, (const void *)address, size);
    return size;
}

/* False for an instruction that an old libipt lacks, and cannot be asked about. */
static bool agrees(struct instruction_reader *reader, uint64_t at)
{
    struct instruction ours;
    struct instruction theirs;
    bool is_read = instruction_read(reader, at, ptem_64bit, &ours);

    if (!instruction_read_with_libipt(reader, at, ptem_64bit, &theirs))
        return false;
    if (!is_read || ours.size != theirs.size || ours.kind != theirs.kind ||
        ours.target != theirs.target)
        fail_msg("they differ on %016lx", __builtin_bswap64(*(const uint64_t *)at));
    return true;
}

static void expect_agreement(const uint8_t *start, size_t size)
{
    struct memory memory = {{.read = read_memory, .may_read_ahead = true}, start, start + size};
    struct instruction_reader *reader = instruction_reader_create(&memory.source);
    size_t compared = 0;

    for (uint64_t at = (uintptr_t)start; at < (uintptr_t)memory.end; at++)
        compared += agrees(reader, at);
    assert_true(compared > size / 2);
    instruction_reader_destroy(reader);
}

static int read_libc(struct dl_phdr_info *library, size_t size, void *found)
{
    (void)size;
    for (size_t i = 0; i < library->dlpi_phnum && strstr(library->dlpi_name, "/libc.so"); i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        size_t length = MIN(segment->p_filesz, MOST_BYTES);

        /* Its end has the string functions, with every kind of vector instruction. */
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            expect_agreement(
                (const uint8_t *)(library->dlpi_addr + segment->p_vaddr + segment->p_filesz) -
                    length,
                length);
            *(bool *)found = true;
        }
    }
    return 0;
}

TEST(the_c_library_reads_alike_from_every_byte)
{
    bool found = false;

    dl_iterate_phdr(read_libc, &found);
    assert_true(found);
}

TEST(random_bytes_read_alike)
{
    uint8_t *bytes = memory_new(MOST_BYTES + sizeof(uint64_t), 1);
    uint64_t seed = 1;

    for (size_t i = 0; i < MOST_BYTES; i++)
        bytes[i] = random_below(&seed, 8) ? (uint8_t)random_next(&seed) : 0x0f;
    expect_agreement(bytes, MOST_BYTES);
    free(bytes);
}

TEST(every_opcode_reads_alike)
{
    static const char *const prefixes[] = {"", "\x48", "\x66", "\x66\x48", "\xf2", "\xf3\x41"};
    uint8_t bytes[2 * pt_max_insn_size];
    struct memory memory = {{.read = read_memory}, bytes, bytes + sizeof(bytes)};
    struct instruction_reader *reader = instruction_reader_create(&memory.source);

    for (size_t i = 0; i < 2 * COUNT_OF(prefixes); i++) {
        memset(bytes, 0x25, sizeof(bytes)); /* as a SIB byte, it has no base */

        uint8_t *opcode = mempcpy(bytes, prefixes[i / 2], strlen(prefixes[i / 2]));

        if (i % 2)
            *opcode++ = 0x0f;
        for (unsigned both = 0; both <= UINT16_MAX; both++) {
            opcode[0] = (uint8_t)(both >> 8);
            opcode[1] = (uint8_t)both;
            agrees(reader, (uintptr_t)bytes);
        }
    }
    instruction_reader_destroy(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_c_library_reads_alike_from_every_byte),
        cmocka_unit_test(random_bytes_read_alike),
        cmocka_unit_test(every_opcode_reads_alike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
