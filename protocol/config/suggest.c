#include "protocol/config/suggest.h"

#include <ctype.h>

#define MAX_LETTERS 40

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t suggest_distance(Str typed, const char *valid) {
    size_t rows = MIN(typed.len, MAX_LETTERS), columns = strnlen(valid, MAX_LETTERS);
    size_t cost[MAX_LETTERS + 1][MAX_LETTERS + 1];
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(typed.data[i - 1], valid[j - 1]));
            if (i > 1 && j > 1 && same_letter(typed.data[i - 1], valid[j - 2]) &&
                same_letter(typed.data[i - 2], valid[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[rows][columns];
}

const char *suggest_nearest(Str typed, List valid) {
    const char *nearest = valid[0];
    LIST_EACH (key, valid)
        if (suggest_distance(typed, key) < suggest_distance(typed, nearest))
            nearest = key;
    return nearest;
}

char *suggest_hint(Str typed, const char *nearest) {
    return suggest_distance(typed, nearest) > typed.len / 2
               ? xprintf("remove it (the nearest valid key is \"%s\")", nearest)
               : xprintf("did you mean \"%s\"?", nearest);
}
