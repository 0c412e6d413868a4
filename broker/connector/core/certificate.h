/* Certificates and keys from PEM text, for either end of TLS. After a false, OpenSSL says why. */
#pragma once

#include "protocol/base/text.h"

#include <openssl/ssl.h>

/* Its own certificate comes first, then those that vouch for it. */
bool certificate_use_chain(SSL_CTX *tls, Str pem);
/* Fails unless the key belongs to that certificate. */
bool certificate_use_key(SSL_CTX *tls, Str pem);
/* Trusts each, and with `for_clients` names it to them. False if there is none, or one is
 * damaged. */
bool certificate_trust_all(SSL_CTX *tls, Str pem, bool for_clients);
