#include "broker/mcp/garbled.h"

Str garbled_feed(Garbled *garbled, Str line) {
    if (!garbled->continues) {
        const char *brace = memchr(line.data, '{', line.len);
        if (!brace)
            return (Str){0};
        line = (Str){brace, line.len - (size_t)(brace - line.data)};
        *garbled = (Garbled){.continues = line.len == 1 || (line.len == 2 && brace[1] == '\r')};
    }
    sniff_feed(&garbled->sniff, line);
    garbled->names_protocol |= memmem(line.data, line.len, "\"jsonrpc\"", 9) != NULL;
    if (garbled->sniff.depth > 0)
        return (Str){0};
    garbled->continues = false;
    return garbled->names_protocol && !garbled->sniff.has_method ? str(garbled->sniff.id)
                                                                 : (Str){0};
}
