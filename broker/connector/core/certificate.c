#include "broker/connector/core/certificate.h"

#include <openssl/err.h>

DEFINE_AUTO(BIO, BIO_free)
DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)
DEFINE_AUTO(X509, X509_free)

static BIO *reader_of(Str pem) {
    return must(BIO_new_mem_buf(pem.data, (int)pem.len));
}

/* With no passphrase at all, OpenSSL would ask the terminal for one. */
static X509 *next_certificate(BIO *reader) {
    return PEM_read_bio_X509(reader, NULL, NULL, "");
}

/* The end of the text is an error to OpenSSL, as a damaged certificate is. */
static bool reached_end(void) {
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return false;
    ERR_clear_error();
    return true;
}

bool certificate_use_chain(SSL_CTX *tls, Str pem) {
    AUTO(BIO) *reader = reader_of(pem);
    AUTO(X509) *own = next_certificate(reader);
    bool ok = own && SSL_CTX_use_certificate(tls, own) == 1;
    for (X509 *next; ok && (next = next_certificate(reader)); X509_free(next))
        ok = SSL_CTX_add1_chain_cert(tls, next) == 1;
    return ok && reached_end();
}

bool certificate_use_key(SSL_CTX *tls, Str pem) {
    AUTO(BIO) *reader = reader_of(pem);
    AUTO(EVP_PKEY) *key = PEM_read_bio_PrivateKey(reader, NULL, NULL, "");
    return key && SSL_CTX_use_PrivateKey(tls, key) == 1 && SSL_CTX_check_private_key(tls) == 1;
}

bool certificate_trust_all(SSL_CTX *tls, Str pem, bool for_clients) {
    AUTO(BIO) *reader = reader_of(pem);
    bool any = false;
    for (X509 *next; (next = next_certificate(reader)); X509_free(next)) {
        any |= X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), next) == 1;
        if (for_clients)
            SSL_CTX_add_client_CA(tls, next);
    }
    return any && reached_end();
}
