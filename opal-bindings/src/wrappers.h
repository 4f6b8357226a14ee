/* Macros that wrap an entry NAME in a table of functions. HOOK saves the entry in inner_NAME and installs outer_NAME,
 * and UNHOOK restores it. Repeating either does nothing. */
#define HOOK(table, entry, ...)          \
    if ((table).entry != outer_##entry) { \
        inner_##entry = (table).entry;   \
        (table).entry = outer_##entry;   \
    }
#define UNHOOK(table, entry, ...)       \
    if ((table).entry == outer_##entry) \
        (table).entry = inner_##entry;
