/* Putting a function outer_NAME in place of the entry NAME of a table, which is kept in inner_NAME. */
#define HOOK(table, entry, ...)          \
    if ((table).entry != outer_##entry) { \
        inner_##entry = (table).entry;   \
        (table).entry = outer_##entry;   \
    }
#define UNHOOK(table, entry, ...)       \
    if ((table).entry == outer_##entry) \
        (table).entry = inner_##entry;

/* Returns the status of a call, during which a place has another value. */
#define RETURN_WITH(place, value, call) \
    __auto_type before = place;         \
    place = value;                      \
    int status = call;                  \
    place = before;                     \
    return status;
