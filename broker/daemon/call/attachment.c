/* What is kept beside a call's record: long output, and the binary parts of a result. */
#include "broker/daemon/call/call.h"

#include <openssl/evp.h>

#define MAX_ATTACHMENTS 256
#define MAX_LABEL_BYTES 1024

void attachment_save(Call *call, Str name, Str media_type, Str bytes) {
    SCOPED(Buf) label = {0};
    redact_text_head(call_redactor(call), &label, name, MAX_LABEL_BYTES);
    AUTO_FREE char *type = str_dup(str_head(media_type, MAX_LABEL_BYTES));
    if (call->attachment_count++ >= MAX_ATTACHMENTS ||
        !store_attachment(broker.store, (Message_attachment){.run = call->session->run->id,
                                                             .call_id = call->call_id.text,
                                                             .name = buf_text(&label),
                                                             .media_type = type,
                                                             .bytes = bytes})) {
        call->attachments_lost++;
        return;
    }
    json_add_spliced(&call->attachments, str("{"));
    json_add_text(&call->attachments, "name", buf_text(&label));
    json_add_text(&call->attachments, "media_type", type);
    json_add_number(&call->attachments, "bytes", bytes.len);
    json_add_text(&call->attachments, "sha256", digest_of(bytes).hex);
    buf_putc(&call->attachments, '}');
}

/* Unlike base64_read(), it takes line breaks and any length. */
static bool decode_base64(Str text, Buf *bytes) {
    /* OpenSSL takes a dash for the end of the text, and calls what came before it a success. */
    if (memchr(text.data, '-', text.len))
        return false;
    EVP_ENCODE_CTX *decoder = must(EVP_ENCODE_CTX_new());
    unsigned char *out = (unsigned char *)buf_reserve(bytes, text.len + 4);
    int len = 0, rest = 0;
    EVP_DecodeInit(decoder);
    bool ok = EVP_DecodeUpdate(decoder, out, &len, (const unsigned char *)text.data,
                               (int)text.len) >= 0 &&
              EVP_DecodeFinal(decoder, out + len, &rest) == 1;
    EVP_ENCODE_CTX_free(decoder);
    buf_resize(bytes, ok ? (size_t)len + (size_t)rest : 0);
    return ok;
}

static void save_binary(Call *call, const Json *holder, const char *data_key,
                        const char *name_key) {
    SCOPED(Buf) bytes = {0};
    SCOPED(Buf) name = {0};
    SCOPED(Buf) scratch = {0};
    if (!json_is(json_get(holder, data_key), JSON_STRING))
        return;
    if (decode_base64(json_string(json_get(holder, data_key), &scratch), &bytes))
        attachment_save(call, json_string(json_get(holder, name_key), &name),
                        json_string(json_get(holder, "mimeType"), &scratch), buf_str(&bytes));
    else
        call->attachments_lost++;
}

/* Images and audio are whole in the receipt, unless that is cut. */
void attachments_save_binaries(Call *call, const Json *result, bool receipt_is_cut) {
    JSON_EACH (item, json_get(result, "content")) {
        save_binary(call, json_get(item, "resource"), "blob", "uri");
        if (receipt_is_cut)
            save_binary(call, item, "data", "type");
    }
    JSON_EACH (item, call->method ? json_get(result, "contents") : NULL)
        save_binary(call, item, "blob", "uri");
}
