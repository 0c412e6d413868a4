/* The processes that are linked to auditd: what each may say, and what each is told. */
#pragma once

#include "auditd/daemon/daemon.h"

/* Takes the link. One with a known origin replaces that sender's earlier link. */
bool sender_link(Daemon *daemon, Message_store_link *message);
/* After a commit: tells each what is on disk. */
void senders_report(Daemon *daemon);
void senders_tell(Daemon *daemon, const Message *health);
/* Whether a link whose other end has gone is still to be read to its end. */
bool senders_have_last_words(const Daemon *daemon);
Origins senders_linked(const Daemon *daemon);
/* Each link then closes, once what was sent on it has been read. */
void senders_hang_up(Daemon *daemon);
