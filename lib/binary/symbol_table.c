#include "lib/binary/symbol_table.h"

#include <ctype.h>

#include "lib/base/search.h"
#include "lib/binary/demangle.h"
#include "lib/binary/indirect.h"
#include "lib/binary/mini_debug_info.h"

enum {
    VERSION_HIDDEN = 0x8000
};

/* Without a size, a symbol may reach as far as the end of its section. */
static bool measure(const struct elf_file *file, const GElf_Sym *entry, struct symbol *symbol)
{
    uint64_t size = entry->st_size;
    GElf_Shdr section;

    if (size == 0 || GELF_ST_TYPE(entry->st_info) == STT_NOTYPE) {
        if (!gelf_getshdr(elf_getscn(file->elf, entry->st_shndx), &section) ||
            !(section.sh_flags & SHF_EXECINSTR) ||
            entry->st_value - section.sh_addr >= section.sh_size)
            return false;
        symbol->unsized = size == 0;
        if (symbol->unsized)
            size = section.sh_addr + section.sh_size - entry->st_value;
    }
    symbol->size = (uint32_t)MIN(size, UINT32_MAX);
    return true;
}

/* Assembly often leaves its functions without a type, but so are its local labels. */
static bool may_be_function(const GElf_Sym *entry)
{
    int type = GELF_ST_TYPE(entry->st_info);

    if (entry->st_shndx == SHN_UNDEF)
        return false;
    return type == STT_FUNC || type == STT_GNU_IFUNC ||
           (type == STT_NOTYPE && (entry->st_size || GELF_ST_BIND(entry->st_info) != STB_LOCAL));
}

static bool read_symbols(const struct elf_file *file, uint32_t type, symbol_vec *functions,
                         symbol_vec *resolvers)
{
    Elf_Scn *section = elf_file_section_of_type(file, type);
    Elf_Data *entries = elf_getdata(section, NULL);
    Elf_Data *versions = elf_getdata(elf_file_section_of_type(file, SHT_GNU_versym), NULL);
    GElf_Shdr header;
    GElf_Sym entry;

    if (!entries || !gelf_getshdr(section, &header))
        return false;
    for (int i = 0; gelf_getsym(entries, i, &entry); i++) {
        struct symbol symbol = {
            .start = entry.st_value,
            .kind = type == SHT_DYNSYM ? SYMBOL_EXPORTED : SYMBOL_INTERNAL,
            .weak = GELF_ST_BIND(entry.st_info) == STB_WEAK,
        };
        GElf_Versym version;

        if (!may_be_function(&entry) || !measure(file, &entry, &symbol))
            continue;
        symbol.raw = elf_strptr(file->elf, header.sh_link, entry.st_name);
        if (!symbol.raw || !symbol.raw[0])
            continue;
        if (type == SHT_DYNSYM && gelf_getversym(versions, i, &version) &&
            (version & VERSION_HIDDEN))
            symbol.kind = SYMBOL_OLD_VERSION;

        symbol_vec *list = GELF_ST_TYPE(entry.st_info) == STT_GNU_IFUNC ? resolvers : functions;

        vec_push(list, symbol);
    }
    return true;
}

/* Of several aliases, the public one is exported, has the fewest underscores, and is short. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;
    int order = COMPARE(a->start, b->start);

    if (!order)
        order = COMPARE(a->unsized, b->unsized);
    if (!order)
        order = COMPARE(a->kind, b->kind);
    if (!order)
        order = COMPARE(strspn(a->raw, "_"), strspn(b->raw, "_"));
    if (!order)
        order = COMPARE(a->weak, b->weak);
    if (!order)
        order = COMPARE(strlen(a->raw), strlen(b->raw));
    return order ? order : strcmp(a->raw, b->raw);
}

/* A table comes in the order of its hashes. This deals it out by address, which leaves the sort
 * little to do. */
