#include "auditd/store/age_clock.h"

#include "protocol/base/time_parse.h"
#include "tests/unit/unit.h"

#define HOUR_MS (DAY_MS / 24)
#define START_MS (20000 * DAY_MS)

typedef struct Machine {
    AgeClock clock;
    int64_t wall;
} Machine;

static void start_after(Machine *machine, int64_t ms) {
    machine->wall += ms;
    age_clock_advance(&machine->clock, (ClockReading){machine->wall, .is_start = true});
}

static void run(Machine *machine, int hours) {
    for (; hours > 0; hours--) {
        machine->wall += HOUR_MS;
        age_clock_advance(&machine->clock, (ClockReading){machine->wall, .ran = HOUR_MS});
    }
}

/* How far the clock is behind, at worst, in a year of so many hours a day. */
static int64_t lag_in_a_year(int hours, bool restarts, bool suspends) {
    Machine machine = {{START_MS}, START_MS};
    int64_t worst = 0, night = DAY_MS - hours * HOUR_MS;
    for (int day = 0; day < 365; day++) {
        machine.wall += night;
        age_clock_advance(
            &machine.clock,
            (ClockReading){machine.wall, .slept = suspends ? night : 0, .is_start = restarts});
        run(&machine, hours);
        assert_true(machine.clock.now <= machine.wall);
        worst = MAX(worst, machine.wall - machine.clock.now);
    }
    return worst;
}

TEST(it_keeps_up_with_a_machine_that_is_off_or_asleep_at_night) {
    assert_int_equal(lag_in_a_year(8, true, false), 0);
    assert_int_equal(lag_in_a_year(1, true, false), 0);
    assert_int_equal(lag_in_a_year(8, false, true), 0);
}

/* To its guest, a paused virtual machine looks like a step of the clock. */
TEST(nightly_steps_delay_it_by_weeks_and_no_more) {
    assert_in_range(lag_in_a_year(8, false, false), 7 * DAY_MS, 30 * DAY_MS);
}

TEST(jumps_that_do_not_last_age_nothing) {
    unsigned seed = 1;
    for (int round = 0; round < 1000; round++) {
        Machine machine = {{START_MS}, START_MS};
        int64_t truth = START_MS;
        for (int jumps = 0; jumps < 7; jumps++) {
            int64_t error = (30 + rand_r(&seed) % 5000) * DAY_MS * (rand_r(&seed) % 2 ? 1 : -1);
            machine.wall = truth + error;
            age_clock_advance(&machine.clock,
                              (ClockReading){machine.wall, .is_start = rand_r(&seed) % 2});
            run(&machine, 1);
            truth += HOUR_MS;
            assert_int_equal(machine.clock.now, truth);
        }
        start_after(&machine, truth - machine.wall);
        run(&machine, 1000);
        assert_int_equal(machine.clock.now, machine.wall);
    }
}

TEST(time_switched_off_counts_again_after_a_lasting_step_back) {
    Machine machine = {{START_MS}, START_MS};
    start_after(&machine, -3650 * DAY_MS);
    run(&machine, 24);
    start_after(&machine, 100 * DAY_MS);
    run(&machine, 24);
    assert_int_equal(machine.clock.now, START_MS + 102 * DAY_MS);
}

TEST(a_jump_of_the_monotonic_clock_too_is_no_running_time) {
    AgeClock clock = {START_MS};
    age_clock_advance(&clock, (ClockReading){START_MS + 100 * DAY_MS, .ran = 100 * DAY_MS});
    assert_in_range(clock.now, START_MS, START_MS + 2 * HOUR_MS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_keeps_up_with_a_machine_that_is_off_or_asleep_at_night),
        cmocka_unit_test(nightly_steps_delay_it_by_weeks_and_no_more),
        cmocka_unit_test(jumps_that_do_not_last_age_nothing),
        cmocka_unit_test(time_switched_off_counts_again_after_a_lasting_step_back),
        cmocka_unit_test(a_jump_of_the_monotonic_clock_too_is_no_running_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
