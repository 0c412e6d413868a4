/*
 * What the broker and `postern exec` say to each other while a command runs, as notifications:
 *
 *     postern/started {job}                  to the command, which may now write to the job
 *     postern/output  {stream, base64}       to the command: all output, with secrets masked
 *     postern/resize  {job, rows, columns}   from the command
 */
#pragma once

#include "broker/daemon/call/job.h"

/* Whether its client has asked for the output as it comes. */
bool exec_stream_is_wanted(const Call *call);
void exec_stream_announce(Call *call, const Job *job);
void exec_stream_put(Call *call, const char *stream, Str bytes);
/* Reads the job's output only while the client keeps up with it. Call it again after a wake-up. */
void exec_stream_pace(Call *call, Job *job);
void exec_stream_resize(const AgentSession *session, const Json *params);
