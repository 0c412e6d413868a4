/* A damaged certificate must not pass for the end of its file. */
#include "broker/connector/core/certificate.h"
#include "tests/unit/unit.h"

DEFINE_AUTO(BIO, BIO_free)
DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)
DEFINE_AUTO(SSL_CTX, SSL_CTX_free)
DEFINE_AUTO(X509, X509_free)

static char *certificate_text(void) {
    AUTO(EVP_PKEY) *key = must(EVP_EC_gen("P-256"));
    AUTO(X509) *certificate = must(X509_new());
    AUTO(BIO) *out = must(BIO_new(BIO_s_mem()));
    char *text;
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 60);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, EVP_sha256()) && PEM_write_bio_X509(out, certificate));
    long len = BIO_get_mem_data(out, &text);
    return str_dup((Str){text, (size_t)len});
}

static void check_followed_by(const char *first, const char *rest, bool good) {
    AUTO(SSL_CTX) *tls = must(SSL_CTX_new(TLS_client_method()));
    AUTO_FREE char *pem = xprintf("%s%s", first, rest);
    assert_int_equal(certificate_use_chain(tls, str(pem)), good);
    assert_int_equal(certificate_trust_all(tls, str(pem), false), good);
}

TEST(only_the_end_ends_a_file) {
    AUTO_FREE char *first = certificate_text(), *second = certificate_text();
    check_followed_by(first, "", true);
    check_followed_by(first, "# a comment", true);
    check_followed_by(first, second, true);
    second[strlen("-----BEGIN CERTIFICATE-----\n")] = 'A';
    check_followed_by(first, second, false);
    second[strlen(second) / 2] = '\0';
    check_followed_by(first, second, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_end_ends_a_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
