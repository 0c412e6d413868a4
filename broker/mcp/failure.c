#include "broker/mcp/failure.h"

void rpc_put_failure(Buf *out, Str id, const char *problem, Str failure) {
    rpc_put_error(out, id, RPC_INTERNAL_ERROR, problem, (Str){0});
    buf_resize(out, out->len - strlen("}\n"));
    json_add_raw(out, FAILURE_KEY, failure);
    buf_puts(out, "}\n");
}
