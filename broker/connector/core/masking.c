#include "broker/connector/core/masking.h"

#include "protocol/config/credentials.h"

#define MAX_TOKENS 32

static Strings configured, tokens;
static Masker *masker; /* NULL after a change */

void masking_add_settings(List settings) {
    credentials_from_remote(&configured, settings);
    masker_free(steal(&masker));
}

void masking_add_token(const char *token) {
    if (!token || strlen(token) < MASK_MIN_SECRET || list_has(strings_list(&tokens), token))
        return;
    Strings kept = {0};
    for (size_t i = tokens.count == MAX_TOKENS; i < tokens.count; i++)
        strings_add(&kept, tokens.data[i]);
    strings_add(&kept, token);
    strings_clear(&tokens);
    tokens = kept;
    masker_free(steal(&masker));
}

static void learn(const Strings *secrets) {
    VEC_EACH (secret, secrets) {
        AUTO_FREE char *fingerprints = mask_fingerprints(str(*secret));
        masker_add(masker, fingerprints);
    }
}

const Masker *masking_masker(void) {
    if (!masker) {
        masker = masker_new();
        learn(&configured);
        learn(&tokens);
    }
    return masker;
}
