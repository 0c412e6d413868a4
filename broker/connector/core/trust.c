/*
 * libcurl parses its bundle anew for each connection, which takes far longer than the handshake.
 * Its cache holds only for a file with no folder of CAs beside it, and within one multi handle. So
 * the bundle is parsed here, and libcurl is left with the folder, which it reads on demand.
 */
#include "broker/connector/core/trust.h"

#include "protocol/base/file.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#define MAX_BUNDLE_BYTES (16 * MIB)

typedef STACK_OF(X509_INFO) Bundle;

struct TrustedCas {
    const char *pem; /* for when `files` cannot be read, as by an account other than their owner */
    Strings files;
    char *folder;
    Bundle *bundle; /* from the first connection on */
    Buf version;    /* of the files that `bundle` was parsed from */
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

TrustedCas *trust_new(List environment) {
    TrustedCas *trust = NEW(TrustedCas);
    AUTO_FREE char *file =
        first_value(environment, LIST("CURL_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"));
    if (file)
        strings_add(&trust->files, file);
    trust->folder = first_value(environment, LIST("SSL_CERT_DIR"));
    return trust;
}

static void add_parts(Strings *out, const char *text, const char *separator) {
    AUTO_FREE char *copy = text ? xstrdup(text) : NULL;
    for (char *rest = copy, *part; (part = strsep(&rest, separator));)
        if (part[0])
            strings_add(out, part);
}

void trust_set_bundle(TrustedCas *trust, const char *pem, const char *files) {
    trust->pem = pem;
    strings_clear(&trust->files);
    add_parts(&trust->files, files, "\n");
}

void trust_add_paths(const TrustedCas *trust, Strings *paths) {
    strings_add_all(paths, strings_list(&trust->files));
    add_parts(paths, trust->folder, ":");
}

/* NULL unless it holds a certificate. */
static Bundle *parse_bundle(const char *pem) {
    BIO *source = must(BIO_new_mem_buf(pem, -1));
    Bundle *bundle = PEM_X509_INFO_read_bio(source, NULL, NULL, "");
    BIO_free(source);
    ERR_clear_error();
    if (sk_X509_INFO_num(bundle) <= 0)
        sk_X509_INFO_free(steal(&bundle));
    return bundle;
}

static char *read_files(List files) {
    SCOPED(Buf) all = {0};
    LIST_EACH (path, files) {
        SCOPED(Buf) text = {0};
        if (!file_read(path, MAX_BUNDLE_BYTES, &text, IGNORE_ERROR) || !text.len)
            return NULL;
        buf_printf(&all, "%s\n", buf_text(&text));
    }
    return all.len ? buf_take(&all) : NULL;
}

char *trust_read_files(const char *lines) {
    SCOPED(Strings) files = {0};
    add_parts(&files, lines, "\n");
    return read_files(strings_list(&files));
}

/* Changes with a write, a rename, or a link's new target. */
static Buf files_version(List files) {
    Buf version = {0};
    LIST_EACH (path, files) {
        struct stat status;
        if (stat(path, &status) == 0)
            buf_printf(&version, "%ju %ju %jd %jd.%ld,", (uintmax_t)status.st_dev,
                       (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                       (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return version;
}

/* While a file is missing, empty or cut short by whatever replaces it, the last bundle stays. */
static bool refresh_bundle(TrustedCas *trust) {
    List files = strings_list(&trust->files);
    SCOPED(Buf) version = files_version(files);
    if (trust->bundle && str_equal(buf_str(&version), buf_str(&trust->version)))
        return true;
    buf_clear(&trust->version);
    buf_put(&trust->version, buf_str(&version));
    AUTO_FREE char *text = read_files(files);
    Bundle *bundle = text ? parse_bundle(text) : NULL;
    if (bundle) {
        sk_X509_INFO_pop_free(trust->bundle, X509_INFO_free);
        trust->bundle = bundle;
    } else if (!trust->bundle && trust->pem) {
        trust->bundle = parse_bundle(trust->pem);
    }
    return trust->bundle ||
           error_set(&trust->problem, "cannot read the CA certificates in %s",
                     trust->pem ? "tls.ca, or a variable's file" : trust->files.data[0]);
}

static CURLcode add_bundle(CURL *easy UNUSED, void *tls, void *context) {
    TrustedCas *trust = context;
    if (!refresh_bundle(trust))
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

unsigned trust_apply(TrustedCas *trust, CURL *easy) {
    unsigned failed = curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (trust->folder)
        failed |= curl_easy_setopt(easy, CURLOPT_CAPATH, trust->folder) |
                  curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, trust->folder);
    if (!trust->pem && !trust->files.count) {
        const char *path = system_bundle(easy);
        if (!path)
            return failed;
        strings_add(&trust->files, path);
    }
    return failed | curl_easy_setopt(easy, CURLOPT_CAINFO, NULL) |
           curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, NULL) |
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, add_bundle) |
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, trust);
}

const char *trust_problem(const TrustedCas *trust) {
    return trust->problem.text[0] ? trust->problem.text
                                  : curl_easy_strerror(CURLE_SSL_CACERT_BADFILE);
}
