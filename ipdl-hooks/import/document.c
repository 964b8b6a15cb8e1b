#include "ipdl-hooks/import/document.h"

#include <math.h>

static const struct node *next_child(const struct node *parent, const struct node *child)
{
    child = child ? child + child->extent : parent + 1;
    return child < parent + parent->extent ? child : NULL;
}

static bool has_type(const struct node *node, enum node_type type)
{
    return node && node->type == type;
}

const struct node *node_member(const struct node *object, enum key key)
{
    const struct node *member = has_type(object, NODE_OBJECT) ? next_child(object, NULL) : NULL;

    while (member && member->key != key)
        member = next_child(object, member);
    return member;
}

const struct node *node_next(const struct node *array, const struct node *item)
{
    return has_type(array, NODE_ARRAY) ? next_child(array, item) : NULL;
}

bool rows_next(struct rows *rows)
{
    const struct node *column = NULL;
    bool more = false;

    if (node_member(rows->table, KEY_schema)) {
        rows->row = node_next(node_member(rows->table, KEY_data), rows->row);
        return rows->row;
    }
    while (has_type(rows->table, NODE_OBJECT) && (column = next_child(rows->table, column))) {
        const struct node **cell = &rows->cells[column->key];

        if (*cell || !rows->started)
            *cell = node_next(column, *cell);
        more |= *cell != NULL;
    }
    rows->started = true;
    return more;
}

const struct node *rows_cell(const struct rows *rows, enum key key)
{
    if (!rows->row)
        return rows->cells[key];

    int64_t column = node_integer(node_member(node_member(rows->table, KEY_schema), key), -1);
    const struct node *cell = column < 0 ? NULL : node_next(rows->row, NULL);

    for (; cell && column > 0; column--)
        cell = node_next(rows->row, cell);
    return cell;
}

const char *node_text(const struct node *node)
{
    return has_type(node, NODE_TEXT) ? node->text : "";
}

bool node_is(const struct node *node, const char *text)
{
    return strcmp(node_text(node), text) == 0;
}

bool node_number(const struct node *node, double *number)
{
    if (!has_type(node, NODE_NUMBER) || !isfinite(node->number))
        return false;
    *number = node->number;
    return true;
}

int64_t node_integer(const struct node *node, int64_t otherwise)
{
    const char *text = node_text(node);
    double number;
    char *end;

    if (node_number(node, &number))
        return number > -0x1p63 && number < 0x1p63 ? (int64_t)number : otherwise;

    int64_t value = strtoll(text, &end, 10);

    return end != text && !*end ? value : otherwise;
}

void document_free(struct document *document)
{
    vec_free(&document->nodes);
    strtab_free(&document->texts);
}
