#include "lib/binary/cfi.h"

#include <dwarf.h>

#include "lib/binary/image_private.h"
#include "lib/binary/indirect.h"
#include "lib/binary/unwind.h"

enum {
    MAX_CACHED_RULES = 1 << 17,
    ENTRY_CODE_SIZE = 96,
    MAX_SIMPLE_OPS = 3, /* what dwarf_frame_register() may write */
};

static const struct frame_rule no_rule = {.kind = RULE_NONE};
static const struct frame_rule root_rule = {.kind = RULE_ROOT};

static const struct frame_rule *keep_rule(struct cfi_cache *cache, const struct frame_rule *head,
                                          const struct location *registers)
{
    size_t size = head->count * sizeof(*registers);
    struct frame_rule *rule = bump_allocate(&cache->storage, sizeof(*rule) + size);

    *rule = *head;
    memcpy(rule->registers, registers, size);
    return rule;
}

static bool fits_offset(Dwarf_Word offset)
{
    return (int64_t)offset == (int32_t)offset;
}

static struct location expression(struct cfi_cache *cache, enum location_kind kind,
                                  const Dwarf_Op *ops, size_t count)
{
    /* An empty expression fails when it is evaluated. */
    if (count > UINT8_MAX)
        count = 0;

    void *copy = bump_allocate(&cache->storage, count * sizeof(*ops));

    memcpy(copy, ops, count * sizeof(*ops));
    return (struct location){.kind = (uint8_t)kind, .op_count = (uint8_t)count, .ops = copy};
}

static struct location locate_cfa(struct cfi_cache *cache, const Dwarf_Op *ops, size_t count)
{
    if (count == 1 && ops->atom == DW_OP_bregx && ops->number < UNWIND_REGISTER_COUNT &&
        fits_offset(ops->number2))
        return (struct location){.kind = LOCATION_REGISTER,
                                 .base = (uint8_t)ops->number,
                                 .offset = (int32_t)ops->number2};
    return expression(cache, LOCATION_EXPRESSION, ops, count);
}

static struct location locate_register(struct cfi_cache *cache, const Dwarf_Op *ops, size_t count)
{
    if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
        fits_offset(ops[1].number))
        return (struct location){.kind = LOCATION_SAVED, .offset = (int32_t)ops[1].number};
    if (count == 1 && ops->atom == DW_OP_regx && ops->number < UNWIND_REGISTER_COUNT)
        return (struct location){.kind = LOCATION_REGISTER, .base = (uint8_t)ops->number};
    if (ops[count - 1].atom == DW_OP_stack_value)
        return expression(cache, LOCATION_EXPRESSION, ops, count - 1);
    return expression(cache, LOCATION_AT_EXPRESSION, ops, count);
}

/* libdw's default rule for rsp, which the unwinder applies anyway. */
static bool is_the_cfa(const Dwarf_Op *ops, size_t count)
{
    return count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_stack_value;
}

static bool uses_rbp(const struct location *cfa)
{
    if (cfa->kind == LOCATION_REGISTER)
        return cfa->base == UNWIND_RBP;
    return cfa->op_count && cfa->ops[0].atom == DW_OP_breg0 + UNWIND_RBP;
}

static const struct frame_rule *translate(struct cfi_cache *cache, Dwarf_Frame *frame)
{
    struct location registers[UNWIND_REGISTER_COUNT];
    struct frame_rule rule = {0};
    bool is_signal;
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_frame_info(frame, NULL, NULL, &is_signal) != UNWIND_RIP ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0)
        return &no_rule;
    rule.kind = is_signal ? RULE_SIGNAL : RULE_CALL;
    rule.cfa = locate_cfa(cache, ops, count);
    rule.needs_rbp = uses_rbp(&rule.cfa);
    for (int number = 0; number < UNWIND_REGISTER_COUNT; number++) {
        Dwarf_Op simple[MAX_SIMPLE_OPS];

        if (dwarf_frame_register(frame, number, simple, &ops, &count) != 0)
            return &no_rule;
        /* An undefined return address is how the ABI marks the outermost frame. */
        if (count == 0 && number == UNWIND_RIP)
            return ops ? &root_rule : &no_rule;
        if (count == 0 || (number == UNWIND_RSP && is_the_cfa(ops, count)))
            continue;
        registers[rule.count] = locate_register(cache, ops, count);
        registers[rule.count++].target = (uint8_t)number;
    }
    return keep_rule(cache, &rule, registers);
}

