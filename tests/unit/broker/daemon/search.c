#include "tests/unit/unit.h"

#include "broker/daemon/catalog/search.h"
#include "broker/daemon/catalog/search_terms.h"

#include <stdio.h>

static void add(SearchIndex *index, const char *name, const char *description) {
    search_index_add(index, (void *)name, str(name), str(description));
}

static SearchIndex *index_of(List names_and_descriptions) {
    SearchIndex *index = search_index_new();
    search_index_begin(index, str("server"), (Str){0});
    for (List at = names_and_descriptions; *at; at += 2)
        add(index, at[0], at[1]);
    return index;
}

/* `expected` is the names found, each followed by a space. */
static void assert_finds(SearchIndex *index, const char *query, size_t limit,
                         const char *expected) {
    void *best[8];
    SCOPED(Buf) names = {0};
    size_t count = search_index_find(index, str(query), best, limit);
    for (size_t i = 0; i < count; i++)
        buf_printf(&names, "%s ", (const char *)best[i]);
    assert_string_equal(buf_text(&names), expected);
}

static void put_term(Str term, void *out) {
    buf_printf(out, "%.*s ", STR_FORMAT(term));
}

static char *terms_of(const char *text) {
    Buf terms = {0};
    terms_each(str(text), put_term, &terms);
    return buf_take(&terms);
}

TEST(identifiers_are_split) {
    static const char *const rows[][2] = {
        {"read_text-blob.v", "read text blob v "},
        {"getHTTPServer", "get http server gethttpserver "},
        {"listURLs", "list url listurl "},
        {"PRsOpen", "pr open prsopen "},
        {"sha256sum", "sha 256 sum sha256sum "},
        {"读取文件", "读 取 读取 文 取文 件 文件 "},
        {"git仓库，树", "git 仓 库 仓库 树 "},
        {"string class", "string class "},
        {"bad\xff\xc3 text", "bad text "},
        {" -- ", ""},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_FREE char *terms = terms_of(rows[i][0]);
        assert_string_equal(terms, rows[i][1]);
    }
}

