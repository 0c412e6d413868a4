/* Apart from splice.c, so that only a process that uses cJSON loads it. */
#include "protocol/json/splice.h"

void json_put_tree(Buf *out, const cJSON *tree) {
    AUTO_FREE char *text = must(cJSON_PrintUnformatted(tree));
    /* A file name may be any bytes, and cJSON copies them unchecked. */
    uint32_t unused;
    for (Str rest = str(text); rest.len > 0;) {
        size_t size = utf8_decode(rest, &unused);
        buf_put(out, size ? (Str){rest.data, size} : str("\xef\xbf\xbd"));
        rest = (Str){rest.data + MAX(size, 1), rest.len - MAX(size, 1)};
    }
}
