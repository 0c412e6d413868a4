/*
 * libcurl parses its bundle anew for each connection, which takes far longer than the handshake.
 * Its cache holds only for a file with no folder of CAs beside it, and within one multi handle. So
 * the bundle is parsed here, and libcurl is left with the folder, which it reads on demand.
 */
#include "broker/connector/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

struct Trust {
    const char *pem;
    char *file, *folder;
    STACK_OF(X509_INFO) * bundle; /* from the first connection on */
    Error problem;
};

static char *first_value(List environment, List names) {
    LIST_EACH (name, names) {
        const char *value = list_value(environment, name);
        if (value && value[0])
            return xstrdup(value);
    }
    return NULL;
}

Trust *trust_new(List environment) {
    Trust *trust = NEW(Trust);
    trust->file =
        first_value(environment, LIST("CURL_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"));
    trust->folder = first_value(environment, LIST("SSL_CERT_DIR"));
    return trust;
}

void trust_set_bundle(Trust *trust, const char *pem) {
    trust->pem = pem;
    /* The supervisor has read it into `pem`, and this account may not be able to. */
    free(steal(&trust->file));
}

void trust_add_paths(const Trust *trust, Strings *paths) {
    if (trust->file)
        strings_add(paths, trust->file);
    AUTO_FREE char *folders = trust->folder ? xstrdup(trust->folder) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (folder[0])
            strings_add(paths, folder);
}

static bool load_bundle(Trust *trust) {
    BIO *source = trust->pem ? BIO_new_mem_buf(trust->pem, -1) : BIO_new_file(trust->file, "r");
    trust->bundle = source ? PEM_X509_INFO_read_bio(source, NULL, NULL, "") : NULL;
    BIO_free(source);
    ERR_clear_error();
    if (sk_X509_INFO_num(trust->bundle) > 0)
        return true;
    sk_X509_INFO_free(steal(&trust->bundle));
    return error_set(&trust->problem, "cannot read the CA certificates in %s",
                     trust->pem ? "tls.ca, or a variable's file" : trust->file);
}

static CURLcode add_bundle(CURL *easy UNUSED, void *tls, void *context) {
    Trust *trust = context;
    if (!trust->bundle && !load_bundle(trust))
        return CURLE_SSL_CACERT_BADFILE;
    for (int i = 0; i < sk_X509_INFO_num(trust->bundle); i++) {
        X509 *certificate = sk_X509_INFO_value(trust->bundle, i)->x509;
        if (certificate && !X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), certificate))
            return CURLE_OUT_OF_MEMORY;
    }
    return CURLE_OK;
}

/* NULL if libcurl has none, or cannot tell. */
static const char *system_bundle(CURL *easy UNUSED) {
    char *path = NULL;
#if CURL_AT_LEAST_VERSION(7, 84, 0)
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &path);
#endif
    return path;
}

unsigned trust_apply(Trust *trust, CURL *easy) {
    unsigned failed = curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (trust->folder)
        failed |= curl_easy_setopt(easy, CURLOPT_CAPATH, trust->folder) |
                  curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, trust->folder);
    if (!trust->pem && !trust->file) {
        const char *path = system_bundle(easy);
        if (!path)
            return failed;
        trust->file = xstrdup(path);
    }
    return failed | curl_easy_setopt(easy, CURLOPT_CAINFO, NULL) |
           curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, NULL) |
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, add_bundle) |
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, trust);
}

const char *trust_problem(const Trust *trust) {
    return trust->problem.text[0] ? trust->problem.text
                                  : curl_easy_strerror(CURLE_SSL_CACERT_BADFILE);
}
