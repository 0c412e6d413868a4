/* Which hosts a person can be asked about, and where a yes can lead. No address here is dialled. */
#include "broker/connector/egress/offer.h"

#include "broker/connector/egress/verdict.h"
#include "tests/unit/unit.h"

static Host host_of(const char *text) {
    Host host;
    if (!host_parse(&host, str(text)))
        fail_msg("%s is not a host", text);
    return host;
}

static void no_answer_leads_to_a_private_address(void **state UNUSED) {
    List starts = LIST("10.7", "172.20", "192.168", "169.254", "127.0", "100.64", "0.0", "224.0");
    List forms = LIST("", "[::ffff:", "[64:ff9b::");
    const Host name = host_of("a.example:443");
    const char *entry = offer_entry(LIST("+mirror.example:443"), &name);
    unsigned seed = 17;
    assert_non_null(entry);
    for (int round = 0; round < 2000; round++) {
        const char *form = forms[(size_t)rand_r(&seed) % list_count(forms)];
        const char *start = starts[(size_t)rand_r(&seed) % list_count(starts)];
        AUTO_FREE char *text = xprintf("%s%s.%d.%d%s:443", form, start, rand_r(&seed) % 256,
                                       rand_r(&seed) % 256, form[0] ? "]" : "");
        const Host address = host_of(text);
        if (offer_entry(LIST("+mirror.example:443"), &address) ||
            !verdict_address(NULL, entry, &address))
            fail_msg("%s", text);
    }
}

static void private_names_are_offered_only_as_the_users_registry(void **state UNUSED) {
    LIST_EACH (text,
               LIST("localhost:80", "a.localhost:80", "printer.local:80", "a.b.internal:80")) {
        const Host host = host_of(text);
        assert_null(offer_entry(NULL, &host));
    }
    const Host mirror = host_of("npm.internal:443"), inside = host_of("10.0.0.7:443");
    const char *entry = offer_entry(LIST("+npm.internal:443"), &mirror);
    assert_non_null(entry);
    assert_null(verdict_address(NULL, entry, &inside));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_answer_leads_to_a_private_address),
        cmocka_unit_test(private_names_are_offered_only_as_the_users_registry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
