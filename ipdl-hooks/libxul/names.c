#include "ipdl-hooks/libxul/names.h"

#include "ipdl-hooks/common/events.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/binary/notes.h"
#include "lib/binary/search/listing.h"
#include "lib/binary/search/references.h"

#define OMITTED_SUFFIX "End"

enum {
    MAX_STEPS = 2048,
    /* Protocols and their messages are numbered in a row, with holes shorter than these. */
    PROTOCOL_GAP = 64,
    MESSAGE_GAP = 64,
    MAX_PROTOCOLS = 2048,
    MAX_NAMES = 1 << 16,
    MAX_CANDIDATES = 8,
    MAX_OMITTED = 64,
    MAX_NAME_SIZE = 128,
};

struct ipdl_names {
    struct image *image;
    struct listing listing;
    u32_vec types;
    struct map addresses; /* of their names */
    u64_vec omitted;      /* the addresses of names */
    bool looked_for_omitted;
};

/* Just enough of a processor for a compiled switch. Whatever else it meets makes it fail. */
struct machine {
    struct image *image;
    uint64_t registers[GPR_COUNT + 1]; /* GPR_NONE reads as 0 */
    uint64_t left, right;              /* what the flags compare, sign-extended */
    bool has_flags;
    bool failed;
};

static uint64_t zero_extend(uint64_t value, unsigned size)
{
    return size >= sizeof(value) ? value : value & ((UINT64_C(1) << 8 * size) - 1);
}

static uint64_t sign_extend(uint64_t value, unsigned size)
{
    uint64_t sign = size && size < sizeof(value) ? UINT64_C(1) << (8 * size - 1) : 0;

    return (zero_extend(value, size) ^ sign) - sign;
}

static uint64_t address_of(const struct machine *machine, const struct operand *operand)
{
    return machine->registers[operand->base] + machine->registers[operand->index] * operand->scale +
           (uint64_t)operand->value;
}

static uint64_t read_operand(struct machine *machine, const struct operand *operand)
{
    struct image_bytes data;
    uint64_t value = 0;

    if (operand->kind == OPERAND_CONSTANT)
        return (uint64_t)operand->value;
    if (operand->kind == OPERAND_REGISTER)
        return zero_extend(machine->registers[operand->base], operand->size);
    if (operand->kind == OPERAND_MEMORY && operand->size <= sizeof(value) &&
        image_bytes_at(machine->image, address_of(machine, operand), &data) &&
        data.size >= operand->size)
        memcpy(&value, data.bytes, operand->size);
    else
        machine->failed = true;
    return value;
}

static void write_operand(struct machine *machine, const struct operand *operand, uint64_t value)
{
    if (operand->kind == OPERAND_REGISTER && operand->size >= sizeof(uint32_t))
        machine->registers[operand->base] = zero_extend(value, operand->size);
    else
        machine->failed = true;
}

static void compare(struct machine *machine, uint64_t left, uint64_t right, unsigned size)
{
    machine->left = sign_extend(left, size);
    machine->right = sign_extend(right, size);
    machine->has_flags = true;
}

static bool holds(struct machine *machine, unsigned id)
{
    int as_signed = COMPARE((int64_t)machine->left, (int64_t)machine->right);
    int as_unsigned = COMPARE(machine->left, machine->right);

    machine->failed |= !machine->has_flags;
    switch (id) {
    case ZYDIS_MNEMONIC_JZ:
    case ZYDIS_MNEMONIC_CMOVZ:
        return as_signed == 0;
    case ZYDIS_MNEMONIC_JNZ:
    case ZYDIS_MNEMONIC_CMOVNZ:
        return as_signed != 0;
    case ZYDIS_MNEMONIC_JNLE:
        return as_signed > 0;
    case ZYDIS_MNEMONIC_JNL:
        return as_signed >= 0;
    case ZYDIS_MNEMONIC_JL:
        return as_signed < 0;
    case ZYDIS_MNEMONIC_JLE:
        return as_signed <= 0;
    case ZYDIS_MNEMONIC_JNBE:
        return as_unsigned > 0;
    case ZYDIS_MNEMONIC_JNB:
        return as_unsigned >= 0;
    case ZYDIS_MNEMONIC_JB:
        return as_unsigned < 0;
    case ZYDIS_MNEMONIC_JBE:
        return as_unsigned <= 0;
    default:
        machine->failed = true;
        return false;
    }
}

