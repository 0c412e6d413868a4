/* A sandbox's egress listeners. Nothing serves them here, so a connection gets no further than
 * their queue. */
#include "protocol/confine/landlock.h"
#include "tests/unit/supervisor/launcher/rig.h"

#include <netinet/in.h>

#define REACH "reach() { bash -c \"exec 3<>/dev/${3:-tcp}/$1/$2\"; }\n"

TEST(each_listed_host_has_a_door_in_the_sandboxs_own_network) {
    need_namespaces();
    rig.launch.hosts = LIST("db.test:5432", "web.test", "192.0.2.7:6379", "localhost:5432",
                            "127.0.0.1:5432", "192.0.2.7:1", "*.wild.test");
    inside(REACH "test $(wc -l < /proc/net/route) -le 1\n"
                 "reach db.test 5432; reach web.test 443; reach web.test 80; reach localhost 5432\n"
                 "reach 192.0.2.7 6379; reach 192.0.2.7 1; reach 127.0.0.1 ${https_proxy##*:}\n"
                 "no 'reach db.test 443'; no 'reach web.test 5432'; no 'reach 192.0.2.7 5432'");
}

TEST(an_outer_sandbox_allows_only_the_ports_of_its_doors) {
    if (landlock_abi() < LANDLOCK_TCP_ABI)
        skip();
    struct sockaddr_in other = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(bind(listener, (void *)&other, sizeof(other)) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, (void *)&other, &(socklen_t){sizeof(other)}) == 0);
    rig.without = LIST("namespaces");
    rig.launch.hosts = LIST("a.test");
    assert_not_started("needs namespaces");

    rig.launch.outer_sandbox = true;
    AUTO_FREE char *script =
        xprintf(REACH "reach 127.0.0.1 ${https_proxy##*:}; no 'reach 127.0.0.1 %u'\n"
                      "no 'reach 127.0.0.1 ${https_proxy##*:} udp'",
                ntohs(other.sin_port));
    inside(script);
    assert_has(&rig.losses, "any host is reachable");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_listed_host_has_a_door_in_the_sandboxs_own_network),
        RIG_TEST(an_outer_sandbox_allows_only_the_ports_of_its_doors),
    };
    return rig_run(tests, COUNT(tests));
}