static void order_roughly(symbol_vec *symbols)
{
    uint64_t highest = 0;
    symbol_vec dealt = {0};

    vec_each (symbol, symbols)
        highest = MAX(highest, symbol->start);

    size_t piles = symbols->count + 1;
    uint64_t width = highest / piles + 1;
    size_t *next = memory_new(piles + 1, sizeof(*next));

    vec_each (symbol, symbols)
        next[symbol->start / width + 1]++;
    for (size_t pile = 0; pile < piles; pile++)
        next[pile + 1] += next[pile];
    vec_resize(&dealt, symbols->count);
    vec_each (symbol, symbols)
        dealt.items[next[symbol->start / width]++] = *symbol;
    free(next);
    vec_free(symbols);
    *symbols = dealt;
}

static void bound_unsized(symbol_vec *symbols)
{
    uint64_t next_start = UINT64_MAX;

    for (size_t i = symbols->count; i-- > 0;) {
        struct symbol *symbol = &symbols->items[i];

        if (i + 1 < symbols->count && symbol[1].start != symbol->start)
            next_start = symbol[1].start;
        if (symbol->unsized)
            symbol->size = (uint32_t)MIN(symbol->size, next_start - symbol->start);
    }
}

void symbol_table_load(struct symbol_table *table, const struct fde_table *fdes,
                       const struct elf_file *debug)
{
    symbol_vec resolvers = {0};

    read_symbols(fdes->file, SHT_DYNSYM, &table->symbols, &resolvers);
    /* The file's own table may have been stripped in part. */
    if (!(debug->elf && read_symbols(debug, SHT_SYMTAB, &table->symbols, &resolvers)) &&
        !read_symbols(fdes->file, SHT_SYMTAB, &table->symbols, &resolvers) &&
        mini_debug_info_open(&table->mini_debug_info, fdes->file))
        read_symbols(&table->mini_debug_info, SHT_SYMTAB, &table->symbols, &resolvers);
    vec_sort(&resolvers, compare_symbols);
    indirect_add_variants(&table->symbols, &resolvers, fdes);
    indirect_add_stubs(&table->symbols, &resolvers, fdes->file);
    order_roughly(&table->symbols);
    vec_sort(&table->symbols, compare_symbols);
    bound_unsized(&table->symbols);
    vec_free(&resolvers);
}

void symbol_table_free(struct symbol_table *table)
{
    vec_free(&table->symbols);
    bump_free(&table->names);
    elf_file_close(&table->mini_debug_info);
}

static size_t count_below(const symbol_vec *symbols, uint64_t address)
{
    return PARTITION_POINT(i, symbols->count, symbols->items[i].start < address);
}

struct symbol *symbol_table_before(struct symbol_table *table, uint64_t address)
{
    symbol_vec *symbols = &table->symbols;
    size_t count = count_below(symbols, address + 1);

    return count ? &symbols->items[count_below(symbols, symbols->items[count - 1].start)] : NULL;
}

const char *symbol_table_name(struct symbol_table *table, struct symbol *symbol)
{
    if (!symbol->name) {
        char *name = demangle(symbol->raw);
        char *shown = memory_format("%s%s", name, symbol->kind == SYMBOL_STUB ? "@plt" : "");

        symbol->name = bump_copy(&table->names, shown, strlen(shown));
        free(shown);
        free(name);
    }
    return symbol->name;
}

/* A part of the name that every mangling spells out, so that few symbols need demangling: its last
 * identifier, unless that may be an operator or one of the abbreviations for std. */
static const char *spelled_part(const char *name)
{
    const char *part = name + strlen(name);

    if (strstr(name, "operator") || strstr(name, "std::") || strchr(name, '@'))
        return part;
    while (part > name && (isalnum((unsigned char)part[-1]) || part[-1] == '_'))
        part--;
    return part;
}

struct symbol *symbol_table_named(struct symbol_table *table, const char *name, size_t *cursor)
{
    const char *part = spelled_part(name);

    for (; *cursor < table->symbols.count; ++*cursor) {
        struct symbol *symbol = &table->symbols.items[*cursor];

        if (!strstr(symbol->raw, part) || symbol_is_clone(symbol->raw) ||
            strcmp(symbol_table_name(table, symbol), name) != 0)
            continue;
        /* Both symbol tables may list it. */
        *cursor = MAX(count_below(&table->symbols, symbol->start + 1), *cursor + 1);
        return symbol;
    }
    return NULL;
}
