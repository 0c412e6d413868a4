#include "broker/mcp/rpc.h"

#include "tests/unit/unit.h"

TEST(no_carriage_return_is_left_around_long_strings) {
    SCOPED(JsonDoc) doc = {0};
    Rpc rpc;
    RpcFault fault;
    AUTO_FREE char *line =
        xprintf("\r{\"jsonrpc\":\"2.0\",\"method\":\"m\",\"params\":[[\r1],\r\"%9000s\"\r,"
                "{\"%9000s\":\r2}\r]}\r",
                "a", "b");
    assert_true(rpc_parse(&rpc, &doc, line, strlen(line), &fault));
    assert_null(strchr(line, '\r'));
}

TEST(only_whole_numbers_are_ids) {
    LIST_EACH (id, LIST("7", "\"7\"", "7.0", "\"7.0\"", "0.7e1"))
        assert_int_equal(rpc_id_number(str(id)), 7);
    LIST_EACH (id, LIST("", "\"\"", "7.5", "-7", "\"7a\"", "null", "18446744073709551623", "1e999"))
        assert_int_equal(rpc_id_number(str(id)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_carriage_return_is_left_around_long_strings),
        cmocka_unit_test(only_whole_numbers_are_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