/* Two kinds of code are known to go without tables: the PLTs that lld writes, and the dynamic
 * linker's entry point. */
static const struct frame_rule *rule_without_tables(struct image *image, uint64_t address)
{
    static const struct location return_address = {
        .kind = LOCATION_SAVED, .target = UNWIND_RIP, .offset = -8};
    struct image_function other;
    uint32_t pushed;

    if (indirect_in_stub(&image->file, address, &pushed)) {
        struct frame_rule rule = {
            .kind = RULE_CALL,
            .count = 1,
            .cfa = {.kind = LOCATION_REGISTER, .base = UNWIND_RSP, .offset = 8 + (int32_t)pushed}};

        return keep_rule(&image->cfi, &rule, &return_address);
    }
    if (image->file.entry && address - image->file.entry < ENTRY_CODE_SIZE &&
        !fde_table_find(&image->fdes, image->file.entry, &other) &&
        code_runs_straight(image, image->file.entry, address))
        return &root_rule;
    return &no_rule;
}

/* Looking first spares opening the debug information of the many files that have no such table. */
static Dwarf_CFI *debug_frame(struct image *image)
{
    struct image_bytes section;

    if (!elf_file_section(&image->file, ".debug_frame", &section) &&
        !elf_file_section(image_debug_file(image), ".debug_frame", &section))
        return NULL;
    return dwarf_getcfi(image_dwarf(image));
}

static uint64_t end_of_segments(const struct elf_file *file)
{
    uint64_t end = 0;

    vec_each (segment, &file->segments)
        end = MAX(end, segment->p_offset + segment->p_filesz);
    return end;
}

/* libdw overlooks the table's index if the linker put that after it, as gold does, and then reads
 * every entry up to the wanted one. In a file that ends before its section headers, it goes by the
 * segments, and finds the index. */
static void open_eh_frame(struct image *image)
{
    struct cfi_cache *cache = &image->cfi;
    const struct file_view *view = &image->file.view;
    GElf_Ehdr header;

    cache->opened = true;
    if (image->fdes.count && gelf_getehdr(image->file.elf, &header) &&
        end_of_segments(&image->file) <= header.e_shoff && header.e_shoff <= view->size) {
        cache->segments_only = elf_memory((char *)view->bytes, header.e_shoff);
        cache->eh_frame = cache->segments_only ? dwarf_getcfi_elf(cache->segments_only) : NULL;
    }
    if (!cache->eh_frame)
        cache->eh_frame = dwarf_getcfi_elf(image->file.elf);
}

static const struct frame_rule *read_rule(struct image *image, uint64_t address)
{
    struct cfi_cache *cache = &image->cfi;
    Dwarf_Frame *frame;

    if (!cache->opened)
        open_eh_frame(image);
    if (dwarf_cfi_addrframe(cache->eh_frame, address, &frame) != 0 &&
        dwarf_cfi_addrframe(debug_frame(image), address, &frame) != 0)
        return rule_without_tables(image, address);

    const struct frame_rule *rule = translate(cache, frame);

    free(frame);
    return rule;
}

static void forget_rules(struct cfi_cache *cache)
{
    map_free(&cache->rules);
    bump_free(&cache->storage);
}

const struct frame_rule *cfi_rule(struct image *image, uint64_t address)
{
    struct cfi_cache *cache = &image->cfi;
    const struct frame_rule *rule = map_get_pointer(&cache->rules, address, 0);

    if (rule)
        return rule;
    if (cache->rules.count >= MAX_CACHED_RULES)
        forget_rules(cache);
    rule = read_rule(image, address);
    map_put_pointer(&cache->rules, address, 0, rule);
    return rule;
}

void cfi_cache_free(struct cfi_cache *cache)
{
    forget_rules(cache);
    dwarf_cfi_end(cache->eh_frame);
    elf_end(cache->segments_only);
}
