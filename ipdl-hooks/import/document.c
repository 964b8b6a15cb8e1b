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

const struct node *node_cell(const struct node *table, const struct node *row, enum key key)
{
    int64_t column = node_integer(node_member(node_member(table, KEY_schema), key), -1);
    const struct node *cell = column < 0 ? NULL : node_next(row, NULL);

    for (; cell && column > 0; column--)
        cell = node_next(row, cell);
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