static void compute(struct machine *machine, const struct instruction *instruction)
{
    const struct operand *to = &instruction->operands[0];
    bool unary = instruction->id == ZYDIS_MNEMONIC_DEC;
    uint64_t left = read_operand(machine, to);
    uint64_t right = unary ? 1 : read_operand(machine, &instruction->operands[1]);

    if (instruction->id == ZYDIS_MNEMONIC_CMP || instruction->id == ZYDIS_MNEMONIC_SUB)
        compare(machine, left, right, to->size);
    else
        machine->has_flags = false;
    if (instruction->id != ZYDIS_MNEMONIC_CMP)
        write_operand(machine, to,
                      instruction->id == ZYDIS_MNEMONIC_ADD ? left + right : left - right);
}

static void execute(struct machine *machine, const struct instruction *instruction)
{
    const struct operand *to = &instruction->operands[0];
    const struct operand *from = &instruction->operands[1];

    switch (instruction->id) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_PUSH: /* only ever a frame pointer */
    case ZYDIS_MNEMONIC_POP:
        break;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(machine, to, address_of(machine, from));
        break;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        write_operand(machine, to, read_operand(machine, from));
        break;
    case ZYDIS_MNEMONIC_MOVSXD:
        write_operand(machine, to, sign_extend(read_operand(machine, from), from->size));
        break;
    case ZYDIS_MNEMONIC_CMOVZ:
    case ZYDIS_MNEMONIC_CMOVNZ:
        write_operand(machine, to,
                      read_operand(machine, holds(machine, instruction->id) ? from : to));
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_CMP:
        compute(machine, instruction);
        break;
    default:
        machine->failed = true;
    }
}

/* What the function returns for a type, or 0 if it cannot be followed. */
static uint64_t interpret(const struct ipdl_names *names, uint32_t type)
{
    struct machine machine = {.image = names->image, .registers[GPR_RDI] = type};
    size_t next = 0;

    for (size_t steps = 0; steps < MAX_STEPS && !machine.failed; steps++) {
        const struct instruction *instruction;

        if (next >= names->listing.instructions.count)
            return 0;
        instruction = &names->listing.instructions.items[next++];
        if (instruction->control == CONTROL_RETURN)
            return machine.registers[GPR_RAX];
        if (instruction->control != CONTROL_JUMP && instruction->control != CONTROL_BRANCH)
            execute(&machine, instruction);
        else if (instruction->control == CONTROL_JUMP || holds(&machine, instruction->id))
            next = listing_find(&names->listing, read_operand(&machine, &instruction->operands[0]));
    }
    return 0;
}

static const char *text_at(const struct ipdl_names *names, uint64_t address)
{
    return address ? references_string_at(names->image, address) : NULL;
}

uint64_t ipdl_names_address(const struct ipdl_names *names, uint32_t type)
{
    uint64_t address = map_get(&names->addresses, type, 0) ?: interpret(names, type);
    const char *name = text_at(names, address);

    return name && *name && strcmp(name, IPDL_UNKNOWN_NAME) != 0 ? address : 0;
}

const char *ipdl_names_find(const struct ipdl_names *names, uint32_t type)
{
    return text_at(names, ipdl_names_address(names, type));
}

/* The right function knows no type 0xffffffff, and some protocol's first message. */
static bool try_function(struct ipdl_names *names, uint64_t inside)
{
    const char *fallback;

    listing_free(&names->listing);
    if (!listing_decode_function(&names->listing, names->image, inside))
        return false;
    fallback = text_at(names, interpret(names, UINT32_MAX));
    if (!fallback || strcmp(fallback, IPDL_UNKNOWN_NAME) != 0)
        return false;
    for (uint32_t protocol = 0; protocol < PROTOCOL_GAP; protocol++) {
        if (ipdl_names_find(names, protocol << IPDL_PROTOCOL_SHIFT | 1))
            return true;
    }
    return false;
}

static bool find_function(struct ipdl_names *names)
{
    struct reference_search search = {.text = IPDL_UNKNOWN_NAME};
    struct image_function function;
    size_t cursor = 0;
    bool found = false;

    if (image_find_symbol(names->image, "IPC::StringFromIPCMessageType", &cursor, &function) &&
        try_function(names, function.start))
        return true;
    references_find(names->image, &search, 1);
    for (size_t i = 0; i < MIN(search.places.count, MAX_CANDIDATES) && !found; i++)
        found = try_function(names, search.places.items[i]);
    vec_free(&search.places);
    return found;
}

