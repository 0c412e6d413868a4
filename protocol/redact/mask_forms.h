/* The spellings in which a secret comes back by accident. */
#pragma once

#include "protocol/base/text.h"

#define FORM_NOT_BASE64 4

typedef struct SecretForm {
    Buf bytes;
    unsigned phase; /* its first character's place in a group of base64, or FORM_NOT_BASE64 */
} SecretForm;

typedef VEC(SecretForm) SecretForms;
void secret_forms_clear(SecretForms *forms);
DEFINE_SCOPED(SecretForms, secret_forms_clear)

/* Fills an empty list, with no form twice. */
void secret_forms(SecretForms *forms, Str secret);
