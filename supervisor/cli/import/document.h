/*
 * Changing a person's JSON file. Each change splices the text, so comments, spacing, key order and
 * the spelling of numbers stay as they were. A change invalidates every node of the document.
 *
 * A path is the keys that lead to a value. Objects that it lacks are made.
 *
 * A file named *.toml is read as the JSON that it stands for. It takes document_remove() and
 * document_replace_toml(), and no other change.
 */
#pragma once

#include "protocol/config/source.h"

/* A zeroed one is ready. */
typedef struct Document {
    Source source;
    Buf toml; /* the text of a TOML file */
    Buf original;
    bool existed;
} Document;

/* A missing file, or one with no value in it, is an empty object. */
bool document_load(Document *document, const char *path, Error *error);
/* For a file of any other kind, which is to hold `text`. It takes no change, and can be saved. */
bool document_load_to_replace(Document *document, const char *path, Str text, Error *error);
void document_clear(Document *document);
DEFINE_SCOPED(Document, document_clear)
Str document_text(const Document *document);
bool document_changed(const Document *document);

const Json *document_get(const Document *document, List path);
/* Fails if the value exists. */
bool document_add(Document *document, List path, Str json, Error *error);
/* Adds an element to a list, unless an equal one is there. */
bool document_append(Document *document, List path, Str json, Error *error);
bool document_remove(Document *document, List path, Error *error);
bool document_replace_toml(Document *document, const char *text, Error *error);

/* Writes it if it has changed, after a backup in `backup_folder`, or else beside it, and says so.
 * Refuses if the file was changed by someone else since it was loaded. */
bool document_save(Document *document, const char *backup_folder, Error *error);
