/* What a connector has whatever its peer: the review model, or a remote server. */
#pragma once

#include "broker/connector/core/http.h"
#include "protocol/ipc/link.h"

/* Also narrows what the process can read, so it comes before any peer is heard. */
HttpClient *connector_client_new(List environment, const HttpPeer *peer);
/* For a link without which the process has nothing to do. */
_Noreturn void connector_on_closed(void *context, const char *fault);

/* Servers quote the keys that they are sent. These are the ones to take out again. */
void keys_add(const char *key);
/* Adds the value of "Name: value", if the name says that it is a secret. */
void keys_add_header(const char *header);
/* For the text of an error. Messages go through masking.h. */
void keys_remove(Buf *text);

/* broker/connector/model/review.c */
void review_open(Message_connect_to *peer);
