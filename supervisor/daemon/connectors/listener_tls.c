/* A listener's TLS ends in a connector of its own, so that the broker holds no key. */
#include "protocol/base/log.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/core/child.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

DEFINE_AUTO(BIO, BIO_free)
DEFINE_AUTO(X509, X509_free)
DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)
DEFINE_AUTO(GENERAL_NAMES, GENERAL_NAMES_free)

/* NULL unless all the others can be read too. */
static X509 *first_certificate(const Buf *pem, const char *path, Error *error) {
    AUTO(BIO) *bio = must(BIO_new_mem_buf(buf_text(pem), (int)pem->len));
    AUTO(X509) *first = PEM_read_bio_X509(bio, NULL, NULL, "");
    for (X509 *next; first && (next = PEM_read_bio_X509(bio, NULL, NULL, ""));)
        X509_free(next);
    if (first && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
        return steal(&first);
    error_set(error, "%s holds %s certificate in PEM form", path, first ? "a damaged" : "no");
    return NULL;
}

static void add_names(Strings *names, const X509 *certificate) {
    AUTO(GENERAL_NAMES) *all = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(all); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(all, i);
        if (name->type == GEN_DNS)
            strings_add_owned(names, str_dup((Str){(const char *)name->d.dNSName->data,
                                                   (size_t)name->d.dNSName->length}));
    }
}

bool tls_prepare(Listener *listener, Error *error) {
    const Listen *listen = &listener->listen;
    Tls *tls = &listener->tls;
    if (!listener_read(listener, listen->cert, &tls->cert, error) ||
        !listener_read(listener, listen->key, &tls->key, error) ||
        (listen->client_ca && !listener_read(listener, listen->client_ca, &tls->client_ca, error)))
        return false;
    AUTO(X509) *certificate = first_certificate(&tls->cert, listen->cert, error);
    AUTO(X509) *authority =
        listen->client_ca ? first_certificate(&tls->client_ca, listen->client_ca, error) : NULL;
    if (!certificate || (listen->client_ca && !authority))
        return false;
    AUTO(BIO) *bio = must(BIO_new_mem_buf(buf_text(&tls->key), (int)tls->key.len));
    AUTO(EVP_PKEY) *key = PEM_read_bio_PrivateKey(bio, NULL, NULL, "");
    if (!key)
        return error_set(error, "%s holds no private key in PEM form without a passphrase",
                         listen->key);
    if (!X509_check_private_key(certificate, key))
        return error_set(error, "%s is not the key of the first certificate in %s", listen->key,
                         listen->cert);
    add_names(&tls->names, certificate);
    random_hex(tls->secret, sizeof(tls->secret));
    Address loopback;
    address_read_host(&loopback, "localhost");
    return (tls->inner = listener_socket(&loopback, error)) >= 0;
}

static void on_ended(void *context, Child *child UNUSED) {
    Listener *listener = context;
    service_restart_later(&listener->tls.connector);
}

static void send_keys(const Tls *tls) {
    link_send(child_link(tls->connector.child), tls_keys, .cert = buf_str(&tls->cert),
              .key = buf_str(&tls->key), .client_ca = buf_str(&tls->client_ca));
}

static void start_connector(void *context) {
    Listener *listener = context;
    Tls *tls = &listener->tls;
    Error error;
    ChildSpec spec = {.role = ROLE_CONNECTOR,
                      .ctx = &(WorkspaceContext){.workspace = listener->folder,
                                                 .user = listener->supervisor->user},
                      .handler = {.ended = on_ended, .context = listener}};
    AUTO_CLOSE int socket = fcntl(listener->socket, F_DUPFD_CLOEXEC, 0);
    if (socket < 0)
        error_errno(&error, "cannot hand the socket on");
    else
        tls->connector.child = child_start(listener->supervisor, &spec, &error);
    if (!tls->connector.child) {
        log_line("cannot serve TLS on %s: %s", listener->listen.address, error.text);
        service_restart_later(&tls->connector);
        return;
    }
    link_send(tls->connector.child->link, tls_serve, .settings = buf_str(&listener->settings),
              .secret = tls->secret, .port = listener_port(tls->inner),
              .socket = steal_fd(&socket));
    send_keys(tls);
}

static void swap(Buf *a, Buf *b) {
    Buf kept = *a;
    *a = *b;
    *b = kept;
}

void tls_start(Listener *listener, Listener *renewed) {
    Tls *tls = &listener->tls;
    if (!renewed) {
        tls->connector.restart = timer_new(start_connector, listener);
        timer_start(tls->connector.restart, 0);
        return;
    }
    swap(&tls->cert, &renewed->tls.cert);
    swap(&tls->key, &renewed->tls.key);
    send_keys(tls);
}

void tls_clear(Tls *tls) {
    child_dismiss(&tls->connector.child);
    timer_free(tls->connector.restart);
    close_fd(&tls->inner);
    buf_clear(&tls->cert);
    buf_clear(&tls->key);
    buf_clear(&tls->client_ca);
    strings_clear(&tls->names);
}
