#include "auditd/proof/succession.h"

bool succession_read(Succession *succession, const Json *record, const char *log_id, int64_t seq,
                     Error *error) {
    SCOPED(Buf) text = {0};
    if (key_parse(&succession->previous, json_string(json_get(record, "previous"), &text)) &&
        key_parse(&succession->key, json_string(json_get(record, "key"), &text)) &&
        checkpoint_open(&succession->before, json_string(json_get(record, "voucher"), &text),
                        &succession->previous, error)) {
        AUTO_FREE char *origin = voucher_origin(log_id, &succession->key);
        if (streq(origin, succession->before.origin) && succession->before.size == seq - 1)
            return true;
    }
    return error_set(error, "names a new key for which the old one did not vouch");
}