TEST(forms_of_a_word_meet) {
    static const char *const rows[][2] = {
        {"file", "Files"},        {"query", "queries"},
        {"query", "querying"},    {"create", "creating"},
        {"create", "created"},    {"delete", "deletion"},
        {"branch", "branches"},   {"run", "running"},
        {"status", "statuses"},   {"address", "addresses"},
        {"embed", "embeddings"},  {"id", "IDs"},
        {"add", "added"},         {"commit", "committed"},
        {"use", "using"},         {"école", "ÉCOLE"},
        {"ecole", "e\u0301cole"}, {"straße", "STRASSE"},
        {"łódź", "ŁÓDŹ"},         {"lodz", "Łódź"},
        {"việt", "VIỆT"},         {"λόγος", "ΛΟΓΟΣ"},
        {"ώρα", "Ώρα"},           {"поиск", "ПОИСК"},
        {"їжак", "ЇЖАК"},         {"еж", "Ёж"},
        {"git", "ＧＩＴ"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_FREE char *left = terms_of(rows[i][0]);
        AUTO_FREE char *right = terms_of(rows[i][1]);
        assert_true(strlen(left) > 2);
        assert_string_equal(left, right);
    }
}

TEST(names_outweigh_descriptions_and_rare_words_common_ones) {
    AUTO(SearchIndex) *index = index_of(LIST("tidy", "Can rename a file", "rename_entry",
                                             "Gives a file a new name", "copy", "Copies a file",
                                             "link", "Links a file", "ping", "Tests the network"));
    assert_finds(index, "renaming", 8, "rename_entry tidy ");
    assert_finds(index, "file network", 1, "ping ");
    assert_finds(index, "the weather in a city", 8, "");
    assert_finds(index, "", 8, "");
    assert_finds(index, "file", 0, "");
}

TEST(an_exact_name_comes_first) {
    AUTO(SearchIndex) *index =
        index_of(LIST("read_file_read_file", "read file read file", "ReadFile", "read a file",
                      "fs__read_file", "", "the", "", "other", "nothing"));
    assert_finds(index, "fs__read_file", 1, "fs__read_file ");
    assert_finds(index, "read_file", 8, "fs__read_file ReadFile read_file_read_file ");
    assert_finds(index, "ReadFile", 2, "ReadFile fs__read_file ");
    assert_finds(index, " Read file ", 2, "ReadFile fs__read_file ");
    assert_finds(index, "the", 8, "the ");
}

TEST(equals_keep_their_order) {
    AUTO(SearchIndex) *index = index_of(LIST("z", "same", "b", "same", "q", "same", "c", "same"));
    assert_finds(index, "same", 3, "z b q ");
    assert_finds(index, "same same", 8, "z b q c ");
}

TEST(a_servers_texts_count_a_little) {
    AUTO(SearchIndex) *index = search_index_new();
    assert_finds(index, "anything", 8, "");
    search_index_begin(index, str("GitLab"), str("Pipelines and merge requests"));
    add(index, "lab", "Create an issue");
    search_index_begin(index, str("empty"), str("pipelines"));
    search_index_begin(index, str("GitHub"), str(""));
    add(index, "hub", "Create an issue");
    add(index, "runs", "Lists the runs of one pipeline, with the state and the length of each");
    assert_finds(index, "github create issue", 2, "hub lab ");
    assert_finds(index, "merge", 8, "lab ");
    assert_finds(index, "pipeline", 8, "runs lab ");
}

TEST(scripts_without_spaces_match) {
    AUTO(SearchIndex) *index =
        index_of(LIST("mail", "发送邮件和文本", "read", "读取文件的内容", "sky", "查询城市天气",
                      "ja", "ファイルを検索する", "ko", "파일을 검색합니다"));
    assert_finds(index, "文件", 8, "read mail ");
    assert_finds(index, "今天天气怎么样", 8, "sky ");
    assert_finds(index, "検索", 8, "ja ");
    assert_finds(index, "파일", 8, "ko ");
}

TEST(texts_count_up_to_their_limits) {
    AUTO_FREE char *fits = xprintf("%*s", (int)SEARCH_MAX_TEXT_BYTES, "x");
    AUTO_FREE char *past = xprintf(" %s", fits);
    AUTO(SearchIndex) *index = index_of(LIST("fits", fits, "past", past));
    assert_finds(index, "x", 8, "fits ");
    assert_finds(index, fits + SEARCH_MAX_TEXT_BYTES - SEARCH_MAX_QUERY_BYTES, 8, "fits ");
    assert_finds(index, past + SEARCH_MAX_TEXT_BYTES - SEARCH_MAX_QUERY_BYTES, 8, "");

    void *best[2];
    search_index_add(index, "short", str(past + SEARCH_MAX_TEXT_BYTES + 1 - SEARCH_MAX_NAME_BYTES),
                     (Str){0});
    search_index_add(index, "long", str(past + SEARCH_MAX_TEXT_BYTES - SEARCH_MAX_NAME_BYTES),
                     (Str){0});
    assert_finds(index, "x", 8, "short fits ");
    memset(past, 'w', SEARCH_MAX_TEXT_BYTES);
    add(index, "one_word", past);
    assert_int_equal(search_index_find(index, str(past), best, 2), 1);
}

TEST(any_of_ten_thousand_tools_is_found) {
    enum {
        TOOLS = 10000
    };
    static char names[TOOLS][32];
    AUTO(SearchIndex) *index = search_index_new();
    for (int i = 0; i < TOOLS; i++) {
        if (i % 100 == 0)
            search_index_begin(index, str("store"), str("Keeps records"));
        snprintf(names[i], sizeof(names[i]), "get_record_%d", i);
        AUTO_FREE char *text = xprintf("Fetches one record from shelf %d of the store", TOOLS + i);
        add(index, names[i], text);
    }
    for (int i = 0; i < TOOLS; i += 97) {
        AUTO_FREE char *query = xprintf("fetch records on shelf %d", TOOLS + i);
        void *best[8];
        assert_int_equal(search_index_find(index, str(query), best, 8), 8);
        assert_ptr_equal(best[0], names[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identifiers_are_split),
        cmocka_unit_test(forms_of_a_word_meet),
        cmocka_unit_test(names_outweigh_descriptions_and_rare_words_common_ones),
        cmocka_unit_test(an_exact_name_comes_first),
        cmocka_unit_test(equals_keep_their_order),
        cmocka_unit_test(a_servers_texts_count_a_little),
        cmocka_unit_test(scripts_without_spaces_match),
        cmocka_unit_test(texts_count_up_to_their_limits),
        cmocka_unit_test(any_of_ten_thousand_tools_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
