#include "protocol/base/clock.h"
#include "tests/unit/unit.h"

#include <unistd.h>

#define STEPS 10

typedef struct Work {
    Timer *timer;
    int ends[2];
    int steps, steps_when_read;
} Work;

static void on_step(void *context) {
    Work *work = context;
    if (++work->steps == 1)
        assert_int_equal(write(work->ends[1], "", 1), 1);
    if (work->steps < STEPS)
        timer_yield(work->timer);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
    Work *work = context;
    work->steps_when_read = work->steps;
}

TEST(input_is_served_between_steps) {
    Work work = {.timer = timer_new(on_step, &work)};
    assert_int_equal(pipe(work.ends), 0);
    event_base_once(loop(), work.ends[0], EV_READ, on_readable, &work, NULL);
    timer_start(work.timer, 0);
    event_base_dispatch(loop());
    assert_int_equal(work.steps, STEPS);
    assert_in_range(work.steps_when_read, 1, 2);
    timer_free(work.timer);
    close_fd(&work.ends[0]);
    close_fd(&work.ends[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(input_is_served_between_steps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
