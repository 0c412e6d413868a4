/* A scratch folder with a home and a workspace, for the tests of the config. */
#pragma once

#include "protocol/base/file.h"
#include "protocol/config/config.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

static char *scratch, *home, *workspace;

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

static inline UNUSED void write_bytes(const char *path, Str bytes) {
    Error error;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(fd >= 0 && fd_write_all(fd, bytes, &error));
}

/* JSON is written here with ' in place of ". */
static inline UNUSED void write_json(const char *path, const char *json) {
    AUTO_FREE char *text = xstrdup(json);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_bytes(path, str(text));
}

static inline UNUSED void make_folder(const char *path) {
    Error error;
    assert_true(folder_make(path, &error));
}

static inline UNUSED Config *load_written(const char *folder) {
    Error error;
    AUTO(ConfigFile) *file = config_file_load("config.json", false, &error);
    Config *config = file ? config_new(file, folder, home, &error) : NULL;
    if (!config)
        fail_msg("%s", error.text);
    return must(config);
}

static inline UNUSED Config *load(const char *json) {
    write_json("config.json", json);
    return load_written(workspace);
}

static inline UNUSED void assert_written_refused(const char *cause) {
    Error error;
    assert_null(config_file_load("config.json", false, &error));
    assert_contains(error.text, cause);
}

static inline UNUSED void assert_refused(const char *json, const char *cause) {
    write_json("config.json", json);
    assert_written_refused(cause);
}

static inline UNUSED void assert_list(const Strings *strings, List expected) {
    for (size_t i = 0; i < strings->count && i < list_count(expected); i++)
        assert_string_equal(strings->data[i], expected[i]);
    assert_int_equal(strings->count, list_count(expected));
}

static inline UNUSED int scratch_enter(void **state UNUSED) {
    char template[] = "/tmp/postern-config-XXXXXX";
    scratch = realpath(must(mkdtemp(template)), NULL);
    home = xprintf("%s/home", scratch);
    workspace = xprintf("%s/home/app", scratch);
    make_folder(workspace);
    unsetenv(GUARDRAILS_VARIABLE);
    return chdir(scratch);
}

static inline UNUSED int remove_entry(const char *path, const struct stat *status UNUSED,
                                      int type UNUSED, struct FTW *walk UNUSED) {
    return remove(path);
}

static inline UNUSED int scratch_leave(void **state UNUSED) {
    int failed = chdir("/") || nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(scratch);
    free(home);
    free(workspace);
    return failed;
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)