struct ipdl_names *ipdl_names_open(struct image *image, struct error *error)
{
    struct ipdl_names *names = memory_new(1, sizeof(*names));

    names->image = image;
    if (find_function(names))
        return names;
    if (references_first_string(image, &(const char *){IPDL_UNKNOWN_NAME}, 1) == 0)
        error_format(error,
                     "cannot follow the code that names IPDL messages in %s; use an optimised "
                     "build, or a newer ipcprof",
                     image_path(image));
    else
        error_format(error, "%s has no table of IPDL messages; is it Firefox's " IPDL_LIBRARY "?",
                     image_path(image));
    ipdl_names_close(names);
    return NULL;
}

void ipdl_names_close(struct ipdl_names *names)
{
    if (!names)
        return;
    listing_free(&names->listing);
    vec_free(&names->types);
    map_free(&names->addresses);
    vec_free(&names->omitted);
    free(names);
}

static bool add_type(struct ipdl_names *names, uint32_t type)
{
    uint64_t address = names->types.count < MAX_NAMES ? ipdl_names_address(names, type) : 0;

    if (address) {
        vec_push(&names->types, type);
        map_put(&names->addresses, type, 0, address);
    }
    return address;
}

static void add_protocol(struct ipdl_names *names, uint32_t protocol)
{
    uint32_t last = 0;

    for (uint32_t index = 1; index <= last + MESSAGE_GAP && index < IPDL_FIRST_SPECIAL_TYPE;
         index++) {
        if (add_type(names, protocol << IPDL_PROTOCOL_SHIFT | index))
            last = index;
    }
    for (uint32_t type = IPDL_FIRST_SPECIAL_TYPE; protocol == 0 && type <= IPDL_HELLO_TYPE; type++)
        add_type(names, type);
}

const u32_vec *ipdl_names_types(struct ipdl_names *names)
{
    uint32_t last = 0;

    if (names->types.count)
        return &names->types;
    for (uint32_t protocol = 0; protocol <= last + PROTOCOL_GAP && protocol < MAX_PROTOCOLS;
         protocol++) {
        size_t before = names->types.count;

        add_protocol(names, protocol);
        if (names->types.count > before)
            last = protocol;
    }
    return &names->types;
}

static bool table_has_suffix(struct ipdl_names *names)
{
    const u32_vec *types = ipdl_names_types(names);
    bool found = false;

    vec_each (type, types)
        found |= text_matches("*" OMITTED_SUFFIX, ipdl_names_find(names, *type));
    return found;
}

/* Their names are in the file all the same, as the labels of their handlers. */
static void search_for_omitted(struct ipdl_names *names)
{
    struct image_bytes data;

    if (!image_section(names->image, ".rodata", &data) || table_has_suffix(names))
        return;

    const char *first = (const char *)data.bytes;

    for (const char *at = first; names->omitted.count < MAX_OMITTED; at++) {
        const char *start;

        at = (const char *)references_find_bytes((const uint8_t *)at, data.bytes + data.size,
                                                 OMITTED_SUFFIX, sizeof(OMITTED_SUFFIX));
        if (!at)
            return;
        for (start = at; start > first && start[-1] && at - start < MAX_NAME_SIZE;)
            start--;
        if (text_matches("P*::Msg_*", start))
            vec_push(&names->omitted, data.address + (uint64_t)(start - first));
    }
}

static void find_omitted(struct ipdl_names *names)
{
    if (notes_find_words(image_notes(names->image), NOTE_OMITTED_NAMES, 0, &names->omitted))
        return;
    search_for_omitted(names);
    notes_add_words(image_notes(names->image), NOTE_OMITTED_NAMES, 0, &names->omitted);
}

const char *ipdl_names_omitted(struct ipdl_names *names, const char *name)
{
    if (!names->looked_for_omitted)
        find_omitted(names);
    names->looked_for_omitted = true;
    vec_each (address, &names->omitted) {
        const char *omitted = text_at(names, *address);

        if (omitted && strncmp(omitted, name, strcspn(omitted, ":") + 1) == 0)
            return omitted;
    }
    return NULL;
}
